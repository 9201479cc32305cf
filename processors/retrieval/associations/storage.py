"""What this package's tables share: how keys are formed and how a full one makes room."""

# Names hold no control characters, so this cannot occur inside one.
_SEPARATOR = "\x00"


def join_key(*names: str) -> str:
    return _SEPARATOR.join(names)


def split_key(key: str) -> list[str]:
    return key.split(_SEPARATOR)


def golem_of(key: str) -> str:
    return key.partition(_SEPARATOR)[0]


def eviction_count(size: int, limit: int) -> int:
    """How many of `size` rows must go before one more is added.

    Finding the weakest means reading them all, so a sixteenth goes at once. That keeps the
    average cost of an insertion small without an ordered index to maintain.
    """
    return 0 if size < limit else size - limit + max(1, limit // 16)
