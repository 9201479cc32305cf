"""Where a stream group's place is kept: in the data folder embedded, and in a topic on Kafka.

A fleet's server only reads the data folder, which may be mounted read-only.
"""

from pathlib import Path

from daimon.client.backend import Backend
from daimon.client.remote import RemoteBackend
from daimon.server.keys import Key
from daimon.state.bookmarks import Bookmark, BookmarkFile


class FleetGroup:
    def __init__(self, backend: RemoteBackend, name: str, file: BookmarkFile) -> None:
        self._backend = backend
        self._name = name
        self._file = file
        self._topic = backend.call(lambda fleet: fleet.bookmarks())

    def read(self) -> Bookmark | None:
        # The file has the place of a group that last moved under an earlier release.
        return self._backend.call(lambda _: self._topic.read(self._name)) or self._file.read()

    def write(self, bookmark: Bookmark) -> None:
        self._backend.call(lambda _: self._topic.write(self._name, bookmark))


def open_group(backend: Backend, data: Path, key: Key, group: str) -> BookmarkFile | FleetGroup:
    """Each key has groups of its own, so none can move another's."""
    file = BookmarkFile(data, "http", key.name, group)
    if isinstance(backend, RemoteBackend):
        return FleetGroup(backend, f"{key.name}/{group}", file)
    return file
