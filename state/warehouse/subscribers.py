"""How far subscriber groups have read the log, so that expiry can wait for them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from daimon.state.bookmarks import Bookmark

#: A stream's place in a partition is a row's `seq` times this, plus how many of its outputs are
#: past.
CURSORS_PER_ROW = 8


def bookmarks_in(data: Path) -> dict[str, Bookmark]:
    """By group. That of a stream is named `KEY/GROUP`, as on Kafka."""
    found = {}
    for path in data.glob("subscribers/**/*.json"):
        name = "/".join(path.relative_to(data / "subscribers").parts[-2:]).removesuffix(".json")
        with suppress(FileNotFoundError, msgspec.DecodeError):  # Its group has to begin anew.
            found[name] = msgspec.json.decode(path.read_bytes(), type=Bookmark)
    return found


def first_unread(bookmarks: Iterable[Bookmark], history: str, partition: str, end: int) -> int:
    """The lowest `seq` of a partition that some group has yet to hear, or else `end`.

    An embedded group names the history in full, and has a `seq` for each kind of output. A stream's
    group has a digest of the history, and a place for each partition that it has begun.
    """
    places = (
        min(each.places.values(), default=end)
        if each.history == history
        else each.places.get(partition, 0) // CURSORS_PER_ROW
        for each in bookmarks
    )
    return min([end, *places])
