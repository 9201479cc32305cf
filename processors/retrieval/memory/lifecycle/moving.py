"""A golem's memories as data, for a move to another name. See `schemas/moves.py`."""

from collections.abc import Iterator

from msgspec import Struct

from daimon.processors.retrieval.memory.storage.records import MemoryContent, MemoryStats
from daimon.processors.retrieval.memory.storage.store import MemoryStore


class MovedMemory(Struct, tag="memory"):
    id: str
    content: MemoryContent
    stats: MemoryStats
    #: The ids of the duplicates that this memory has absorbed.
    aliases: list[str]


class MovedRows(Struct, tag="rows"):
    """Some of the golem's other rows, which hold no erasable text, by `table:key`."""

    rows: dict[str, bytes]


def memories_of(store: MemoryStore, golem: str) -> Iterator[MovedMemory]:
    for entry in store.memories(golem).entries.values():
        yield MovedMemory(entry.id, entry.content, entry.stats, store.aliases_of(entry))


def clear(store: MemoryStore, golem: str) -> None:
    """Remove what an interrupted move delivered, since some of it may since have been forgotten."""
    for entry in list(store.memories(golem).entries.values()):
        store.remove(entry)


def adopt(store: MemoryStore, golem: str, moved: MovedMemory) -> None:
    """Add a moved memory under its original `seq`, to which the golem's counters refer."""
    counters = store.edit_counters(golem)
    written, counters.written = counters.written, moved.stats.seq - 1
    store.add(golem, moved.id, moved.content, moved.stats)
    counters.written = max(written, counters.written)
    for alias in moved.aliases:
        store.alias(golem, alias, moved.id)
