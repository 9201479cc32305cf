"""What `daimon eval` does with each kind of input, and how it shows the result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from daimon import importers
from daimon.cli.common import Args, load, print_json, print_rows, printable, progress_bar, warn
from daimon.evaluation import chart, panel, panel_wording, report, returns, sources, wording
from daimon.evaluation.history import Bar, replay
from daimon.evaluation.sizing import Backtest
from daimon.evaluation.sources import Contents, Source
from daimon.schemas.errors import InvalidInput, UnreadableFile

T = TypeVar("T")

_NOTES_SHOWN = 20
_BRACKETS = "Brackets are 95% block-bootstrap intervals."


class Evaluation:
    def __init__(self, args: Args) -> None:
        self._args = args
        config, self._settings = load(args)
        self._options = importers.options_from(args, config.layouts)

    def run(self, paths: Sequence[str]) -> None:
        files = sources.sources_in(paths)
        named = {file.path: self._read(file.path) for file in files if not file.found}
        if len(files) == len(named) == 1:
            self._one_series(*named.popitem())
        else:
            self._panel(files, named)

    def _read(self, path: str) -> Contents:
        return sources.read(path, self._options, self._settings)

    def _one_series(self, path: str, contents: Contents) -> None:
        try:
            bars = sources.only_series(contents, self._options.asset)
            result, test = self._study(bars, contents.notes)
        finally:
            _show_notes(path, contents.notes)
        words = [_BRACKETS, *wording.findings(result)]
        self._show(result, wording.title(result), wording.tables(result), words)
        if self._args.chart:
            self._save_chart(chart.draw(result, test))

    def _study(self, bars: list[Bar], notes: list[str]) -> tuple[report.Report, Backtest]:
        args = self._args
        with progress_bar(len(bars), printable(bars[0].quote.asset), " bars") as progress:
            felt = replay(_counted(bars, progress.update), args.exposure, self._settings)
        earned = returns.earned(felt, self._settings.market.glitch_ratio, notes)
        span = report.after_warmup(felt.at_ms, args.warmup)
        return report.evaluate(felt, earned, span, args.cost_bps, args.seed)

    def _panel(self, files: list[Source], named: dict[str, Contents]) -> None:
        if self._args.chart:
            raise InvalidInput("--chart draws one series; name one file, or leave it out")
        series = []
        left_out = {}
        with progress_bar(len(files), "evaluating", " files") as progress:
            for file in _counted(files, progress.update):
                try:
                    series += self._series_in(file, named.get(file.path) or self._read(file.path))
                except (InvalidInput, UnreadableFile) as error:
                    cause = str(error).removeprefix(f"{file.path}: ")
                    if not file.found:
                        raise InvalidInput(f"{file.path}: {cause}") from None
                    left_out[file.path] = cause
                    warn(f"{file.path}: left out: {cause}")
        if not series:
            raise InvalidInput("no file there has a price history that can be evaluated")
        result = panel.summarise(series, left_out)
        words = [*panel_wording.LEGEND.splitlines(), "", *panel_wording.findings(result)]
        self._show(result, panel_wording.title(result), panel_wording.tables(result), words)

    def _series_in(self, file: Source, contents: Contents) -> list[panel.Series]:
        if not contents.bars:
            raise InvalidInput("it has no prices")
        asset = self._options.asset
        chosen = [sources.only_series(contents, asset)] if asset else contents.bars.values()
        notes = _worth_repeating(contents.notes)
        reports = [self._study(bars, notes)[0] for bars in chosen]
        _show_notes(file.path, notes)
        return [panel.Series(file.path, file.group, result) for result in reports]

    def _show(
        self, result: object, title: str, tables: list[wording.TextTable], words: list[str]
    ) -> None:
        if self._args.json:
            print_json(result)
            return
        print(printable(title))
        for header, *rows in tables:
            print()
            print_rows(header, rows, as_json=False)
        print("", *map(printable, words), sep="\n")

    def _save_chart(self, svg: str) -> None:
        try:
            self._args.chart.write_text(svg, encoding="utf-8")
        except OSError as error:
            raise InvalidInput(f"cannot write the chart: {error}") from None


def _worth_repeating(notes: list[str]) -> list[str]:
    """Of many files, say only what was wrong with each, and not how it was read."""
    return [note for note in notes if note.startswith(("warning", "left out"))]


def _show_notes(path: str, notes: list[str]) -> None:
    for note in notes[:_NOTES_SHOWN]:
        warn(f"{path}: {note}")
    if notes[_NOTES_SHOWN:]:
        warn(f"{path}: and {len(notes) - _NOTES_SHOWN:,} more notes")


def _counted(items: Iterable[T], count: Callable[[], object]) -> Iterator[T]:
    for item in items:
        count()
        yield item
