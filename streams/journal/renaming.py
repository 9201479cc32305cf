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
from daimon.schemas.requests import Erase, Recall, Request
from daimon.schemas.texts import Withheld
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
            # A recall's question is gone, and so is all that was erased.
            return not event.ask.only_reads and not isinstance(event.ask, Erase | Recall)
        case _:
            return True


def events_as(store: JournalStore, old: str, new: str, skipped: set[str]) -> Iterator[bytes]:
    """Each at the time that it had. `skipped` are the origins of those that were refused."""
    same_clade = clade_of(old) is not None and clade_of(old) == clade_of(new)
    skipped = skipped | {origin.decode() for _, origin in quarantine.everywhere(store.ledger())}
    parser = Parser()
    journal, texts = store.journal(), store.texts()
    for item in merge.as_one(journal):
        if isinstance(item, Configure):
            parser = parser_for(item.settings)
        if not isinstance(item, Entry) or item.refused or item.origin in skipped:
            continue
        try:
            event = parser.parse_journalled(item.payload)
        except InvalidInput:
            continue
        if event.golem == old and _is_carried_on(event, same_clade=same_clade):
            stored = merge.text_of(item, parser, texts) if item.payload_key else None
            text = (stored or item.payload).decode("utf-8-sig", errors="replace")
            fields = msgspec.json.decode(text, type=dict[str, Any])
            fields |= {"golem": new, "ts": to_iso(item.at_ms)}
            if isinstance(event, events.Born) and not same_clade:
                fields["parent"] = None
            if item.withheld and item.withheld.has_text and not stored:
                yield from map(msgspec.json.encode, _erased_again(fields, item.withheld))
            else:
                yield msgspec.json.encode(fields)


def _erased_again(fields: dict[str, Any], withheld: Withheld) -> list[dict[str, Any]]:
    """An event whose text is gone still takes its tick, since ticks name later memories."""
    if fields["type"] != "memory.remember":
        return [fields | {"text": None}] if fields["type"] == "strategy.knowledge" else [fields]
    memory_id = str(fields.get("id", withheld.key))
    stand_in = fields | {"id": memory_id, "vector": [1] * withheld.vector_size or None}
    forgetting = {"type": "memory.request", "ask": {"verb": "forget", "memory": memory_id}}
    return [stand_in, forgetting | {"golem": fields["golem"], "id": withheld.key}]
