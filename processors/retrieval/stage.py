"""The retrieval stage: memories and associations, and the reply to every request."""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import assert_never

from daimon.processors.fold.stage import SETTINGS_TABLE, Stage
from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations import Associations
from daimon.processors.retrieval.memory.library import Library
from daimon.processors.retrieval.requests import RetrievalRequests
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.log import Accepted, Alert, CallRow, DeadLetter, Proposed, Row, RunEnd
from daimon.schemas.memory import Embedder
from daimon.schemas.records import (
    Asked,
    Bequest,
    Ended,
    Lesson,
    Logged,
    Memorable,
    Resumed,
    Told,
    Unremembered,
)
from daimon.schemas.requests import Reply
from daimon.schemas.upgrade import Kept, MemoryRows


class RetrievalStage(Stage[Logged, Reply]):
    name = "retrieval"

    def __init__(
        self, tables: Tables, quarantined: Container[str], open_model: Callable[[str], Embedder]
    ) -> None:
        super().__init__(tables, quarantined)
        self._open_model = open_model
        self._model = self.settings.memory.model
        self.library = Library(tables, open_model(self._model))
        self._associations = Associations(tables, self._embed)
        self._requests = RetrievalRequests(tables, self.library, self._associations)
        #: Golems with memories that are not embedded yet, for an idle worker to see to.
        self.unembedded: set[str] = set()
        #: How many of the dead stayed in memory when they were last looked over.
        self._searched = 0
        self.configured()

    def configured(self) -> None:
        self.library.settings = self.settings.memory
        self.library.scope(lambda golem: self.scoped.of(golem).memory)
        if self._model != self.settings.memory.model:
            self._model = self.settings.memory.model
            self.library.embedder = self._open_model(self._model)

    def apply(self, item: Logged) -> Sequence[Reply | DeadLetter]:
        if type(item) is not Row and (golem := getattr(item, "golem", None)):
            self.library.act_for(golem)
            self._associations.settings = self.scoped.of(golem).associations
        match item:
            case Lesson():
                if item.traits:
                    self._associations.learn_outcome(item.golem, item.traits, item.valence)
                self.library.credit(item.golem, item.memory_ids, item.valence > 0, item.at_ms)
            case Memorable() | Bequest():
                try:
                    self._store(item)
                except InvalidInput as error:
                    return self.refuse(item, str(error))
            case Told():
                self.library.hear(item)
            case Asked():
                return [self._requests.reply(item)]
            case Unremembered():
                self._unremember(item)
            case Kept(item=MemoryRows(golem=golem, rows=rows)):
                self.tables.add_rows(golem, rows)
                self.unembedded.add(golem)
            case Resumed():
                self.tables.resume(item.golem)
            case Ended():
                self.tables.release(item.golem)
                self.unembedded.discard(item.golem)
            case Row() | DeadLetter() | Alert() | Proposed() | CallRow() | RunEnd() | Accepted():
                pass  # For the warehouse.
            case Kept():
                pass  # Likewise.
            case _:
                assert_never(item)
        return []

    def release_again(self) -> None:
        """The dead who were searched stay for as long as their indexes, which are slow to build."""
        if len(self.tables.brought_back) != self._searched:
            self._release_unindexed()

    def evict_idle(self) -> None:
        """Free what was not searched since the last call. Call it every few minutes."""
        self.library.evict_idle()
        self._release_unindexed()

    def _release_unindexed(self) -> None:
        for golem in list(self.tables.brought_back):
            if not self.library.is_indexed(golem):
                self.tables.release(golem)
        self._searched = len(self.tables.brought_back)

    def rows_by_golem(self) -> list[MemoryRows]:
        """All of its state but the settings, for an import to share out among other partitions."""
        found: dict[str, dict[str, bytes]] = {}
        for path, value in self.tables.rows():
            if not path.startswith(f"{SETTINGS_TABLE}:"):
                found.setdefault(self.tables.owner_of(path), {})[path] = value
        return [MemoryRows(golem, dict(sorted(found[golem].items()))) for golem in sorted(found)]

    def _unremember(self, item: Unremembered) -> None:
        memory_id: str | None = item.id
        if item.at_ms is not None:
            memory_id = self.library.episode_of(item.golem, item.id, item.at_ms, item.trigger)
        if memory_id is not None:
            self.library.forget(item.golem, memory_id)

    def _unused_id(self, item: Memorable) -> str:
        """An id that is made of a tick can be taken, if an upgrade had to compute the ticks."""
        memory_id = item.id
        while item.event.id is None and self.library.get(item.golem, memory_id):
            memory_id += "+"
        return memory_id

    def _store(self, item: Memorable | Bequest) -> None:
        if isinstance(item, Bequest):
            self.tables.bring_back(item.parent)
            self._associations.inherit(item.parent, item.golem)
            self.library.inherit(item.parent, item.golem, item.at_ms, item.redemptive)
        elif item.episode and item.tag:
            event = item.event
            self.library.episode(
                item.golem,
                self._unused_id(item),
                item.at_ms,
                event.text,
                item.tag,
                event.tags or (),
            )
        else:
            self.library.remember(
                item.golem, self._unused_id(item), item.at_ms, item.event, item.tag
            )
            self.unembedded.add(item.golem)

    def _embed(self, text: str) -> memoryview | None:
        with suppress(Unavailable):
            return memoryview(self.library.embedder.embed([text], keep=False)[0]).cast("b")
        return None
