"""An idempotent producer that sends one request to each broker for all of its partitions.

Each batch carries the producer's id and a sequence number, so the broker drops the repeat if a
batch is sent again after a lost response. After a batch has failed for good, nobody knows whether
its numbers were used, so the producer takes a new id.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, for_code
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from daimon.streams.kafka.brokers import NO_LEADER, Brokers, by_topic
from daimon.streams.kafka.chunking import Message, size_of, split
from daimon.streams.kafka.topics import MIN_MESSAGE_BYTES

MessagesByPartition = Mapping[TopicPartition, Iterable[Message]]
#: The offset of each acknowledged message or chunk.
WrittenOffsets = dict[TopicPartition, list[int]]

_BATCH_BYTES = 512 * 1024
#: An upper bound on a message's size in a batch, apart from its key, value and headers.
_MESSAGE_OVERHEAD_BYTES = 64
#: An upper bound on a batch's header, topic and partition in a request.
_BATCH_OVERHEAD_BYTES = 400
#: Starting a codec on a smaller batch, here and in the broker, costs milliseconds for few bytes.
_COMPRESS_FROM_BYTES = 4 * 1024
_ALL_REPLICAS = -1
_REPLICATION_TIMEOUT_MS = 30_000
_INT32_RANGE = 2**31


class _RecordBatch(NamedTuple):
    messages: list[Message]
    size: int


class DeliveryReport(NamedTuple):
    offsets: WrittenOffsets
    errors: dict[TopicPartition, KafkaError]


class Producer:
    """Sends are serialized, so a path that must not wait for another needs its own producer.

    `limits` has `max.message.bytes` by topic, where it is known, and `codecs` has the topics to
    compress. A retriable error is retried for `retry_timeout_s`.
    """

    def __init__(
        self,
        brokers: Brokers,
        name: str,
        limits: dict[str, int],
        codecs: Mapping[str, int],
        retry_timeout_s: float,
    ) -> None:
        self._brokers = brokers
        self._connection = f"{name} produce"
        self._limits = limits
        self._codecs = codecs
        self._retry_timeout_s = retry_timeout_s
        self._lock = asyncio.Lock()
        #: The producer id and epoch that a broker assigned.
        self._producer_id: tuple[int, int] | None = None
        self._sequences: dict[TopicPartition, int] = {}

    async def send(self, routed: MessagesByPartition, *, whole: bool = False) -> WrittenOffsets:
        """Call `deliver`, and return only the offsets. Raises the first partition's error."""
        offsets, errors = await self.deliver(routed, whole=whole)
        for error in errors.values():
            raise error
        return offsets

    async def deliver(self, routed: MessagesByPartition, *, whole: bool = False) -> DeliveryReport:
        """Write each partition's messages in order with `acks=all`, and wait for the results.

        An oversized message is split into chunks unless `whole` is set. A partition that fails gets
        no later messages, while the other partitions continue. Nothing is in flight on return.
        """
        queues = {}
        for partition, messages in routed.items():
            limit = None if whole else self._limits.get(partition.topic, MIN_MESSAGE_BYTES)
            if queue := deque(_in_batches(messages, limit)):
                queues[partition] = queue
        delivery = DeliveryReport({partition: [] for partition in queues}, {})
        if not queues:
            return delivery
        async with self._lock:
            # Keep the id only on success, since a cancelled call also leaves a batch in doubt.
            id_and_epoch, self._producer_id = self._producer_id, None
            id_and_epoch = id_and_epoch or await self._init_producer_id()
            await self._send_batches(id_and_epoch, queues, delivery)
            self._producer_id = None if delivery.errors else id_and_epoch
        return delivery

    async def _send_batches(
        self,
        id_and_epoch: tuple[int, int],
        queues: dict[TopicPartition, deque[_RecordBatch]],
        delivery: DeliveryReport,
    ) -> None:
        deadline_s = time.monotonic() + self._retry_timeout_s
        while queues:
            heads = await self._brokers.by_leader({p: queue[0] for p, queue in queues.items()})
            requests = [self._produce(id_and_epoch, broker, heads[broker]) for broker in heads]
            responses = await asyncio.gather(*requests) if requests[1:] else [await requests[0]]
            must_retry = False
            for partition, result in (pair for results in responses for pair in results.items()):
                if isinstance(result, int):
                    count = len(queues[partition].popleft().messages)
                    delivery.offsets[partition] += range(result, result + count)
                    self._sequences[partition] = self._sequences.get(partition, 0) + count
                elif result.retriable and time.monotonic() < deadline_s:
                    must_retry = True
                else:
                    delivery.errors[partition] = result
                    queues[partition].clear()
                    if isinstance(result, MessageSizeTooLargeError):
                        # The topic's limit was lowered, so the next send assumes the minimum.
                        self._limits.pop(partition.topic, None)
            queues = {partition: queue for partition, queue in queues.items() if queue}
            if must_retry:
                await self._brokers.back_off()
            else:
                deadline_s = time.monotonic() + self._retry_timeout_s

    async def _produce(
        self,
        id_and_epoch: tuple[int, int],
        broker: int,
        batches: dict[TopicPartition, _RecordBatch],
    ) -> dict[TopicPartition, int | KafkaError]:
        """Send the batches that fit in one request, and return each one's base offset or error."""
        if broker == NO_LEADER:
            return {partition: self._brokers.leaderless_error(partition) for partition in batches}
        # Some hosted services hold a whole request to the limit of one message.
        free_bytes = MIN_MESSAGE_BYTES
        encoded: dict[TopicPartition, tuple[bytes]] = {}
        for partition, batch in batches.items():
            if batch.size <= free_bytes or not encoded:
                free_bytes -= batch.size
                encoded[partition] = (self._encode(id_and_epoch, partition, batch),)
        topics = by_topic(encoded.items())
        request = ProduceRequest(None, _ALL_REPLICAS, _REPLICATION_TIMEOUT_MS, topics)
        try:
            response = await self._brokers.send(broker, request, self._connection)
        except KafkaError as error:
            return dict.fromkeys(encoded, error)
        return {
            TopicPartition(topic, number): for_code(code)(topic) if code else offset
            for topic, partitions in response.topics
            for number, code, offset, *_ in partitions
        }

    def _encode(
        self, id_and_epoch: tuple[int, int], tp: TopicPartition, batch: _RecordBatch
    ) -> bytes:
        is_large = batch.size >= _COMPRESS_FROM_BYTES
        builder = DefaultRecordBatchBuilder(
            magic=2,
            compression_type=self._codecs.get(tp.topic, 0) if is_large else 0,
            is_transactional=0,
            producer_id=id_and_epoch[0],
            producer_epoch=id_and_epoch[1],
            base_sequence=self._sequences.get(tp, 0) % _INT32_RANGE,
            batch_size=_INT32_RANGE - 1,
        )
        for number, (key, value, headers) in enumerate(batch.messages):
            builder.append(number, None, key, value, headers)
        return bytes(builder.build())

    async def _init_producer_id(self) -> tuple[int, int]:
        self._sequences.clear()
        deadline_s = time.monotonic() + self._retry_timeout_s
        request = InitProducerIdRequest(None, _REPLICATION_TIMEOUT_MS)
        while True:
            try:
                response = await self._brokers.send(None, request, self._connection)
                if response.error_code:
                    raise for_code(response.error_code)()
            except KafkaError as error:
                if not error.retriable or time.monotonic() > deadline_s:
                    raise
                await self._brokers.back_off()
            else:
                return response.producer_id, response.producer_epoch


def _in_batches(messages: Iterable[Message], limit: int | None) -> Iterator[_RecordBatch]:
    """Pack messages into record batches, after splitting any message that exceeds `limit`."""
    batch: list[Message] = []
    total = _BATCH_OVERHEAD_BYTES
    for message in messages:
        is_small = len(message[1]) < _BATCH_BYTES
        for chunk in (message,) if is_small or limit is None else split(message, limit):
            size = size_of(chunk) + _MESSAGE_OVERHEAD_BYTES
            if batch and total + size > _BATCH_BYTES:
                yield _RecordBatch(batch, total)
                batch = []
                total = _BATCH_OVERHEAD_BYTES
            batch.append(chunk)
            total += size
    if batch:
        yield _RecordBatch(batch, total)
