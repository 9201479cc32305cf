"""Cutting a message that is too large for its topic into pieces, and joining them again.

Pieces have the message's key, and a header that gives their set, place and count. A message takes
effect at its last piece, so to every reader it is still one record, at that piece's offset:

- If its writer dies half way, there is no last piece, and the others are passed over.
- Another writer's records may fall between the pieces.
- A reader that starts between them goes back for the earlier ones, so no checkpoint holds any.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

from aiokafka import ConsumerRecord

#: `set:index:count`, with the index from 0.
CHUNK_HEADER = "daimon-piece"
#: More than Kafka adds to a message that is alone in its batch, with the header above.
_FRAMING_BYTES = 512

Headers = Sequence[tuple[str, bytes]]
NO_HEADERS: Headers = []
#: A key, a value and headers.
Message = tuple[bytes | None, bytes, Headers]


class ChunkHeader(NamedTuple):
    message_id: bytes
    number: int
    total: int

    @property
    def is_last(self) -> bool:
        return self.number == self.total - 1


def size_of(message: Message) -> int:
    key, value, headers = message
    size = len(value) + len(key or b"")
    for name, header in headers:
        size += len(name) + len(header)
    return size


def max_value_bytes(message: Message, limit: int) -> int:
    return limit - _FRAMING_BYTES - size_of(message) + len(message[1])


def split(message: Message, limit: int) -> Iterator[Message]:
    """The message itself if it fits a topic whose `max.message.bytes` is `limit`."""
    key, value, headers = message
    room = max_value_bytes(message, limit)
    if len(value) <= room:
        yield message
        return
    message_id = uuid4().hex
    starts = range(0, len(value), room)
    for number, start in enumerate(starts):
        header = (CHUNK_HEADER, f"{message_id}:{number}:{len(starts)}".encode())
        yield key, value[start : start + room], [*headers, header]


def chunk_header(record: ConsumerRecord) -> ChunkHeader | None:
    for name, value in record.headers:
        if name == CHUNK_HEADER:
            message_id, number, total = value.split(b":")
            return ChunkHeader(message_id, int(number), int(total))
    return None


class ChunkAssembler:
    """Is given one partition's records in order."""

    def __init__(self) -> None:
        self._values: dict[bytes, dict[int, bytes]] = {}

    def add(self, record: ConsumerRecord) -> ConsumerRecord | None:
        """The whole record that this one is or completes. None if pieces are lacking."""
        piece = chunk_header(record)
        if piece is None:
            return record
        values = self._values.setdefault(piece.message_id, {})
        values[piece.number] = record.value
        if not piece.is_last:
            return None
        del self._values[piece.message_id]
        if len(values) < piece.total:
            return None
        headers = [header for header in record.headers if header[0] != CHUNK_HEADER]
        return replace(record, value=b"".join(values.values()), headers=headers)
