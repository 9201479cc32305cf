"""Handing records on in memory, when one worker both writes a partition and reads it.

A record is handed on only after Kafka has acknowledged it, and with its offset. So a reader gets
just what it would have fetched, and its checkpoint means the same either way. Whatever an inbox
lacks is fetched, which is why stages can be split or joined at any restart.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from aiokafka import ConsumerRecord, TopicPartition

from daimon.streams.clock import now_ms
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.pieces import NO_HEADERS, Message

T = TypeVar("T")

#: After a record is handed on, its reader does not fetch for this long. It is the most by which
#: the reader can be late in seeing what another process has written.
_TRUSTED_S = 0.5
#: A reader that is further behind than either of these fetches. The bytes are compressed ones.
_INBOX_RECORDS = 256
_INBOX_BYTES = 1024 * 1024


class Sealed(NamedTuple):
    """A record to be written, and what it holds."""

    value: bytes
    content: object
    key: bytes | None = None


@dataclass
class _Handed(ConsumerRecord):  # type: ignore[misc]
    content: Any


def content_of(record: ConsumerRecord, envelope: wire.Envelope, reader: wire.Reader[T]) -> T:
    if type(record) is _Handed:
        content: T = record.content
        return content
    return reader.read(envelope)


class Inbox:
    """The newest unbroken run of one partition's records that this worker wrote, for one reader."""

    def __init__(self) -> None:
        self._records = deque[ConsumerRecord]()
        self._bytes = 0
        #: The offset after the last one added.
        self.end = 0
        self._trusted_until_s = 0.0

    def add(self, records: Sequence[ConsumerRecord]) -> None:
        """No records means that some were written which cannot be handed on."""
        for record in records:
            while self._records and (record.offset != self.end or self._is_full()):
                self._bytes -= len(self._records.popleft().value)
            self._records.append(record)
            self._bytes += len(record.value)
            self.end = record.offset + 1
        self._trusted_until_s = time.monotonic() + _TRUSTED_S if records else 0.0

    def _is_full(self) -> bool:
        return len(self._records) >= _INBOX_RECORDS or self._bytes > _INBOX_BYTES

    def has(self, offset: int) -> bool:
        return self.end - len(self._records) <= offset < self.end

    def spares_fetch(self, offset: int) -> bool:
        """Whether it has the record at `offset`, or can be expected to get it."""
        return self.has(offset) or (offset == self.end and time.monotonic() < self._trusted_until_s)

    def take(self, offset: int) -> list[ConsumerRecord]:
        """All from `offset` on, or none if it lacks that one."""
        if offset < self.end - len(self._records):
            return []
        taken = [record for record in self._records if record.offset >= offset]
        self._records.clear()
        self._bytes = 0
        return taken


class Reader(Protocol):
    def receive(self, partition: TopicPartition, records: Sequence[ConsumerRecord]) -> None: ...

    def wake(self, partition: int) -> asyncio.Task[None] | None:
        """Start on what it has received. Gives the work, if the writer should wait for it."""


class Handover:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._readers: dict[str, list[Reader]] = {}

    def join(self, topics: Iterable[str], reader: Reader) -> None:
        for topic in topics:
            self._readers.setdefault(topic, []).append(reader)

    async def write(self, topic: str, by_partition: Mapping[int, Sequence[Sealed]]) -> None:
        """To Kafka, and then to the inboxes of this worker's readers."""
        routed: dict[tuple[str, int], list[Message]] = {
            (topic, partition): [(each.key, each.value, NO_HEADERS) for each in sealed]
            for partition, sealed in by_partition.items()
        }
        written = await self._cluster.send_all(routed)
        for (number, sealed), offsets in zip(by_partition.items(), written, strict=True):
            partition = TopicPartition(topic, number)
            # There are more offsets if a record went in pieces.
            pairs = zip(offsets, sealed, strict=True) if len(offsets) == len(sealed) else ()
            records = [_handed(partition, offset, each) for offset, each in pairs]
            for reader in self._readers.get(topic, ()):
                reader.receive(partition, records)

    async def wake(self, topic: str, partitions: Iterable[int], patience_s: float) -> None:
        """Have the readers go on, and wait for those that advice waits for.

        A writer that ran ahead would only make more and smaller batches for the same loop.
        """
        woken = (reader.wake(p) for p in partitions for reader in self._readers.get(topic, ()))
        if steps := [step for step in woken if step]:
            await asyncio.wait(steps, timeout=patience_s)


def _handed(partition: TopicPartition, offset: int, sealed: Sealed) -> _Handed:
    return _Handed(
        topic=partition.topic,
        partition=partition.partition,
        offset=offset,
        timestamp=now_ms(),
        timestamp_type=0,
        key=sealed.key,
        value=sealed.value,
        checksum=None,
        serialized_key_size=len(sealed.key or b""),
        serialized_value_size=len(sealed.value),
        headers=NO_HEADERS,
        content=sealed.content,
    )
