"""Every golem's memories in tables, with the views that find them.

Views are derived from the tables and kept in the order of `Trace.seq`, so a restored store
iterates as the live one did. Every write goes through `Store`, which keeps indexes in step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.fold.stage import FORMER_NAMES_TABLE
from daimon.processors.fold.tables import StateTable, Tables, before, by_name
from daimon.processors.retrieval.memory.entries import Content, PerFactor, StoredMemory, Trace
from daimon.processors.retrieval.memory.habits import Habits
from daimon.schemas.emotions import NEUTRAL_RADIUS
from daimon.schemas.events import clade_of, partition_key_of_golem
from daimon.schemas.memory import Embedder, MemorySettings, MoodSummary

if TYPE_CHECKING:
    from daimon.processors.retrieval.memory.index import Index

# No golem's name holds a control character.
_SEPARATOR = "\x1f"
_golem_of = before(_SEPARATOR)
#: The tables that hold memories themselves, and so erasable text.
MEMORY_TABLES = ("memory.contents", "memory.traces", "memory.aliases", "memory.shared")


def split_memory_key(key: str) -> tuple[str, str]:
    """The golem and the memory's id."""
    golem, _, memory_id = key.partition(_SEPARATOR)
    return golem, memory_id


def shared_key(golem: str, memory_id: str) -> str:
    """Of the one copy of a text that several golems of a clade have heard."""
    return f"{partition_key_of_golem(golem)}/{memory_id}"


class SharedText(Struct, array_like=True, gc=False):
    text: str
    listeners: int = 0


class Use(Struct, array_like=True):
    """What one request's recalls changed. It stands in for them in a rebuild."""

    #: By the id of each of the golem's own hits: how its factors stood out.
    edges: dict[str, PerFactor] = {}
    #: The golem's `since_contrarian` and `brooding` afterwards, if it made any recall.
    habits: tuple[int, bytes] | None = None
    #: By golem, its `Totals.embedded`.
    embedded: dict[str, int] = {}


#: A memory, and the ids of the duplicates that it had absorbed.
Removed = tuple[StoredMemory, list[str]]


class Totals(Struct, omit_defaults=True):
    """A golem's running totals."""

    written: int = 0
    summarised: int = 0
    flashbulbs_ms: tuple[int, ...] = ()
    #: Recalls have had the model embed every memory up to this `seq`.
    embedded: int = 0


class Shelf:
    """One golem's memories by id, oldest first."""

    def __init__(self) -> None:
        self.entries: dict[str, StoredMemory] = {}
        #: Its own episodes, and its own memories of any origin that carry an emotion.
        self.episodes: dict[str, StoredMemory] = {}
        self.felt: dict[str, StoredMemory] = {}
        self.insights: dict[str, StoredMemory] = {}
        #: From the id of a merged duplicate to the id that absorbed it.
        self.aliases: dict[str, str] = {}
        #: How many memories callers wrote with a vector, and without.
        self.with_vector = self.without_vector = 0
        self.characters = 0
        self._dimension = 0

    @property
    def dimension(self) -> int:
        """The length of the callers' own vectors, or 0 if the model embeds this shelf."""
        return self._dimension if self.with_vector else 0

    def find(self, memory_id: str) -> StoredMemory | None:
        return self.entries.get(self.aliases.get(memory_id, memory_id))

    def add(self, entry: StoredMemory) -> None:
        for view in self._views(entry.content):
            view[entry.id] = entry
        self.count(entry.content, 1)

    def remove(self, entry: StoredMemory) -> None:
        for view in self._views(entry.content):
            del view[entry.id]
        self.count(entry.content, -1)

    def count(self, content: Content, step: int) -> None:
        self.characters += step * len(content.text)
        if content.vector:
            self.with_vector += step
            self._dimension = len(content.vector)
        elif content.origin == "remembered" and not content.lineage and not content.heard:
            self.without_vector += step

    def _views(self, content: Content) -> Iterator[dict[str, StoredMemory]]:
        yield self.entries
        if content.origin == "insight":
            yield self.insights
        elif not content.lineage:
            if content.origin == "episode":
                yield self.episodes
            if content.tag and content.tag.pad.magnitude() >= NEUTRAL_RADIUS:
                yield self.felt


