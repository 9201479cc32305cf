"""A golem's own history under another name.

A clade lives in one partition, so a golem's state cannot follow it to another. Its events can.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from daimon.schemas import events
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import clade_of
from daimon.schemas.parsing import AnyEvent, Parser, parser_for
from daimon.schemas.records import Configure, Entry
from daimon.schemas.requests import Request
from daimon.schemas.times import to_iso
from daimon.streams.journal import merge, quarantine
from daimon.streams.journal.store import JournalStore


def _is_carried_on(event: AnyEvent, *, same_clade: bool) -> bool:
    """Not what would end the new life, nor what a clade would learn a second time."""
    match event:
        case events.Died() | events.Retired() | events.Revived():
            return False
        case events.Knowledge():
            return event.source is not None
        case events.Call() | events.Run():
            return not same_clade
        case Request():
            return not event.ask.only_reads
        case _:
            return True


def events_as(store: JournalStore, old: str, new: str, skipped: set[str]) -> Iterator[bytes]:
    """Each at the time that it had. `skipped` are the origins of those that were refused."""
    same_clade = clade_of(old) is not None and clade_of(old) == clade_of(new)
    skipped = skipped | {origin.decode() for _, origin in quarantine.everywhere(store.ledger())}
    parser = Parser()
    for item in merge.as_one(store.journal()):
        if isinstance(item, Configure):
            parser = parser_for(item.settings)
        if not isinstance(item, Entry) or item.refused or item.origin in skipped:
            continue
        try:
            event = parser.parse_journalled(item.payload)
        except InvalidInput:
            continue
        if event.golem == old and _is_carried_on(event, same_clade=same_clade):
            text = item.payload.decode("utf-8-sig", errors="replace")
            fields = msgspec.json.decode(text, type=dict[str, Any])
            fields |= {"golem": new, "ts": to_iso(item.at_ms)}
            if isinstance(event, events.Born) and not same_clade:
                fields["parent"] = None
            yield msgspec.json.encode(fields)
