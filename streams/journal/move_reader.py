"""Reads the events and memories that a move copies to a new name. See `schemas/moves.py`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from msgspec import Raw, json, msgpack
from msgspec.structs import replace

from daimon.processors.appraisal.outputs import event_id_of
from daimon.processors.intake.text_extraction import TEXT_BYTES, TextExtractor
from daimon.processors.retrieval.memory.lifecycle.moving import MovedMemory
from daimon.schemas import events
from daimon.schemas.digests import digest
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import clade_of, partition_key_of_golem, partition_of
from daimon.schemas.log import DeadLetter, Row
from daimon.schemas.moves import MoveStep
from daimon.schemas.parsing import AnyEvent, Parser, claimed_fields, parser_for
from daimon.schemas.records import JournalEntry, SettingsChanged
from daimon.schemas.requests import Request
from daimon.schemas.texts import Text
from daimon.schemas.upgrade import is_event_row
from daimon.streams.journal import merge, old_texts, quarantine
from daimon.streams.journal.store import JournalStore
from daimon.streams.log_scanner import PartitionContents
from daimon.streams.stage_support import load_tables, new_retrieval_stage, run_retrieval
from daimon.streams.texts import unwrap

_decode_fields = json.Decoder(dict[str, Raw]).decode

#: This is an entry's index in the old journal, the entry, and its parsed event.
_IndexedEntry = tuple[int, JournalEntry, AnyEvent]


class MoveReader:
    def __init__(
        self, store: JournalStore, old: str, new: str, former_names: list[str], refused: set[str]
    ) -> None:
        """`refused` are the origins of dead letters that the stored log may no longer have."""
        self._refused = refused
        #: `history` sets this. A retirement does not count as a death.
        self.has_died = False
        self._store = store
        self._old = old
        self._new = new
        self.former_names = former_names
        self._partition = partition_of(partition_key_of_golem(old), len(store.journal()))

    def history(self) -> list[JournalEntry]:
        """Return the golem's events under the new name, with no erasable text and no origin."""
        ticks, refused = self._read_log()
        found = list(self._read_journal(refused))
        ever_held, held = _assets_of(event for _, _, event in found if event.golem)
        entries = []
        for index, entry, event in found:
            if event.golem is None or (entry.move_step and entry.move_step.step == "shared"):
                assert isinstance(event, events.Price | events.Anomaly)
                wanted = held if isinstance(event, events.Price) else {None, *ever_held}
                if event.asset not in wanted:
                    continue
                step = MoveStep("shared", self.former_names, index)
            else:
                step = MoveStep("event", self.former_names, index)
            if entry.move_step:
                step.tick = entry.move_step.tick
            elif own := ticks.get((entry.at_ms, event_id_of(event, entry))):
                step.tick = own.pop(0)
            withheld = entry.withheld and replace(entry.withheld, key="", has_text=False)
            payload = self._renamed(entry.payload, event)
            entries.append(
                JournalEntry("", 0, entry.at_ms, payload, withheld=withheld, move_step=step)
            )
        return entries

    def memories(self, data: str | Path) -> Iterator[tuple[MoveStep, bytes]]:
        """Yield each memory's step and payload. Vectors are cached in the folder `data`."""
        stored = self._read_partition()
        skipped = quarantine.origins_in(self._store.ledger(), "retrieval", self._partition)
        retrieval = new_retrieval_stage(
            load_tables(stored.memories.tables), skipped, data, stored.texts
        )
        unread = (pair for pair in stored.items if pair[0] >= stored.memories.position.read)
        for _ in run_retrieval(retrieval, unread):
            pass
        if stored.has_old_text:
            old_texts.clean_memories(retrieval)
        for moved in retrieval.export_for_move(self._old, self._new, TEXT_BYTES):
            step = MoveStep("memories", self.former_names)
            if type(moved) is MovedMemory:
                step.memory_id, step.user = moved.id, digest(moved.content.user)
            yield step, msgpack.encode(moved)

    def _read_partition(self) -> PartitionContents:
        return next(islice(self._store.read_partitions(), self._partition, None))

    def _read_log(self) -> tuple[dict[tuple[int, str], list[int]], set[str]]:
        """Return the golem's ticks by time and event id, and the origins of refused records."""
        ticks: dict[tuple[int, str], list[int]] = {}
        quarantined = quarantine.without_partitions(self._store.ledger())
        refused = self._refused | {origin.decode() for _, origin in quarantined}
        for _, logged in self._read_partition().items:
            item = unwrap(logged)
            if type(item) is Row and item.golem == self._old and is_event_row(item):
                ticks.setdefault((item.ts, item.event_id), []).append(item.tick)
            elif type(item) is DeadLetter and item.payload:  # Later stages' letters have none.
                refused.add(item.id)
        return ticks, refused

    def _read_journal(self, refused: set[str]) -> Iterator[_IndexedEntry]:
        parser, extractor = Parser(), TextExtractor()
        is_dead = False
        last_moved = -1
        for index, entry in enumerate(
            merge.merge_partitions([self._store.journal()[self._partition]])
        ):
            if isinstance(entry, SettingsChanged):
                parser = parser_for(entry.settings)
            if not isinstance(entry, JournalEntry) or entry.refused or entry.origin in refused:
                continue
            try:
                event = parser.parse_journalled(entry.payload)
            except InvalidInput:
                continue
            if not self._concerns(event):
                continue
            if move_step := entry.move_step:  # From an earlier move, which may have been repeated.
                if move_step.step in ("event", "shared") and move_step.place > last_moved:
                    last_moved = move_step.place
                    yield index, entry, event
            elif isinstance(event, events.Died | events.Retired | events.Revived):
                is_dead = not isinstance(event, events.Revived)
                self.has_died = isinstance(event, events.Died)
            elif not (is_dead and event.golem):
                yield index, old_texts.split_old(entry, parser, extractor, None)[0], event

    def _concerns(self, event: AnyEvent) -> bool:
        """Whether to copy the event. Prices that already reach the new name are left out."""
        if event.golem:
            return event.golem == self._old and not isinstance(event, Request)
        clade = clade_of(self._old)
        if isinstance(event, events.Price):
            return clade not in (None, clade_of(self._new)) and event.clade == clade
        return isinstance(event, events.Anomaly) and event.clade in (None, clade)

    def _renamed(self, payload: bytes, event: AnyEvent) -> bytes:
        fields = _decode_fields(payload.decode("utf-8-sig", errors="replace"))
        # These fields name former siblings. What a parent passed on is in the moved state.
        if isinstance(event, events.Born | events.Knowledge):
            fields.pop("parent" if isinstance(event, events.Born) else "to", None)
        return json.encode(fields | {"golem": self._new})


def _assets_of(own: Iterable[AnyEvent]) -> tuple[set[str], set[str]]:
    """Return the assets that the golem has ever held or watched, and those that it still does."""
    is_held: dict[str, bool] = {}
    for event in own:
        if isinstance(event, events.Position):
            is_held[event.asset] = event.watch
        elif isinstance(event, events.Price | events.Anomaly | events.Regime) and event.asset:
            is_held[event.asset] = True
    return set(is_held), {asset for asset, held in is_held.items() if held}


def text_of(entry: JournalEntry, payload: bytes) -> Text:
    """Wrap a moved memory in a `Text` that erasures find as they find any other memory's."""
    assert entry.move_step and entry.text_key
    if entry.move_step.memory_id is None:
        return Text(entry.text_key, "effect", payload)
    golem = claimed_fields(entry.payload)["golem"]
    return Text(
        entry.text_key, "memory", payload, golem, entry.move_step.user, entry.move_step.memory_id
    )
