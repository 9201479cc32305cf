"""Commands that put a mistake right: retract, revive, retire and move."""

from itertools import islice
from typing import Any
from uuid import uuid4

from daimon.cli.common import Args, Commands, backend, load, print_json, printable, warn
from daimon.client.backend import Backend
from daimon.client.encoding import checked
from daimon.client.sync import Daimon
from daimon.schemas.errors import InvalidInput
from daimon.state.warehouse import queries
from daimon.state.warehouse.manifest import Manifest
from daimon.streams.journal.renaming import events_as

_BATCH = 5_000


def register(commands: Commands) -> None:
    parser = commands.add("retract", retract)
    parser.add_argument("golem")
    parser.add_argument("id", help="the event's, as `event_id` in the log")
    commands.add("revive", revive).add_argument("golem")
    commands.add("retire", retire).add_argument("golem")
    parser = commands.add("move", move)
    parser.add_argument("golem")
    parser.add_argument("new", help="a name that has had no event, in any clade")


def retract(args: Args) -> None:
    """Take back the lasting effects of one of a golem's recent events."""
    _correct(args, {"type": "strategy.retraction", "of": args.id}, f"retracted {args.id}")


def revive(args: Args) -> None:
    """Undo a golem's death or retirement."""
    _correct(args, {"type": "mortality.revived"}, "revived")


def retire(args: Args) -> None:
    """End a golem's life with no grief and no alert."""
    _correct(args, {"type": "mortality.retired"}, "retired")


def move(args: Args) -> None:
    """Carry a golem's life on under a new name, and retire the old one.

    Stop the golem first. Its own events are sent again under the new name.
    """
    retirement, _ = checked({"type": "mortality.retired", "golem": args.golem})
    checked({"type": "mortality.born", "golem": args.new})
    with backend(args) as (opened, config):
        daimon = Daimon(opened, config, load(args)[1])
        daimon.flush()
        old = daimon.cortical(args.golem)
        if old is None:
            raise InvalidInput(f"no golem {args.golem!r} has ever had an event")
        if daimon.cortical(args.new):
            raise InvalidInput(f"{args.new!r} already has a life; choose a name that is new")
        refused = {origin for origin, _ in _dead_letters(opened, "")}
        refused |= queries.expired_refusals(opened.warehouse())
        payloads = iter(list(events_as(opened, args.golem, args.new, refused)))
        count = 0
        while batch := list(islice(payloads, _BATCH)):
            opened.publish([(payload, f"move of {args.golem}") for payload in batch])
            count += len(batch)
        if old.advice.status != "dead":
            opened.publish([(retirement, "")])
        daimon.flush()
    _say(args, f"{args.new} carries on from {count:,} of its events")


def _correct(args: Args, fields: dict[str, Any], done: str) -> None:
    payload, _ = checked({**fields, "golem": args.golem})
    label = f"command/{uuid4().hex[:16]}"
    with backend(args) as (opened, config):
        opened.publish([(payload, label)])
        opened.flush(config.request_timeout, lambda lag: None)
        for _, reason in _dead_letters(opened, label):
            raise InvalidInput(reason)
    _say(args, done)


def _dead_letters(opened: Backend, source: str) -> list[tuple[str, str]]:
    """The id and the reason of each whose source starts so."""
    root = opened.warehouse()
    if not Manifest.read_all(root):
        warn(f"warning: there is no log in {root} to show what was refused; name it with --data")
    with queries.connect(root, views=False) as log:
        query = "SELECT id, reason FROM dead_letters WHERE starts_with(source, ?)"
        return log.execute(query, [source]).fetchall()


def _say(args: Args, done: str) -> None:
    if args.json:
        print_json({"golem": args.golem, "done": done})
    else:
        print(printable(f"{args.golem}: {done}"))
