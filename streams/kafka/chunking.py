"""Splits a message that is too large for its topic into chunks, and reassembles them.

Each chunk has the message's key and a header with the message's id, its own index and the count. A
message takes effect at its last chunk, so every reader sees one record, at that chunk's offset:

- If the writer dies half way, there is no last chunk, and readers skip the others.
- Another writer's records may fall between the chunks.
- A reader that starts between chunks reads back for the earlier ones, so no checkpoint holds any.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

from aiokafka import ConsumerRecord

#: The header's value is `id:index:count`, with the index from 0.
CHUNK_HEADER = "daimon-piece"
#: An upper bound on what Kafka and the chunk header add to a message that is alone in its batch.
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
    """Yield chunks of at most `limit` bytes on the wire, or the message itself if it fits."""
    key, value, headers = message
    chunk_bytes = max_value_bytes(message, limit)
    if len(value) <= chunk_bytes:
        yield message
        return
    message_id = uuid4().hex
    starts = range(0, len(value), chunk_bytes)
    for number, start in enumerate(starts):
        header = (CHUNK_HEADER, f"{message_id}:{number}:{len(starts)}".encode())
        yield key, value[start : start + chunk_bytes], [*headers, header]


def chunk_header(record: ConsumerRecord) -> ChunkHeader | None:
    for name, value in record.headers:
        if name == CHUNK_HEADER:
            message_id, number, total = value.split(b":")
            return ChunkHeader(message_id, int(number), int(total))
    return None


class ChunkAssembler:
    """Reassembles messages from the records of one partition, which must be added in order."""

    def __init__(self) -> None:
        self._values: dict[bytes, dict[int, bytes]] = {}

    def add(self, record: ConsumerRecord) -> ConsumerRecord | None:
        """Return the message that `record` is or completes, or None if chunks are missing."""
        chunk = chunk_header(record)
        if chunk is None:
            return record
        values = self._values.setdefault(chunk.message_id, {})
        values[chunk.number] = record.value
        if not chunk.is_last:
            return None
        del self._values[chunk.message_id]
        if len(values) < chunk.total:
            return None
        headers = [header for header in record.headers if header[0] != CHUNK_HEADER]
        return replace(record, value=b"".join(values.values()), headers=headers)
