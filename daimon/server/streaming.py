"""Output events as server-sent events.

They are read from the log, not from a queue, so a slow reader costs no memory, and one that
comes back, even to another server, goes on exactly where it stopped. It names that place by a
message's id, or has the server keep it under the name of a group.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import Meta

from daimon.client.subscription import kinds_of
from daimon.processors.mood.announce import announce
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import CladeName, GolemName
from daimon.schemas.limits import GROUP_PATTERN
from daimon.schemas.outputs import AnyOutput
from daimon.server.routing import Answer, HttpCall, Refusal, RouteParams, Routes
from daimon.state.bookmarks import Bookmark, BookmarkFile
from daimon.state.warehouse.follower import next_page
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.subscribers import SLOTS as _SLOTS

routes = Routes()

_ID = re.compile(r"([0-9a-f]{8}|):((?:p\d{1,4}=\d{1,18},?)*)", re.ASCII)

Group = Annotated[str, Meta(pattern=GROUP_PATTERN, description="The server keeps its place")]


class AckParams(RouteParams, frozen=True, kw_only=True):
    group: Group
    id: Annotated[str, Meta(description="Of the last message that was handled")]


class StreamParams(RouteParams, frozen=True, kw_only=True):
    golem: GolemName | None = None
    clade: CladeName | None = None
    types: Annotated[str, Meta(description="Separated by commas")] = "MoodUpdate,EmotionalShift"
    from_start: bool = False
    follow: Annotated[bool, Meta(description="If false, it ends once it has caught up")] = True
    last_event_id: Annotated[str, Meta(description="As the header Last-Event-ID")] | None = None
    group: Group | None = None


class Stream:
    def __init__(self, call: HttpCall, params: StreamParams) -> None:
        self.follow = params.follow
        self._root = call.services.views.root
        self._kinds = kinds_of(params.types.split(","))
        self._golem = params.golem
        self._clades = call.clades(params.clade)
        self._history = ""
        self._places: dict[str, int] = {}
        # Each key has groups of its own, so none can move another's.
        data = self._root().parent
        self._file = params.group and BookmarkFile(data, "http", call.key.name, params.group)
        saved = None
        if params.last_event_id:
            saved = _bookmark_of(params.last_event_id)
        elif self._file:
            saved = self._file.read()
        if saved:
            self._history = saved.history
            self._places = saved.places
        manifests = self._manifests(self._root())
        if not saved and not params.from_start:
            self._places = {name: m.position.read * _SLOTS for name, m in manifests.items()}
        self.save()

    def save(self) -> None:
        """Move its group, if it has one, to where it is now."""
        if self._file:
            self._file.write(Bookmark(self._history, self._places))

    def bookmark(self) -> bytes:
        """A message with no event, so that a reader has a place before it has heard anything."""
        places = ",".join(f"{name}={place}" for name, place in self._places.items())
        return f"id: {self._history}:{places}\n\n".encode()

    def read(self) -> bytes | None:
        """The next messages, which may be none of those asked for. None if it has caught up."""
        root = self._root()
        pages = [
            b"".join(self._page(root, name, manifest))
            for name, manifest in self._manifests(root).items()
            if self._places.get(name, 0) < manifest.position.read * _SLOTS
        ]
        return b"".join(pages) if pages else None

    def _manifests(self, root: Path) -> dict[str, Manifest]:
        manifests = Manifest.read_all(root)
        for manifest in manifests.values():
            history = f"{crc32(manifest.position.history.encode()):08x}"
            if self._history not in ("", history):
                advice = "connect without Last-Event-ID, or as a new group"
                raise Refusal(410, f"that place is in another history; {advice}")
            self._history = history
        return manifests

    def _page(self, root: Path, name: str, manifest: Manifest) -> Iterator[bytes]:
        start = self._places.get(name, 0) // _SLOTS
        rows, end = next_page(root, manifest, start, self._golem, self._clades)
        for seq, row in rows:
            for place, output in enumerate(announce(row), seq * _SLOTS + 1):
                if place > self._places.get(name, 0) and type(output) in self._kinds:
                    self._places[name] = place
                    kind = type(output).__name__.encode()
                    data = msgspec.json.encode(output)
                    yield b"event: %b\ndata: %b\n%b" % (kind, data, self.bookmark())
        self._places[name] = end * _SLOTS


def _bookmark_of(event_id: str) -> Bookmark:
    if not (match := _ID.fullmatch(event_id)):
        raise InvalidInput(f"Last-Event-ID is {event_id!r:.80}, which no stream has sent")
    return Bookmark(match[1], {name: int(n) for name, n in re.findall(r"(p\d+)=(\d+)", match[2])})


@routes.add("GET", "/v1/stream", "read", results={200: AnyOutput})
def stream(call: HttpCall, params: StreamParams) -> Stream:
    """Mood updates and emotional shifts, or other `types`, as server-sent events.

    It starts now, at the beginning with `from_start`, or after the message whose id is in the
    Last-Event-ID header. Without `golem` or `clade`, it carries all that the key covers.
    With a `group` and no such header, it goes on after what that group last acknowledged.
    """
    return Stream(call, params)


@routes.add("POST", "/v1/stream/ack", "read", results={204: None})
def acknowledge(call: HttpCall, params: AckParams) -> Answer:
    """Say that a group has handled a stream's messages up to `id`, so that it goes on there."""
    _bookmark_of(params.id)
    Stream(call, StreamParams(group=params.group, last_event_id=params.id))
    return Answer(204)