class Store:
    def __init__(self, tables: Tables, embedder: Embedder) -> None:
        self.settings = MemorySettings()
        self.settings_of: Callable[[str], MemorySettings] = lambda golem: self.settings
        self.embedder = embedder
        self._tables = tables
        self.habits = tables.open("memory.habits", Habits, by_name)
        #: It stays in memory for the dead too, since forgetting follows it through them.
        self.heirs: StateTable[list[str]] = tables.open("memory.heirs", list[str])
        self.summaries = tables.open("memory.summaries", list[MoodSummary], by_name)
        self._totals = tables.open("memory.ledgers", Totals, by_name)
        self._contents = tables.open("memory.contents", Content, _golem_of)
        self._traces = tables.open("memory.traces", Trace, _golem_of)
        self._aliases = tables.open("memory.aliases", str, _golem_of)
        #: A row of `_contents` with no text has it here.
        self._shared = tables.open("memory.shared", SharedText)
        self._former_names = tables.open(FORMER_NAMES_TABLE, list[str])
        self.use = Use()
        self._removed: list[Removed] | None = None

        #: Least recently used first.
        self.indexes: dict[str, Index] = {}
        self._shelves: dict[str, Shelf] = {}
        self._clades: dict[str | None, set[str]] = {}
        for golem in set(map(_golem_of, tables.evicted_keys(self._traces))):
            self._clades.setdefault(clade_of(golem), set()).add(golem)
        tables.derive(self._build_shelf, self._traces.owners())

    def _build_shelf(self, golem: str) -> None:
        self._shelves.pop(golem, None)
        self.indexes.pop(golem, None)
        for key, trace in sorted(self._traces.of(golem), key=lambda item: item[1].seq):
            memory_id = key.partition(_SEPARATOR)[2]
            content = self._contents[key]
            if not content.text:
                content = replace(content, text=self._shared[shared_key(golem, memory_id)].text)
            self._shelf_to_write(golem).add(StoredMemory(golem, memory_id, content, trace))
        for key, survivor in self._aliases.of(golem):
            self._shelves[golem].aliases[key.partition(_SEPARATOR)[2]] = survivor

    def shelf(self, golem: str) -> Shelf:
        self._tables.reload(golem)  # A recall or a `forget` can reach dead kin.
        return self._shelves.get(golem) or Shelf()

    def clade(self, golem: str) -> list[str]:
        """The golem and those of its siblings that have had memories, by name."""
        clade = clade_of(golem)
        return sorted({golem, *self._clades.get(clade, ())}) if clade else [golem]

    def searched_with(self, golem: str) -> list[str]:
        """As `clade`, less the former names of its members, which have the same memories."""
        members = self.clade(golem)
        former = {name for member in members for name in self._former_names.get(member, ())}
        return [member for member in members if member == golem or member not in former]

    def golems(self) -> list[str]:
        """All that have had memories, the dead too."""
        return sorted(golem for members in self._clades.values() for golem in members)

    def members(self, partition_key: str) -> list[str]:
        """The lone golem of that name, and those of that clade that have had memories."""
        return sorted({partition_key, *self._clades.get(partition_key, ())})

    def totals(self, golem: str) -> Totals:
        """The golem's ledger, to change in place."""
        return self._totals.put(golem, self._totals.get(golem) or Totals())

    def summarised(self, golem: str) -> int:
        """The `seq` of the last memory that a stored mood summary covers."""
        return self._totals.get(golem, Totals()).summarised

    def embedded(self, golem: str) -> int:
        return self._totals.get(golem, Totals()).embedded

    def add(self, golem: str, memory_id: str, content: Content, trace: Trace) -> StoredMemory:
        """Append a memory whose id is not on the shelf."""
        totals = self.totals(golem)
        shelf = self._shelf_to_write(golem)
        trace.seq = totals.written = totals.written + 1
        self._unshare(golem, memory_id)
        stored = content
        if content.heard and not content.lineage:
            key = shared_key(golem, memory_id)
            shared = self._shared.put(key, self._shared.get(key) or SharedText(content.text))
            shared.listeners += 1
            stored, content = replace(content, text=""), replace(content, text=shared.text)
        entry = StoredMemory(golem, memory_id, content, trace)
        self._contents.put(_key(golem, memory_id), stored)
        self._traces.put(_key(golem, memory_id), trace)
        self.unalias(golem, memory_id)
        shelf.add(entry)
        if index := self._index_in_step(golem):
            index.add(entry)
        return entry

    def _unshare(self, golem: str, memory_id: str) -> None:
        """Before the memory's row is replaced or dropped."""
        stored = self._contents.get(_key(golem, memory_id))
        if stored and not stored.text:
            shared = self._shared.edit(key := shared_key(golem, memory_id))
            shared.listeners -= 1
            if not shared.listeners:
                self._shared.drop(key)

    @contextmanager
    def noting_removals(self) -> Iterator[list[Removed]]:
        removed: list[Removed] = []
        self._removed = removed
        yield removed
        self._removed = None

    @contextmanager
    def editing(self, entry: StoredMemory) -> Iterator[Trace]:
        yield self._traces.edit(_key(entry.golem, entry.id))
        if index := self.indexes.get(entry.golem):
            index.refresh(entry)

    def rewrite(self, entry: StoredMemory, content: Content) -> None:
        """Change a memory's content, keeping its place."""
        shelf = self._shelves[entry.golem]
        shelf.count(entry.content, -1)
        shelf.count(content, 1)
        self._unshare(entry.golem, entry.id)
        entry.content = self._contents.put(_key(entry.golem, entry.id), content)
        self.indexes.pop(entry.golem, None)

    def renew(self, entry: StoredMemory, content: Content, trace: Trace) -> None:
        """Replace a memory by a later one in the same words, which keeps its ids."""
        self._shelves[entry.golem].remove(entry)
        if index := self._index_in_step(entry.golem):
            index.remove(entry)
        self.add(entry.golem, entry.id, content, trace)

    def remove(self, entry: StoredMemory, *, into: StoredMemory | None = None) -> None:
        """Erase a memory. The ids of its duplicates go too, or from now on name `into`."""
        golem = entry.golem
        shelf = self._shelves[entry.golem]
        self._unshare(golem, entry.id)
        self._contents.drop(_key(golem, entry.id))
        self._traces.drop(_key(golem, entry.id))
        shelf.remove(entry)
        ids = self.aliases_of(entry)
        if self._removed is not None:
            self._removed.append((entry, ids))
        for alias in ids:
            self.unalias(golem, alias)
        # Episodes get no alias, or a bounded number of them would leave unbounded state.
        if into and entry.content.origin == "remembered":
            for alias in (entry.id, *ids):
                self.alias(golem, alias, into.id)
        if not entry.content.vector:
            self.embedder.discard([entry.content.text])
        if index := self._index_in_step(golem):
            index.remove(entry)

    def aliases_of(self, entry: StoredMemory) -> list[str]:
        if entry.trace.occurrences == 1:
            return []
        aliases = self._shelves[entry.golem].aliases
        return [alias for alias, survivor in aliases.items() if survivor == entry.id]

    def alias(self, golem: str, alias: str, memory_id: str) -> None:
        self._shelves[golem].aliases[alias] = self._aliases.put(_key(golem, alias), memory_id)

    def unalias(self, golem: str, memory_id: str) -> None:
        if self.shelf(golem).aliases.pop(memory_id, None) is not None:
            self._aliases.drop(_key(golem, memory_id))

    def index(self, golem: str) -> Index:
        """The golem's index, built or brought up to date."""
        from daimon.processors.retrieval.memory.index import Index  # Loads numpy.

        index = self.indexes.pop(golem, None)
        if index is None or index.mostly_holes:
            shelf = self.shelf(golem)
            index = Index(shelf.entries.values(), shelf.dimension, self.settings_of(golem))
        index.sync()
        self.indexes[golem] = index
        return index

    def trim_indexes(self) -> None:
        """Evict down to the budget, but never the last used: it would be rebuilt every recall."""
        excess = sum(index.nbytes for index in self.indexes.values())
        excess -= self.settings.index_budget_mb * 2**20
        while excess > 0 and len(self.indexes) > 1:
            excess -= self.indexes.pop(next(iter(self.indexes))).nbytes

    def _index_in_step(self, golem: str) -> Index | None:
        """The golem's index, unless a write has just moved the golem to another vector space."""
        index = self.indexes.get(golem)
        if index and index.dimension != self._shelves[golem].dimension:
            del self.indexes[golem]
            return None
        return index

    def _shelf_to_write(self, golem: str) -> Shelf:
        if golem not in self._shelves:
            self._shelves[golem] = Shelf()
            self._clades.setdefault(clade_of(golem), set()).add(golem)
        return self._shelves[golem]


def _key(golem: str, memory_id: str) -> str:
    return golem + _SEPARATOR + memory_id
