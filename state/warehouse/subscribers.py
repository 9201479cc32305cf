"""How far subscriber groups have read the log, so that expiry can wait for them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from daimon.state.bookmarks import Bookmark

#: A stream's cursor is a row's `seq` times this, plus the number of that row's outputs delivered.
CURSORS_PER_ROW = 8


def bookmarks_in(data: Path) -> dict[str, Bookmark]:
    """Read every group's bookmark. A stream's group is named `KEY/GROUP`, as on Kafka."""
    found = {}
    for path in data.glob("subscribers/**/*.json"):
        name = "/".join(path.relative_to(data / "subscribers").parts[-2:]).removesuffix(".json")
        with suppress(FileNotFoundError, msgspec.DecodeError):  # That group must start again.
            found[name] = msgspec.json.decode(path.read_bytes(), type=Bookmark)
    return found


def first_unread(bookmarks: Iterable[Bookmark], history: str, partition: str, end: int) -> int:
    """Return the lowest `seq` of a partition that some group has yet to read, or else `end`.

    An embedded group names the history in full, and has a `seq` for each kind of output. A stream's
    group has a digest of the history, and a cursor for each partition that it has begun.
    """
    unread = (
        min(bookmark.places.values(), default=end)
        if bookmark.history == history
        else bookmark.places.get(partition, 0) // CURSORS_PER_ROW
        for bookmark in bookmarks
    )
    return min([end, *unread])
