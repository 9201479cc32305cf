"""A golem's memories as data, for a move to another name. See `schemas/moves.py`."""

from collections.abc import Iterator

from msgspec import Struct

from daimon.processors.retrieval.memory.entries import Content, Trace
from daimon.processors.retrieval.memory.store import Store


class MovedMemory(Struct, tag="memory"):
    id: str
    content: Content
    trace: Trace
    #: The ids of the duplicates that it has absorbed.
    aliases: list[str]


class MovedRows(Struct, tag="rows"):
    """Some of the golem's other rows, which hold no erasable text, by `table:key`."""

    rows: dict[str, bytes]


def memories_of(store: Store, golem: str) -> Iterator[MovedMemory]:
    for entry in store.shelf(golem).entries.values():
        yield MovedMemory(entry.id, entry.content, entry.trace, store.aliases_of(entry))


def clear(store: Store, golem: str) -> None:
    """Drop what an interrupted move has brought, since some of that may have been forgotten."""
    for entry in list(store.shelf(golem).entries.values()):
        store.remove(entry)


def adopt(store: Store, golem: str, moved: MovedMemory) -> None:
    """The memory keeps its sequence number, to which the golem's totals refer."""
    totals = store.totals(golem)
    written, totals.written = totals.written, moved.trace.seq - 1
    store.add(golem, moved.id, moved.content, moved.trace)
    totals.written = max(written, totals.written)
    for alias in moved.aliases:
        store.alias(golem, alias, moved.id)
