"""One partition of the compacted topic `texts`, as its readers see it.

A text is written under its key before the journal has its entry. An erasure overwrites the key with
an empty value, which compaction keeps in its place, and adds the key `erased:KEY`. That outlasts a
text which a restarted intake writes again, and `repeat_erasures` then overwrites the text again.

A reader keeps a copy in a scratch file. It starts near the topic's end, and reads the rest only
when it misses a key or must search.
"""

import asyncio
from collections.abc import AsyncIterator, Collection, Coroutine, Iterable
from contextlib import closing, suppress
from typing import Any, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from msgspec import msgpack

from daimon.schemas.errors import Unavailable
from daimon.schemas.texts import Text, TextKind
from daimon.state.texts import TextStore
from daimon.streams.clock import now_ms
from daimon.streams.kafka.chunking import NO_HEADERS, Message
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.fetcher import Fetcher, FetchResult

T = TypeVar("T")

_RECENT_RECORDS = 10_000
_ERASED = b"erased:"
_decode = msgpack.Decoder(Text).decode


def texts_partition(cluster: Cluster, partition: int) -> TopicPartition:
    return TopicPartition(cluster.topics.name("texts"), partition)


def as_message(text: Text) -> Message:
    return text.key.encode(), msgpack.encode(text), NO_HEADERS


def erasure_messages(keys: Iterable[str]) -> list[Message]:
    return [(prefix + key.encode(), b"", NO_HEADERS) for key in keys for prefix in (_ERASED, b"")]


class TopicTexts:
    """Implements `Texts` for a thread other than the event loop's, which does the reading."""

    def __init__(
        self, cluster: Cluster, partition: int, name: str, *, always_refresh: bool = False
    ) -> None:
        """Set `always_refresh` if the caller never calls `mark_stale`."""
        self._always_refresh = always_refresh
        self._cluster = cluster
        self._name = name
        self._loop = asyncio.get_running_loop()
        self.tp = texts_partition(cluster, partition)
        self.copy = TextStore.temporary()
        #: The offsets that the copy has. None until it has read any.
        self._read: range | None = None
        self._is_up_to_date = False
        #: By key, when it was erased.
        self._erased_ms: dict[str, int] = {}
        #: What `add` was given, for the owner to send.
        self.added: list[Text] = []
        #: Whether a client may still be waiting for the answers that are being made.
        self.is_awaited = True
        self._input_records: dict[str, bytes] = {}

    def mark_stale(self) -> None:
        """Call before each batch of the log, whose texts may have come since the last read."""
        self._is_up_to_date = False

    async def fetch(self, keys: Collection[str]) -> None:
        """Bring these texts into the copy, if they exist."""
        if not all(map(self.copy.knows, keys)):
            await self._read_new()
        if not all(map(self.copy.knows, keys)):
            await self.read_all()

    async def read_all(self) -> None:
        await self._read_new()
        assert self._read is not None
        if self._read.start:
            await self._copy(0, self._read.start)
            self._read = range(self._read.stop)

    async def repeat_erasures(self, redelivered_within_ms: int) -> list[Message]:
        """Erases again whatever an intake can have written again since its erasure."""
        self.mark_stale()
        await self.read_all()
        since_ms = now_ms() - redelivered_within_ms
        self._erased_ms = {key: at_ms for key, at_ms in self._erased_ms.items() if at_ms > since_ms}
        # Kafka closes a segment, which compaction needs, only when a record comes.
        return [(key.encode(), b"", NO_HEADERS) for key in ("sweep", *self._erased_ms)]

    def get(self, key: str) -> bytes | None:
        if not self.copy.knows(key):
            self._is_up_to_date &= not self._always_refresh
            self._run_on_loop(self.fetch([key]))
        return self.copy.get(key)

    def question(self, origin: str, key: str) -> bytes | None:
        """From the input topic that it came by, until that expires."""
        if not self.is_awaited and self.get(key):
            return None  # Its effect is enough.
        if origin not in self._input_records:
            self._input_records = self._run_on_loop(self._read_input(origin))
        return self._input_records.pop(origin, None)

    def add(self, text: Text) -> None:
        self.added.append(text)

    def of_scope(self, scope: str, user: str | None, before: str) -> list[str]:
        return self._complete_copy().of_scope(scope, user, before)

    def of_events(
        self, golem: str, kind: TextKind, event_ids: Collection[str], before: str
    ) -> list[str]:
        return self._complete_copy().of_events(golem, kind, event_ids, before)

    def of_fingerprint(
        self, golem: str, kind: TextKind, fingerprint: bytes, before: str
    ) -> list[str]:
        return self._complete_copy().of_fingerprint(golem, kind, fingerprint, before)

    def _complete_copy(self) -> TextStore:
        if not self._is_up_to_date or self._read is None or self._read.start:
            self._run_on_loop(self.read_all())
        return self.copy

    def _run_on_loop(self, reading: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(reading, self._loop).result()
        except Exception as error:  # Otherwise the stage would blame the record in hand.
            raise Unavailable(f"cannot read {self.tp.topic}: {error!r}") from error

    async def _read_new(self) -> None:
        if self._is_up_to_date:
            return
        if self.tp.topic not in self._cluster.partition_counts:  # A fleet of an earlier release.
            self._read = range(0)
        else:
            if self._read is None:
                end = (await self._cluster.end_offsets([self.tp]))[self.tp]
                self._read = range(start := max(0, end - _RECENT_RECORDS), start)
            self._read = range(self._read.start, await self._copy(self._read.stop, None))
        self._is_up_to_date = True

    async def _copy(self, start: int, end: int | None) -> int:
        """Gives the offset after the last that it read."""
        async for fetched in self._fetches(self.tp, start, end):
            start = fetched.next_offset
            for record in fetched.records:
                self._apply(record)
        return start

    def _apply(self, record: ConsumerRecord) -> None:
        if record.value:
            self.copy.add(_decode(record.value), record.offset)
        elif record.key.startswith(_ERASED):
            key = record.key.removeprefix(_ERASED).decode()
            self.copy.add(Text(key, "erasure"), record.offset)
            self.copy.erase([key])
            self._erased_ms[key] = record.timestamp

    async def _read_input(self, origin: str) -> dict[str, bytes]:
        """By origin: the record, and those that came with it."""
        source, _, offset = origin.rpartition("@")
        topic, _, partition = source.rpartition("/")
        found: dict[str, bytes] = {}
        if topic in self._cluster.partition_counts:
            tp = TopicPartition(topic, int(partition))
            with suppress(OffsetOutOfRangeError):  # It has expired.
                async for fetched in self._fetches(tp, int(offset), int(offset) + 1):
                    found |= {f"{source}@{each.offset}": each.value for each in fetched.records}
        return found

    async def _fetches(
        self, tp: TopicPartition, start: int, end: int | None
    ) -> AsyncIterator[FetchResult]:
        """Up to `end`, or up to where the first response says that the partition ends."""
        with closing(Fetcher(self._cluster.brokers, f"{self._name} texts", 0.0)) as fetcher:
            while end is None or start < end:
                async with asyncio.timeout(self._cluster.config.request_timeout):
                    while not (polled := await fetcher.poll({tp: start}, 1.0)):
                        pass
                if not isinstance(fetched := polled[tp], FetchResult):
                    raise fetched
                yield fetched
                start = fetched.next_offset
                end = fetched.stable_end if end is None else min(end, fetched.stable_end)
