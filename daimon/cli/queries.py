"""Commands that ask: advise, vet, context, sql and tail."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daimon.cli.common import (
    Args,
    Commands,
    client,
    load,
    nothing_in,
    print_json,
    print_rows,
    printable,
)
from daimon.client.subscription import KINDS, Subscription
from daimon.client.sync import Daimon
from daimon.schemas.emotions import describe
from daimon.schemas.errors import InvalidInput
from daimon.schemas.outputs import (
    Advice,
    AnyOutput,
    DaimonAppraisal,
    EmotionalShift,
    MoodUpdate,
    SomaticMarkerFired,
)
from daimon.schemas.times import to_iso
from daimon.state.warehouse import queries
from daimon.state.warehouse.writer import warehouse_of

if TYPE_CHECKING:
    import duckdb


def register(commands: Commands) -> None:
    parser = commands.add("advise", advise)
    parser.add_argument("golem")
    parser.add_argument("--asset", help="for this asset; otherwise weighted by exposure")
    parser.add_argument("--side", choices=("long", "short"), help="of the trade about to be made")
    parser.add_argument("--run", help="for this run of tool calls")
    parser.add_argument("--at", metavar="TIME", help="as of this time")

    parser = commands.add("vet", vet)
    parser.add_argument("golem")
    parser.add_argument("tool")
    parser.add_argument("--args", help="the call's arguments, as text or JSON")
    parser.add_argument("--run")

    parser = commands.add("why", why)
    parser.add_argument("golem")
    parser.add_argument("--at", metavar="TIME", help="as of this time")
    parser.add_argument("--limit", type=int, default=5)

    commands.add("context", context).add_argument("golem")
    commands.add("sql", sql).add_argument("query", help="- reads it from standard input")

    parser = commands.add("tail", tail)
    parser.add_argument("--golem")
    parser.add_argument("--clade")
    parser.add_argument("--type", action="append", choices=KINDS, help="may be repeated")
    parser.add_argument("--from-start", action="store_true", help="begin with what is stored")
    parser.add_argument("--group", metavar="NAME", help="go on where this group stopped")
    parser.add_argument("--count", "-n", type=int, help="stop after this many")
    parser.add_argument("--timeout", type=float, help="stop after this many silent seconds")


def advise(args: Args) -> None:
    """Say how much a golem should risk and how hard it should think, and why."""
    with client(args) as daimon:
        advice = daimon.advise(args.golem, args.asset, args.side, run=args.run, at=args.at)
    if args.json:
        print_json(advice)
    else:
        print(*map(printable, advice_lines(advice)), sep="\n")


def advice_lines(advice: Advice) -> Iterator[str]:
    mood = advice.mood
    yield f"{advice.golem}: {advice.status}, as of {to_iso(advice.as_of)}"
    yield (
        f"  mood         {advice.mood_label} (pleasure {mood.pleasure:+z.2f}, "
        f"arousal {mood.arousal:+z.2f}, dominance {mood.dominance:+z.2f})"
    )
    yield f"  emotion      {describe(advice.emotion, advice.intensity)}"
    yield f"  risk scale   {advice.risk_scale:.2f}"
    yield f"  attention    {advice.attention:.2f}, tier {advice.tier}"
    yield f"  temperature  {advice.temperature:.2f}"
    for reason in advice.reasons:
        yield f"  because      {reason}"


def vet(args: Args) -> None:
    """Say how likely a tool call is to fail, and why."""
    with client(args) as daimon:
        vetted = daimon.vet(args.golem, args.tool, args.args, args.run)
    if args.json:
        print_json(vetted)
        return
    lines = [f"{args.tool}: {vetted.verdict}, with a {vetted.failure_chance:.0%} chance of failing"]
    lines += [f"  because      {reason}" for reason in vetted.reasons]
    if vetted.last_error:
        lines.append(f"  last error   {vetted.last_error}")
    print(*map(printable, lines), sep="\n")


def why(args: Args) -> None:
    """Trace a golem's mood to the events that made it."""
    with client(args) as daimon:
        advice = daimon.advise(args.golem, at=args.at)
        causes = daimon.why(args.golem, args.limit, at=args.at)
    if args.json:
        for cause in causes:
            print_json(cause)
        return
    print(*map(printable, advice_lines(advice)), "", sep="\n")
    rows = (
        (f"{c.share:.0%}", c.tick, to_iso(c.ts), c.event_id, c.emotion, c.cause) for c in causes
    )
    print_rows(("share", "tick", "ts", "event_id", "emotion", "cause"), rows, as_json=False)


def context(args: Args) -> None:
    """Print the <daimon> block for a golem's prompt."""
    with client(args) as daimon:
        block = daimon.context(args.golem)
    print_json({"context": block}) if args.json else print(block)


def open_log(args: Args, query: str = "") -> "duckdb.DuckDBPyConnection":
    """The log in the data folder, whether an embedded run or a materializer wrote it."""
    from daimon.client.local import LocalBackend

    config, settings = load(args)
    if Path(config.data, "daimon.sqlite").exists():
        with closing(LocalBackend(config, settings)) as local:
            return local.connect_for(query)
    if not warehouse_of(config.data).is_dir():
        raise nothing_in(config)
    return queries.connect(warehouse_of(config.data))


def print_query(args: Args, query: str, params: Any = None) -> None:
    import duckdb

    try:
        result = open_log(args, query).execute(query, params)
        names = [column[0] for column in result.description or ()]
        pages = iter(lambda: result.fetchmany(10_000), [])
        print_rows(names, (row for page in pages for row in page), as_json=args.json)
    except duckdb.Error as error:
        # Errors are printed on one line, where the marker under the query would point at nothing.
        raise InvalidInput(str(error).rstrip("^ \n")) from None


def sql(args: Args) -> None:
    """Run DuckDB SQL over the log."""
    print_query(args, sys.stdin.read() if args.query == "-" else args.query)


def tail(args: Args) -> None:
    """Print mood updates and emotional shifts as they happen."""
    if args.group:  # So that it leaves its group, as after Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with client(args) as daimon, _subscription(daimon, args) as outputs:
        for output in islice(outputs, None if args.count is None else max(0, args.count)):
            if args.json:
                print_json(output)
            else:
                print(printable(f"{to_iso(output.ts)}  {output.golem}  {_summary(output)}"))
            sys.stdout.flush()


def _subscription(daimon: Daimon, args: Args) -> Subscription:
    return daimon.subscribe(
        args.golem,
        clade=args.clade,
        types=args.type,
        from_start=args.from_start,
        timeout=args.timeout,
        group=args.group,
    )


def _summary(output: AnyOutput) -> str:
    match output:
        case MoodUpdate():
            return f"mood {output.mood_label}, {output.mood_trend}; risk {output.risk_scale:.2f}"
        case EmotionalShift():
            return f"{output.from_emotion} to {output.to_emotion}: {output.cause}"
        case DaimonAppraisal():
            return f"{output.level} {output.emotion}: {output.cause}"
        case SomaticMarkerFired():
            return f"marker {output.valence:+.2f}: {output.situation}"
