"""Sends events to the input topics.

Each family of events, such as `market`, has its own topic, and Kafka keeps no order between topics.
So each record has a header with the publisher's id and a sequence number, by which intake sorts.
"""

from collections.abc import Iterator, Sequence
from uuid import uuid4

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import MessageSizeTooLargeError

from daimon.processors.intake.admit import RECORD_OVERHEAD_BYTES
from daimon.schemas import limits
from daimon.schemas.events import FAMILIES, partition_of
from daimon.streams.kafka.chunking import Message, max_value_bytes
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.topics import MIN_MESSAGE_BYTES, ORDER_HEADER, SOURCE_HEADER

#: Kafka must acknowledge this much before more is sent, so that intake can restore the order.
_SEND_BYTES = 256 * 1024


class _RoutingFields(msgspec.Struct):
    type: str = ""
    golem: str | None = None
    clade: str | None = None


_decode = msgspec.json.Decoder(_RoutingFields).decode


def _route(payload: bytes) -> tuple[str, str]:
    """Return the topic family and partition key. Intake will refuse a malformed record."""
    try:
        fields = _decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return "strategy", ""
    family = fields.type.partition(".")[0]
    partition_key = fields.golem.partition("/")[0] if fields.golem else fields.clade or ""
    return family if family in FAMILIES else "strategy", partition_key[: limits.NAME_LENGTH]


class Publisher:
    """Discard a publisher after any error, or intake will wait for its lost sequence numbers."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer = cluster.producer("publisher")
        self._client_id = uuid4().hex[:12]
        #: The next sequence number for each input partition, since each has its own intake task.
        self._next_sequence: dict[int, int] = {}

    async def publish(self, records: Sequence[tuple[bytes, str]]) -> None:
        """Send (payload, source label) pairs, and return once Kafka has acknowledged them all."""
        routed: dict[TopicPartition, list[Message]] = {}
        size = 0
        for tp, message in self._to_messages(records):
            value_bytes = len(message[1])
            is_oversized = value_bytes > limits.RECORD_BYTES
            if is_oversized or size >= _SEND_BYTES:
                await self._producer.send(routed)
                routed = {}
                size = 0
            if is_oversized:
                await self._send_oversized(tp, message)
            else:
                routed.setdefault(tp, []).append(message)
                size += value_bytes + RECORD_OVERHEAD_BYTES
        await self._producer.send(routed)

    async def _send_oversized(self, tp: TopicPartition, message: Message) -> None:
        """Send as much of an oversized record as fits, for intake to turn into a dead letter."""
        try:
            await self._producer.send({tp: [message]}, whole=True)
        except MessageSizeTooLargeError:
            key, value, headers = message
            truncated = value[: max_value_bytes(message, MIN_MESSAGE_BYTES)]
            await self._producer.send({tp: [(key, truncated, headers)]}, whole=True)

    def _to_messages(
        self, records: Sequence[tuple[bytes, str]]
    ) -> Iterator[tuple[TopicPartition, Message]]:
        cluster = self._cluster
        # The same count for every topic keeps a clade's events with one intake.
        intakes = min(cluster.partition_counts[topic] for topic in cluster.topics.inputs("intake"))
        for payload, label in records:
            family, partition_key = _route(payload)
            intake = partition_of(partition_key, intakes)
            number = self._next_sequence.get(intake, 0)
            self._next_sequence[intake] = number + 1
            headers = [(ORDER_HEADER, f"{self._client_id}:{number}".encode())]
            if label:
                headers.append((SOURCE_HEADER, label.encode()))
            message = (partition_key.encode() or None, payload[: limits.KEPT_BYTES], headers)
            yield cluster.tp(family, intake), message
