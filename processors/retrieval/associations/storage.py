"""The key format and eviction policy that the tables of this package share."""

from daimon.processors.fold.tables import before

# Names hold no control characters, so this cannot occur inside one.
_SEPARATOR = "\x00"
golem_of = before(_SEPARATOR)


def join_key(*names: str) -> str:
    return _SEPARATOR.join(names)


def split_key(key: str) -> list[str]:
    return key.split(_SEPARATOR)


def eviction_count(size: int, limit: int) -> int:
    """Return how many of `size` rows to evict before one more is added.

    Finding the weakest rows takes a full scan, so a sixteenth of the limit is evicted at once. That
    keeps the amortised cost of an insertion low without an ordered index.
    """
    return 0 if size < limit else size - limit + max(1, limit // 16)
