"""Long-polls for records from exactly the offsets that the caller asks for.

A fetcher keeps no position, and has at most one request in flight to each broker. A request can
outlive the `poll` that began it; its response is dropped if the caller's offset has changed since.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.errors import KafkaError, for_code
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from daimon.streams.kafka.brokers import NO_LEADER, Brokers, Offsets, by_topic

_PARTITION_BYTES = 1024 * 1024
_RESPONSE_BYTES = 32 * 1024 * 1024


class FetchResult(NamedTuple):
    """The result of one fetch from one partition."""

    records: list[ConsumerRecord]
    #: Where this fetch started and the next should start, which can be past the last record.
    offset: int
    next_offset: int
    #: The last stable offset, which stops at the first open transaction.
    stable_end: int
    #: The high watermark.
    end: int
    #: About when the broker read those offsets, by `time.monotonic`.
    seen_s: float


PollResults = dict[TopicPartition, FetchResult | KafkaError]


class Fetcher:
    """`wait_s` is how long a broker holds a request while it has no records."""

    def __init__(self, brokers: Brokers, name: str, wait_s: float) -> None:
        self._brokers = brokers
        self._connection = f"{name} fetch"
        self._wait_s = wait_s
        #: By broker: the requested offsets, and the pending response.
        self._requests: dict[int, tuple[Offsets, asyncio.Task[PollResults]]] = {}
        self._woken = asyncio.Event()

    async def poll(self, offsets: Mapping[TopicPartition, int], timeout_s: float) -> PollResults:
        """Return at the first response, at `wake`, or after `timeout_s`.

        Partitions with no response yet are left out. Retriable errors are retried by later polls,
        so only the others are reported.
        """
        # A caller that cannot wait may want other partitions next, so the broker must not wait.
        wait_ms = round(self._wait_s * 1_000) if timeout_s > 0 else 0
        for broker, broker_offsets in (await self._brokers.by_leader(offsets)).items():
            if broker not in self._requests:
                request = asyncio.create_task(self._fetch(broker, broker_offsets, wait_ms))
                self._requests[broker] = (broker_offsets, request)
        timer = asyncio.get_running_loop().call_later(timeout_s, self.wake)
        await self._woken.wait()
        timer.cancel()
        self._woken.clear()
        polled: PollResults = {}
        for broker, (asked, request) in list(self._requests.items()):
            if request.done():
                del self._requests[broker]
                results = request.result().items()
                polled |= {p: result for p, result in results if offsets.get(p) == asked[p]}
        return polled

    def wake(self) -> None:
        """Make the current or next poll return at once."""
        self._woken.set()

    def close(self) -> None:
        for _, request in self._requests.values():
            request.cancel()

    async def _fetch(self, broker: int, offsets: Offsets, wait_ms: int) -> PollResults:
        results: PollResults
        try:
            if broker == NO_LEADER:
                results = {tp: self._brokers.leaderless_error(tp) for tp in offsets}
            else:
                results = await self._request(broker, offsets, wait_ms)
            retry = {tp for tp, r in results.items() if isinstance(r, KafkaError) and r.retriable}
            if retry:
                await self._brokers.back_off()
            return {tp: result for tp, result in results.items() if tp not in retry}
        finally:
            self.wake()

    async def _request(self, broker: int, offsets: Offsets, wait_ms: int) -> PollResults:
        topics = by_topic((p, (offset, _PARTITION_BYTES)) for p, offset in offsets.items())
        request = FetchRequest(wait_ms, 1, _RESPONSE_BYTES, READ_COMMITTED, topics)
        expires_s = time.monotonic() + wait_ms / 1_000
        try:
            response = await self._brokers.send(broker, request, self._connection)
        except KafkaError as error:
            return dict.fromkeys(offsets, error)
        seen_s = min(time.monotonic(), expires_s)
        results: PollResults = {}
        for topic, partitions in response.topics:
            for number, code, end, stable_end, *rest, data in partitions:
                tp = TopicPartition(topic, number)
                if code:
                    results[tp] = for_code(code)(topic)
                    continue
                # Version 11 puts a preferred replica after the aborted transactions.
                aborted = rest[-2 if response.API_VERSION >= 11 else -1]
                records = []
                offset = next_offset = offsets[tp]
                if data:
                    batches = PartitionRecords(
                        tp,
                        MemoryRecords(data),
                        aborted,
                        fetch_offset=offset,
                        key_deserializer=None,
                        value_deserializer=None,
                        check_crcs=True,
                        isolation_level=READ_COMMITTED,
                    )
                    records, next_offset = list(batches), batches.next_fetch_offset
                results[tp] = FetchResult(records, offset, next_offset, stable_end, end, seen_s)
        return results
