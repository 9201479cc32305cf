"""A golem's vectors all come from its caller or all from the model: the two cannot be compared."""

from msgspec.structs import replace

from daimon.processors.retrieval.memory.store import Shelf, Store
from daimon.schemas.errors import InvalidInput

_TO_MODEL = "call `reembed` to drop its vectors and let the model embed its texts"
_TO_OWN = (
    "export its memories, forget them, call `reembed` and remember each again with a new vector "
    "and a new id"
)


def check_memory(shelf: Shelf, golem: str, memory_id: str, vector: bytes | None) -> None:
    """Refuse a caller's memory that does not fit those it will stand beside."""
    if len(shelf.entries) == 1 and memory_id in shelf.entries:
        return
    check_query(shelf, golem, vector)
    if shelf.dimension and not vector:
        raise InvalidInput(
            f"{golem!r} keeps its caller's vectors of {shelf.dimension} numbers, but this memory "
            f"has none; send one, or {_TO_MODEL}"
        )


def check_query(shelf: Shelf, golem: str, vector: bytes | None) -> None:
    if vector and shelf.without_vector:
        raise InvalidInput(
            f"the model embeds the memories of {golem!r}, so `vector` cannot be compared with "
            f"them; leave it out, or to re-embed, {_TO_OWN}"
        )
    if vector and shelf.dimension and len(vector) != shelf.dimension:
        raise InvalidInput(
            f"`vector` has dimension {len(vector)}, but those of {golem!r} have "
            f"{shelf.dimension}; to re-embed, {_TO_OWN}, or {_TO_MODEL}"
        )


def reembed(store: Store, golem: str) -> int:
    entries = [entry for entry in store.shelf(golem).entries.values() if entry.content.vector]
    for entry in entries:
        store.rewrite(entry, replace(entry.content, vector=None))
    return len(entries)
