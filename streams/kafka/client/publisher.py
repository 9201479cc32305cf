"""Sending events to the input topics, numbered so that intake can keep their order."""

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

#: Sent and acknowledged before the next, and well within what intake can put back in order.
_SEND_BYTES = 256 * 1024


class _RoutingFields(msgspec.Struct):
    type: str = ""
    golem: str | None = None
    clade: str | None = None


_decode = msgspec.json.Decoder(_RoutingFields).decode


def _route(payload: bytes) -> tuple[str, str]:
    """The family of topic and the key. A bad record goes somewhere, to be refused by intake."""
    try:
        address = _decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return "strategy", ""
    family = address.type.partition(".")[0]
    partition_key = address.golem.partition("/")[0] if address.golem else address.clade or ""
    return family if family in FAMILIES else "strategy", partition_key[: limits.NAME_LENGTH]


class Publisher:
    """After an error, make a new one: intake would wait for the numbers that this one lost."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer = cluster.producer("publisher")
        self._name = uuid4().hex[:12]
        #: By input partition, since each has an intake of its own.
        self._sent: dict[int, int] = {}

    async def publish(self, records: Sequence[tuple[bytes, str]]) -> None:
        """Returns once Kafka has every record. Each has a label for its dead letter."""
        routed: dict[TopicPartition, list[Message]] = {}
        size = 0
        for partition, message in self._numbered(records):
            value_bytes = len(message[1])
            is_oversized = value_bytes > limits.RECORD_BYTES
            if is_oversized or size >= _SEND_BYTES:
                await self._producer.send(routed)
                routed = {}
                size = 0
            if is_oversized:
                await self._send_oversized(partition, message)
            else:
                routed.setdefault(partition, []).append(message)
                size += value_bytes + RECORD_OVERHEAD_BYTES
        await self._producer.send(routed)

    async def _send_oversized(self, partition: TopicPartition, message: Message) -> None:
        """Intake joins no pieces, and will refuse this anyway. So its dead letter gets as much of
        it as the topic takes."""
        try:
            await self._producer.send({partition: [message]}, whole=True)
        except MessageSizeTooLargeError:
            key, value, headers = message
            start = value[: max_value_bytes(message, MIN_MESSAGE_BYTES)]
            await self._producer.send({partition: [(key, start, headers)]}, whole=True)

    def _numbered(
        self, records: Sequence[tuple[bytes, str]]
    ) -> Iterator[tuple[TopicPartition, Message]]:
        """Each record's topic and partition, and its message."""
        cluster = self._cluster
        # The same count for every topic keeps a clade's events with one intake.
        intakes = min(cluster.partition_counts[topic] for topic in cluster.topics.inputs("intake"))
        for payload, label in records:
            family, partition_key = _route(payload)
            partition = partition_of(partition_key, intakes)
            number = self._sent.get(partition, 0)
            self._sent[partition] = number + 1
            headers = [(ORDER_HEADER, f"{self._name}:{number}".encode())]
            if label:
                headers.append((SOURCE_HEADER, label.encode()))
            message = (partition_key.encode() or None, payload[: limits.KEPT_BYTES], headers)
            yield TopicPartition(cluster.topics.name(family), partition), message
