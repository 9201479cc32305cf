"""Output events as server-sent events.

They are read from the log, not from a queue, so a slow reader costs no memory, and one that
comes back, even to another server, goes on exactly where it stopped.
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
from daimon.schemas.outputs import AnyOutput
from daimon.server.routing import HttpCall, Refusal, RouteParams, Routes
from daimon.state.warehouse.follower import next_page
from daimon.state.warehouse.manifest import Manifest

routes = Routes()

#: A place in a partition is a row's `seq` times this, plus how many of its outputs are past.
_SLOTS = 8
_ID = re.compile(r"([0-9a-f]{8}|):((?:p\d{1,4}=\d{1,18},?)*)", re.ASCII)


class StreamParams(RouteParams, frozen=True, kw_only=True):
    golem: GolemName | None = None
    clade: CladeName | None = None
    types: Annotated[str, Meta(description="Separated by commas")] = "MoodUpdate,EmotionalShift"
    from_start: bool = False
    follow: Annotated[bool, Meta(description="If false, it ends once it has caught up")] = True
    last_event_id: Annotated[str, Meta(description="As the header Last-Event-ID")] | None = None


class Stream:
    def __init__(self, call: HttpCall, params: StreamParams) -> None:
        self.follow = params.follow
        self._root = call.services.views.root
        self._kinds = kinds_of(params.types.split(","))
        self._golem = params.golem
        self._clades = call.clades(params.clade)
        self._history = ""
        self._places: dict[str, int] = {}
        if params.last_event_id:
            self._resume(params.last_event_id)
        manifests = self._manifests(self._root())
        if not params.last_event_id and not params.from_start:
            self._places = {name: m.position.read * _SLOTS for name, m in manifests.items()}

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

    def _resume(self, event_id: str) -> None:
        if not (match := _ID.fullmatch(event_id)):
            raise InvalidInput(f"Last-Event-ID is {event_id!r:.80}, which no stream has sent")
        self._history = match[1]
        self._places = {name: int(n) for name, n in re.findall(r"(p\d+)=(\d+)", match[2])}

    def _manifests(self, root: Path) -> dict[str, Manifest]:
        manifests = Manifest.read_all(root)
        for manifest in manifests.values():
            history = f"{crc32(manifest.position.history.encode()):08x}"
            if self._history not in ("", history):
                raise Refusal(410, "Last-Event-ID is from another history; connect without it")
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


@routes.add("GET", "/v1/stream", "read", results={200: AnyOutput})
def stream(call: HttpCall, params: StreamParams) -> Stream:
    """Mood updates and emotional shifts, or other `types`, as server-sent events.

    It starts now, at the beginning with `from_start`, or after the message whose id is in the
    Last-Event-ID header. Without `golem` or `clade`, it carries all that the key covers.
    """
    return Stream(call, params)
