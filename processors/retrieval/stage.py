"""The retrieval stage: memories and associations, and the reply to every request."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from typing import assert_never

from msgspec import msgpack
from msgspec.structs import replace

from daimon.processors.fold.stage import FORMER_NAMES_TABLE, SETTINGS_TABLE, Stage
from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations import Associations
from daimon.processors.retrieval.memory.lifecycle import (
    creation,
    feedback,
    forgetting,
    inheritance,
    moving,
)
from daimon.processors.retrieval.memory.lifecycle.erasure import Eraser
from daimon.processors.retrieval.memory.lifecycle.moving import MovedMemory, MovedRows
from daimon.processors.retrieval.memory.storage.store import MEMORY_TABLES, MemoryStore
from daimon.processors.retrieval.requests import RetrievalRequests
from daimon.schemas.errors import InvalidInput, StageFailed, Unavailable
from daimon.schemas.events import Knowledge, Remember, partition_key_of_golem
from daimon.schemas.log import AcceptedEvent, Alert, CallRow, DeadLetter, ProposalRow, Row, RunEnd
from daimon.schemas.memory import Embedder
from daimon.schemas.parsing import stored_event
from daimon.schemas.records import (
    GolemEvicted,
    GolemRestored,
    Inheritance,
    KnowledgeDelivered,
    KnowledgeRetracted,
    LogRecord,
    MemoriesMoved,
    MemoryRetracted,
    MemoryToStore,
    PendingRequest,
    SituationOutcome,
)
from daimon.schemas.requests import Reply
from daimon.schemas.texts import Erased, Texts
from daimon.schemas.upgrade import MemoryRows, PreservedItem

_FLAGS_TABLE = "flags"
_HAS_ERASED = "has erased"
_IMPORTED_TABLE = "imported"
#: Memories move one by one. The rest are about the old name, or are no golem's.
_NOT_MOVED_AS_ROWS = (
    *MEMORY_TABLES, "memory.heirs", "replies", "reply_counts", "released", FORMER_NAMES_TABLE,
    SETTINGS_TABLE, _FLAGS_TABLE, _IMPORTED_TABLE,
)  # fmt: skip
_ROW_OVERHEAD_BYTES = 16

_decode_moved = msgpack.Decoder(MovedRows | MovedMemory).decode


class RetrievalStage(Stage[LogRecord, Reply | Erased]):
    name = "retrieval"

    def __init__(
        self,
        tables: Tables,
        quarantined: Container[str],
        open_model: Callable[[str], Embedder],
        texts: Texts,
    ) -> None:
        super().__init__(tables, quarantined)
        self._open_model = open_model
        self._model = self.settings.memory.model
        self.store = MemoryStore(tables, open_model(self._model))
        self.store.settings_of = lambda golem: self.scoped.of(golem).memory
        self._associations = Associations(tables, self._embed)
        self._texts = texts
        self._flags = tables.open(_FLAGS_TABLE, bool)
        #: The keys of the texts that it has taken imported memories from.
        self.imported = tables.open(_IMPORTED_TABLE, bool)
        self._eraser = Eraser(self.store, texts)
        self._requests = RetrievalRequests(tables, self.store, self._associations, texts)
        #: Golems with memories that are not embedded yet, for an idle worker to see to.
        self.unembedded: set[str] = set()
        #: How many of the dead stayed in memory when they were last looked over.
        self._reloaded_count = 0
        self.on_settings_changed()

    @property
    def has_erased(self) -> bool:
        """Whether it has ever been asked to."""
        return _HAS_ERASED in self._flags

    def on_settings_changed(self) -> None:
        self.store.settings = self.settings.memory
        self.store.indexes.clear()  # They hold half-lives and vectors from the old settings.
        if self._model != self.settings.memory.model:
            self._model = self.settings.memory.model
            self.store.embedder = self._open_model(self._model)

    def apply(self, item: LogRecord) -> Sequence[Reply | Erased | DeadLetter]:
        outputs = self._apply(item)
        if outputs and type(outputs[0]) is Erased:
            self._flags.put(_HAS_ERASED, True)
        return outputs

    def _apply(self, item: LogRecord) -> Sequence[Reply | Erased | DeadLetter]:
        if type(item) is MemoriesMoved and item.text_key is None:
            self.former_names.put(item.golem, item.former_names)  # Before its settings are read.
        if type(item) is not Row and (golem := getattr(item, "golem", None)):
            self.store.settings = self.scoped.of(golem).memory
            self._associations.settings = self.scoped.of(golem).associations
        match item:
            case SituationOutcome():
                if item.traits:
                    self._associations.learn_outcome(item.golem, item.traits, item.valence)
                feedback.credit(
                    self.store, item.golem, item.memory_ids, item.valence > 0, item.at_ms
                )
            case MemoryToStore() | Inheritance():
                try:
                    self._store_memory(item)
                except InvalidInput as error:
                    return self.refuse(item, str(error))
            case KnowledgeDelivered():
                self._store_knowledge(item)
            case PendingRequest():
                return self._requests.answer(item)
            case MemoryRetracted():
                return self._retract_memory(item)
            case KnowledgeRetracted():
                self._requests.drop_replies(item.golem)
                return [self._eraser.retract_knowledge(item)]
            case PreservedItem(item=MemoryRows() as imported):
                self._import(imported)
            case MemoriesMoved():
                self._adopt(item)
            case GolemRestored():
                self.tables.restore(item.golem)
            case GolemEvicted():
                self.tables.evict(item.golem)
                self.unembedded.discard(item.golem)
            case (
                Row()
                | DeadLetter()
                | Alert()
                | ProposalRow()
                | CallRow()
                | RunEnd()
                | AcceptedEvent()
            ):
                pass  # For the warehouse.
            case PreservedItem() | Erased():
                pass  # Likewise.
            case _:
                assert_never(item)
        return []

    def evict_reloaded(self) -> None:
        """The dead who were searched stay for as long as their indexes, which are slow to build."""
        if len(self.tables.reloaded) != self._reloaded_count:
            self._evict_unindexed()

    def evict_idle(self) -> None:
        """Free what was not searched since the last call. Call it every few minutes."""
        self.store.evict_idle_indexes()
        self._evict_unindexed()

    def _evict_unindexed(self) -> None:
        for golem in list(self.tables.reloaded):
            if golem not in self.store.indexes:
                self.tables.evict(golem)
        self._reloaded_count = len(self.tables.reloaded)

    def drop_all_replies(self) -> None:
        self._requests.drop_replies(None)

    def rows_by_golem(self) -> list[MemoryRows]:
        """All that golems hold, for an import to share out among other partitions."""
        found: dict[str, dict[str, bytes]] = {}
        for path, value in self.tables.rows():
            if path.partition(":")[0] not in (SETTINGS_TABLE, _FLAGS_TABLE, _IMPORTED_TABLE):
                owner = self.tables.owner_of(path)
                # Under the clade's name, so that it comes before the memories that need it.
                owner = (
                    partition_key_of_golem(owner) if path.startswith("memory.shared:") else owner
                )
                found.setdefault(owner, {})[path] = value
        return [MemoryRows(golem, dict(sorted(found[golem].items()))) for golem in sorted(found)]

    def _import(self, imported: MemoryRows) -> None:
        pieces = [self._texts.get(key) for key in imported.text_keys]
        if None in pieces:
            raise StageFailed(f"the imported memories of {imported.golem} are missing from `texts`")
        rows = msgpack.decode(b"".join(filter(None, pieces)), type=dict[str, bytes])
        self.imported.put_all(dict.fromkeys(imported.text_keys, True))
        self.tables.add_rows(imported.golem, rows)
        self.unembedded.add(imported.golem)

    def export_for_move(
        self, old: str, new: str, max_bytes: int
    ) -> Iterator[MovedRows | MovedMemory]:
        """All that `old` holds, for `new` to adopt. Rows come in lots of up to `max_bytes`."""
        batch: dict[str, bytes] = {}
        size = 0
        for path, value in sorted(self.tables.rows()):
            table, _, key = path.partition(":")
            if table in _NOT_MOVED_AS_ROWS or self.tables.owner_of(path) != old:
                continue
            if batch and size + len(path) + len(value) > max_bytes:
                yield MovedRows(batch)
                batch, size = {}, 0
            batch[renamed := f"{table}:{new}{key.removeprefix(old)}"] = value
            size += len(renamed) + len(value) + _ROW_OVERHEAD_BYTES
        yield MovedRows(batch)
        yield from moving.memories_of(self.store, old)

    def _adopt(self, item: MemoriesMoved) -> None:
        if item.text_key is None:
            moving.clear(self.store, item.golem)
        elif payload := self._texts.get(item.text_key):  # Otherwise it has been erased.
            match moved := _decode_moved(payload):
                case MovedRows():
                    self.tables.add_rows(item.golem, moved.rows)
                case MovedMemory():
                    moving.adopt(self.store, item.golem, moved)
                    self.unembedded.add(item.golem)

    def _store_knowledge(self, delivery: KnowledgeDelivered) -> None:
        if delivery.text_key is None:
            creation.store_knowledge(self.store, delivery)
        elif type(event := stored_event(self._texts, delivery.text_key)) is Knowledge:
            creation.store_knowledge(self.store, replace(delivery, text=(event.text or "").strip()))

    def _retract_memory(self, item: MemoryRetracted) -> list[Erased]:
        if item.at_ms is None:
            self._requests.drop_replies(item.golem)
            return [self._eraser.forget(item.golem, item.id, item.text_key)]
        episode = forgetting.find_episode(self.store, item.golem, item.id, item.at_ms, item.trigger)
        if episode:
            forgetting.forget(self.store, item.golem, episode)
        return []

    def _unused_id(self, item: MemoryToStore) -> str:
        """An id that is made of a tick can be taken, if an upgrade had to compute the ticks."""
        memory_id = item.id
        while item.event.id is None and self.store.memories(item.golem).find(memory_id):
            memory_id += "+"
        return memory_id

    def _store_memory(self, item: MemoryToStore | Inheritance) -> None:
        if isinstance(item, Inheritance):
            self._associations.inherit(item.parent, item.golem)
            inheritance.inherit(self.store, item.parent, item.golem, item.at_ms, item.redemptive)
        elif item.episode and item.tag:
            memory_id, event = self._unused_id(item), item.event
            creation.record_episode(
                self.store,
                item.golem,
                memory_id,
                item.at_ms,
                event.text,
                item.tag,
                event.tags or (),
            )
        else:
            whole = stored_event(self._texts, item.text_key) if item.text_key else item.event
            if type(whole) is Remember:  # Otherwise it has been erased.
                creation.remember(
                    self.store, item.golem, self._unused_id(item), item.at_ms, whole, item.tag
                )
                self.unembedded.add(item.golem)

    def _embed(self, text: str) -> memoryview | None:
        with suppress(Unavailable):
            return memoryview(self.store.embedder.embed([text], keep=False)[0]).cast("b")
        return None
