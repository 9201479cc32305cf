"""Commands on what a golem remembers and has learnt."""

import sys
from typing import Any, get_args

from daimon.cli.common import Args, Commands, client, print_json, print_rows, printable, warn
from daimon.cli.testament_page import testament_page
from daimon.schemas.errors import InvalidInput
from daimon.schemas.memory import Band
from daimon.schemas.times import to_iso

_FILTERS = (
    "min_valence", "max_valence", "band", "tags", "kind", "since", "until", "min_importance",
    "mode", "clade", "on_topic",
)  # fmt: skip
_FIELDS = ("id", "ts", "kind", "tags", "importance", "valence", "source", "user")


def register(commands: Commands) -> None:
    def add(handler: Any, *positionals: str) -> Any:
        parser = commands.add(handler.__name__, handler)
        for name in ("golem", *positionals):
            parser.add_argument(name)
        return parser.add_argument

    flag = add(remember, "text")
    for name in ("id", "ts", "kind", "source", "user"):
        flag(f"--{name}")
    flag("--tag", dest="tags", action="append", help="may be repeated")
    flag("--importance", type=float, help="0 to 1")
    flag("--valence", type=int, help="-128 to 127; otherwise from the text")

    flag = add(recall, "text")
    flag("-k", "--k", type=int, default=10, help="how many")
    flag("--at", metavar="TIME", help="as of this time")
    flag("--min-valence", type=int)
    flag("--max-valence", type=int)
    flag("--band", choices=get_args(Band))
    flag("--tag", dest="tags", action="append", help="may be repeated; all must match")
    for name in ("kind", "since", "until"):
        flag(f"--{name}")
    flag("--min-importance", type=float)
    flag("--mode", choices=["congruent", "cross", "plain"])
    flag("--clade", action="store_true", help="search the siblings' memories too")
    flag("--on-topic", action="store_true", help="leave out weak matches")
    flag("--widen", action="store_true", help="add activated concepts to the query")

    add(feedback, "id")("verdict", choices=["good", "bad"])
    add(forget, "id")
    flag = commands.add("erase", erase).add_argument
    flag("scope", help="a golem, or a whole clade")
    flag("--user", help="only what names this user")
    add(memories)("--limit", type=int)
    flag = add(gut)
    flag("traits", nargs="*", metavar="TRAIT")
    flag("--object")
    flag("--param", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    for handler in (consolidate, reembed, dream, testament, playbook):
        add(handler)
    add(rpc, "calls")


def _given(args: Args, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _param(text: str) -> tuple[str, float | bool | str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"--param takes NAME=VALUE, not {text!r}")
    try:
        return name, float(value)
    except ValueError:
        return name, {"true": True, "false": False}.get(value, value)


def _show(args: Args, value: Any, text: str) -> None:
    print_json(value) if args.json else print(*map(printable, text.split("\n")), sep="\n")


def remember(args: Args) -> None:
    """Store a memory and print its id."""
    with client(args, must_exist=False) as daimon:
        memory_id = daimon.remember(args.golem, args.text, **_given(args, _FIELDS))
    _show(args, {"id": memory_id}, memory_id)


def recall(args: Args) -> None:
    """Find the memories that matter now, coloured by the golem's mood."""
    with client(args) as daimon:
        filters = _given(args, _FILTERS)
        hits = daimon.recall(args.golem, args.text, args.k, at=args.at, widen=args.widen, **filters)
    for note in hits.notes:
        warn(note)
    if args.json:
        for hit in hits:
            print_json(hit)
        return
    names = ("id", "score", "recency", "importance", "relevance", "emotional", "valence", "text")
    rows = (
        (h.id, h.score, f.recency, f.importance, f.relevance, f.emotional, h.valence, h.text)
        for h in hits
        for f in [h.factors]
    )
    print_rows(names, rows, as_json=False)


def feedback(args: Args) -> None:
    """Say whether a recalled memory helped."""
    with client(args) as daimon:
        memory = daimon.feedback(args.golem, args.id, args.verdict == "good")
    _show(args, memory, f"confidence {memory.confidence:.2f}, strength {memory.strength:g}")


def forget(args: Args) -> None:
    """Erase a memory, the insights made from it and inherited copies."""
    with client(args) as daimon:
        count = daimon.forget(args.golem, args.id)
    _show(args, {"forgotten": count}, f"{count} forgotten")


def erase(args: Args) -> None:
    """Erase a user's memories, errors, tasks and dead letters; with no --user, everyone's."""
    with client(args) as daimon:
        count = daimon.erase(args.scope, args.user)
    _show(args, {"erased": count}, f"{count} memories erased")


def memories(args: Args) -> None:
    """List a golem's memories; with --json, export them whole."""
    with client(args) as daimon:
        found = daimon.memories(args.golem, limit=args.limit)
    if args.json:
        for memory in found:
            print_json(memory)
    else:
        rows = ((m.id, to_iso(m.ts), m.origin, m.valence, m.text) for m in found)
        print_rows(("id", "ts", "origin", "valence", "text"), rows, as_json=False)


def consolidate(args: Args) -> None:
    """Merge near-duplicate memories and form insights."""
    with client(args) as daimon:
        done = daimon.consolidate(args.golem)
    counts = f"{len(done.merged)} merged, {len(done.insights)} insights, {len(done.pruned)} pruned"
    _show(args, done, counts)


def reembed(args: Args) -> None:
    """Drop the vectors sent with a golem's memories, so that the model embeds them."""
    with client(args) as daimon:
        count = daimon.reembed(args.golem)
    _show(args, {"reembedded": count}, f"{count} vectors dropped")


def dream(args: Args) -> None:
    """Run one dream cycle."""
    with client(args) as daimon:
        report = daimon.dream(args.golem)
    loads = f"load from {report.load_before:.2f} to {report.load_after:.2f}"
    _show(args, report, f"{len(report.replays)} episodes replayed; {loads}")


def gut(args: Args) -> None:
    """Show the gut feeling about a situation, without tightening advice."""
    params = dict(map(_param, args.param))
    with client(args) as daimon:
        felt = daimon.gut(args.golem, args.traits, params, object=args.object, peek=True)
    text = f"{felt.verdict}: valence {felt.valence:+.2f}, confidence {felt.confidence:.2f}"
    _show(args, felt, text + (f"; from {', '.join(felt.episodes)}" if felt.episodes else ""))


def testament(args: Args) -> None:
    """Print the review of a golem's life."""
    with client(args) as daimon:
        review = daimon.testament(args.golem)
    _show(args, review, testament_page(review))


def playbook(args: Args) -> None:
    """Print a golem's best lessons, warnings and beliefs as Markdown."""
    with client(args) as daimon:
        page = daimon.playbook(args.golem)
    # Not through `printable`, whose backslashes would be markup. The page has no control codes.
    print_json({"playbook": page}) if args.json else print(page, end="")


def rpc(args: Args) -> None:
    """Send JSON-RPC to a golem's associative network; - reads it from standard input."""
    with client(args, must_exist=False) as daimon:
        calls = sys.stdin.buffer.read() if args.calls == "-" else args.calls
        for reply in daimon.rpc(args.golem, calls):
            print_json(reply)
