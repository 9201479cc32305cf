"""The command that weighs Daimon's advice on a user's own price history."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from daimon import importers
from daimon.cli.common import (
    Args,
    Commands,
    load,
    print_json,
    print_rows,
    printable,
    progress_bar,
    warn,
)
from daimon.schemas.errors import InvalidInput

T = TypeVar("T")

_NOTES_SHOWN = 20


def register(commands: Commands) -> None:
    parser = commands.add("eval", evaluate)
    add = parser.add_argument
    add("file", metavar="FILE", help="prices of one asset; - is standard input")
    add("--cost-bps", type=float, default=10.0, metavar="BPS", help="per unit traded (default 10)")
    add("--warmup", type=float, metavar="DAYS", help="not scored (90, or a fifth of the bars)")
    add("--seed", type=int, default=0, help="of the bootstrap (default 0)")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the result")
    importers.add_arguments(parser)


def evaluate(args: Args) -> None:
    """Test Daimon's advice on a price history, beside simple rules.

    It uses your settings, pays costs, sees no future and stores nothing.
    """
    from daimon.evaluation import chart, history, report, returns, wording

    _check(args)
    config, settings = load(args)
    options = importers.options_from(args, config.layouts)
    lines, notes = importers.read(args.file, options)
    try:
        bars = history.bars_of(lines, options, settings, notes)
        with progress_bar(len(bars), "feeling", " bars") as progress:
            felt = history.replay(_counted(bars, progress.update), options.exposure, settings)
        earned = returns.earned(felt, settings.market.glitch_ratio, notes)
    finally:
        for note in notes[:_NOTES_SHOWN]:
            warn(f"{args.file}: {note}")
        if notes[_NOTES_SHOWN:]:
            warn(f"{args.file}: and {len(notes) - _NOTES_SHOWN:,} more notes")
    span = report.after_warmup(felt.at_ms, args.warmup)
    result, test = report.evaluate(felt, earned, span, args.cost_bps, args.seed)

    if args.json:
        print_json(result)
    else:
        print(printable(wording.title(result)))
        for header, *rows in wording.tables(result):
            print()
            print_rows(header, rows, as_json=False)
        print("\nBrackets are 95% block-bootstrap intervals.", *wording.findings(result), sep="\n")
    if args.chart:
        try:
            args.chart.write_text(chart.draw(result, test), encoding="utf-8")
        except OSError as error:
            raise InvalidInput(f"cannot write the chart: {error}") from None


def _counted(items: Iterable[T], count: Callable[[], object]) -> Iterator[T]:
    for item in items:
        count()
        yield item


def _check(args: Args) -> None:
    for flag, valid, expected in (
        ("cost_bps", 0 <= args.cost_bps <= 10_000, "from 0 to 10,000"),
        ("warmup", 0 <= (args.warmup or 0) <= 1e6, "a number of days"),
        ("seed", args.seed >= 0, "0 or more"),
        ("exposure", 0 < abs(args.exposure) <= 10_000, "a signed share of capital other than 0"),
        ("chart", not args.chart or args.chart.suffix.lower() == ".svg", "a name ending in .svg"),
    ):
        if not valid:
            name = flag.replace("_", "-")
            raise InvalidInput(f"--{name} is {getattr(args, flag)}; expected {expected}")
