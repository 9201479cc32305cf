"""An idempotent producer that goes on working after Kafka has refused a batch.

aiokafka numbers each partition's batches and does not take back the numbers of one that failed,
so the broker refuses every later batch as out of order. Taking them back would not be safe: a
batch that failed may have been written by an earlier try, and the next one would then be dropped
as its repeat. So after any failure, new batches go to a new producer, which has new numbers.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from daimon.schemas.errors import Unavailable
from daimon.state.together import Together
from daimon.streams.kafka.pieces import Message, size_of
from daimon.streams.kafka.topics import PREFERRED_MESSAGE_BYTES

_BATCH_BYTES = 512 * 1024
#: More than a batch spends on a message besides its key, value and headers.
_MESSAGE_BYTES = 64
#: More than a request spends on naming a batch's topic and partition.
_ADDRESS_BYTES = 300
#: For aiokafka's builder, which would leave out what does not fit.
_UNLIMITED_BYTES = 2**31 - 1
_STOP_S = 5.0


def in_batches(messages: Iterable[Message]) -> Iterator[tuple[list[Message], int]]:
    """Each has one message, or as many as fit; and comes with its size."""
    batch: list[Message] = []
    batch_bytes = 0
    for message in messages:
        size = size_of(message) + _MESSAGE_BYTES
        if batch and batch_bytes + size > _BATCH_BYTES:
            yield batch, batch_bytes
            batch = []
            batch_bytes = 0
        batch.append(message)
        batch_bytes += size
    if batch:
        yield batch, batch_bytes


class Producer:
    """Connects at its first batch, since a client that only reads may not start a producer."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._current: AIOKafkaProducer | None = None
        self._turn = asyncio.Lock()
        #: Every producer that is still open, and how many batches it has in flight.
        self._in_flight = Counter[AIOKafkaProducer]()
        #: The batches in flight, and their sizes.
        self._deliveries: dict[asyncio.Task[int], int] = {}
        #: aiokafka sends one batch at a time to a partition, so batches for the same one merge.
        self._shared: dict[tuple[str, int], Together[list[Message], range]] = {}
        #: The most that is in flight at once. aiokafka puts all that waits for one broker in one
        #: request, and some services hold a request to the same limit as a message.
        self.request_bytes = PREFERRED_MESSAGE_BYTES

    async def send(self, batch: list[Message], size: int, topic: str, partition: int) -> range:
        """The messages' offsets, once every replica that is in sync has them.

        Empty if the broker does not say, which it may not after a second try.
        """
        if (topic, partition) not in self._shared:
            merged = partial(self._send_merged, topic, partition)
            self._shared[topic, partition] = Together(merged, _BATCH_BYTES)
        return await self._shared[topic, partition].ask(batch, size)

    async def _send_merged(
        self, topic: str, partition: int, batches: list[list[Message]]
    ) -> list[range]:
        merged = BatchBuilder(_UNLIMITED_BYTES, compression_type=0)
        for batch in batches:
            for key, value, headers in batch:
                merged.append(key=key, value=value, timestamp=None, headers=headers)
        size = merged.size() + _ADDRESS_BYTES
        async with self._turn:
            while self._deliveries and sum(self._deliveries.values()) + size > self.request_bytes:
                await asyncio.wait(self._deliveries, return_when=asyncio.FIRST_COMPLETED)
            producer = self._current or await self._start()
            self._in_flight[producer] += 1
            # A task of its own, so that a failure is noticed even if the callers stop waiting.
            delivery = asyncio.create_task(self._deliver(producer, merged, topic, partition))
            self._deliveries[delivery] = size
            delivery.add_done_callback(self._deliveries.pop)
        first = await asyncio.shield(delivery)
        if first < 0:
            return [range(0)] * len(batches)
        return [range(*ends) for ends in pairwise(accumulate(map(len, batches), initial=first))]

    async def stop(self) -> None:
        self._current = None
        await asyncio.gather(*map(_stop, self._in_flight))
        for delivery in self._deliveries:
            delivery.cancel()

    async def _start(self) -> AIOKafkaProducer:
        producer = AIOKafkaProducer(enable_idempotence=True, **self._options)
        try:
            await producer.start()
        except BaseException:
            await _stop(producer)
            raise
        self._current = producer
        return producer

    async def _deliver(
        self, producer: AIOKafkaProducer, batch: BatchBuilder, topic: str, partition: int
    ) -> int:
        try:
            if partition not in await producer.partitions_for(topic):
                raise Unavailable(f"partition {partition} of {topic} is not known yet")
            acknowledged = await producer.send_batch(batch, topic, partition=partition)
            return int((await acknowledged).offset)
        except Exception:
            if producer is self._current:
                self._current = None
            raise
        finally:
            self._in_flight[producer] -= 1
            # Not sooner: batches for other partitions may still be on their way.
            if producer is not self._current and not self._in_flight[producer]:
                del self._in_flight[producer]
                await _stop(producer)


async def _stop(producer: AIOKafkaProducer) -> None:
    # An idempotent producer would wait for ever to flush to a broker that is gone.
    try:
        await asyncio.wait_for(producer.stop(), _STOP_S)
    except TimeoutError:
        await producer.client.close()
