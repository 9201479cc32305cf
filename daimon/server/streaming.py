"""Output events as server-sent events.

They are read from the log, not from a queue, so a slow reader costs no memory, and one that
comes back, even to another server, goes on exactly where it stopped. It names that place by a
message's id, or has the server keep it under the name of a group.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import Meta

from daimon.client.subscription import kinds_of
from daimon.client.verb import Arguments
from daimon.processors.mood.outputs import output_events
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import CladeName, GolemName
from daimon.schemas.limits import GROUP_PATTERN
from daimon.schemas.log import Row
from daimon.schemas.outputs import AnyOutput
from daimon.server.groups import open_group
from daimon.server.routing import Answer, HttpCall, Refusal, Routes
from daimon.state.bookmarks import Bookmark
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.subscribers import CURSORS_PER_ROW
from daimon.state.warehouse.tail import next_page

routes = Routes()

_ID = re.compile(r"([0-9a-f]{8}|):((?:p\d{1,4}=\d{1,18},?)*)", re.ASCII)

Group = Annotated[str, Meta(pattern=GROUP_PATTERN, description="The server keeps its place")]


class AckParams(Arguments, frozen=True, kw_only=True):
    group: Group
    id: Annotated[str, Meta(description="Of the last message that was handled")]


class StreamParams(Arguments, frozen=True, kw_only=True):
    golem: GolemName | None = None
    clade: CladeName | None = None
    types: Annotated[str, Meta(description="Separated by commas")] = "MoodUpdate,EmotionalShift"
    from_start: bool = False
    follow: Annotated[bool, Meta(description="If false, it ends once it has caught up")] = True
    last_event_id: Annotated[str, Meta(description="As the header Last-Event-ID")] | None = None
    group: Group | None = None


class Stream:
    """One reader's filter, and its place in each partition of the log."""

    def __init__(self, call: HttpCall, params: StreamParams) -> None:
        self.follow = params.follow
        #: Whether its last read reached the end of the log.
        self.is_caught_up = False
        self._kinds = kinds_of(params.types.split(","))
        self._golem = params.golem
        self._clades = call.clades(params.clade)
        self._history = ""
        self._places: dict[str, int] = {}
        root = call.services.log_reader.root()
        self._group = None
        if params.group:
            self._group = open_group(call.services.backend, root.parent, call.key, params.group)
        saved = None
        if params.last_event_id:
            saved = _bookmark_of(params.last_event_id)
        elif self._group:
            saved = self._group.read()
        if saved:
            self._history = saved.history
            self._places = saved.places
        manifests = Manifest.read_all(root)
        self._check_history(manifests.values())
        if not saved and not params.from_start:
            self._places = {
                name: m.position.read * CURSORS_PER_ROW for name, m in manifests.items()
            }
        self.save()

    def save(self) -> None:
        """Move its group, if it has one, to where it is now."""
        if self._group:
            self._group.write(Bookmark(self._history, self._places))

    def bookmark(self) -> bytes:
        """A message with no event, so that a reader has a place before it has heard anything."""
        places = ",".join(f"{name}={place}" for name, place in self._places.items())
        return f"id: {self._history}:{places}\n\n".encode()

    @staticmethod
    def read_all(root: Path, streams: "Sequence[Stream]") -> "dict[Stream, bytes]":
        """Each stream's messages in the next page of every partition, which may be none.

        A partition is queried once for all the streams, from the earliest of their places.
        """
        manifests = Manifest.read_all(root)
        for stream in streams:
            stream._check_history(manifests.values())
            stream.is_caught_up = True
        messages: dict[Stream, list[bytes]] = {stream: [] for stream in streams}
        for name, manifest in manifests.items():
            last = manifest.position.read * CURSORS_PER_ROW
            if behind := [stream for stream in streams if stream._places.get(name, 0) < last]:
                for stream, message in Stream._read_page(root, name, manifest, behind):
                    messages[stream].append(message)
        return {stream: b"".join(found) for stream, found in messages.items()}

    @staticmethod
    def _read_page(
        root: Path, name: str, manifest: Manifest, streams: "Sequence[Stream]"
    ) -> "Iterator[tuple[Stream, bytes]]":
        by_golem: dict[str, list[Stream]] = {}
        by_clade: dict[str, list[Stream]] = {}
        unfiltered = []
        for stream in streams:
            if stream._golem:
                by_golem.setdefault(stream._golem, []).append(stream)
            elif stream._clades is None:
                unfiltered.append(stream)
            else:
                for clade in set(stream._clades):
                    by_clade.setdefault(clade, []).append(stream)
        start = min(stream._places.get(name, 0) for stream in streams) // CURSORS_PER_ROW
        only = None if unfiltered else (list(by_golem), list(by_clade))
        rows, end = next_page(root, manifest, start, only)
        for seq, row in rows:
            outputs = list(enumerate(output_events(row), seq * CURSORS_PER_ROW + 1))
            named = (*by_golem.get(row.golem, ()), *by_clade.get(row.clade or "", ()))
            for stream in (*named, *unfiltered):
                for place, output in outputs:
                    if stream._wants(row, output) and place > stream._places.get(name, 0):
                        stream._places[name] = place
                        yield stream, _event(output) + stream.bookmark()
        for stream in streams:
            stream._places[name] = max(stream._places.get(name, 0), end * CURSORS_PER_ROW)
            stream.is_caught_up &= end == manifest.position.read

    def _wants(self, row: Row, output: AnyOutput) -> bool:
        return type(output) in self._kinds and (self._clades is None or row.clade in self._clades)

    def _check_history(self, manifests: Iterable[Manifest]) -> None:
        for manifest in manifests:
            history = f"{crc32(manifest.position.history.encode()):08x}"
            if self._history not in ("", history):
                advice = "connect without Last-Event-ID, or as a new group"
                raise Refusal(410, f"that place is in another history; {advice}")
            self._history = history


def _event(output: AnyOutput) -> bytes:
    return b"event: %b\ndata: %b\n" % (type(output).__name__.encode(), msgspec.json.encode(output))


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
