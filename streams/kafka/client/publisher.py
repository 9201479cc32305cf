"""Sending events to the input topics, numbered so that intake can keep their order."""

from collections.abc import Iterator, Sequence
from uuid import uuid4

import msgspec

from daimon.processors.intake.admit import RECORD_OVERHEAD_BYTES, partition_of
from daimon.schemas import limits
from daimon.schemas.events import FAMILIES
from daimon.streams.kafka.cluster import Cluster, Message
from daimon.streams.kafka.topics import ORDER_HEADER, SOURCE_HEADER

#: Sent and acknowledged before the next, and well within what intake can put back in order.
_ROUND_BYTES = 256 * 1024


class _Address(msgspec.Struct):
    type: str = ""
    golem: str | None = None
    clade: str | None = None


_decode = msgspec.json.Decoder(_Address).decode


def _address(payload: bytes) -> tuple[str, str]:
    """The family of topic and the key. A bad record goes somewhere, to be refused by intake."""
    try:
        address = _decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return "strategy", ""
    family = address.type.partition(".")[0]
    home = address.golem.partition("/")[0] if address.golem else address.clade or ""
    return family if family in FAMILIES else "strategy", home[: limits.NAME_LENGTH]


class Publisher:
    """After an error, make a new one: intake would wait for the numbers that this one lost."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._name = uuid4().hex[:12]
        #: By input partition, since each has an intake of its own.
        self._sent: dict[int, int] = {}

    async def publish(self, records: Sequence[tuple[bytes, str]]) -> None:
        """Returns once Kafka has every record. Each has a label for its dead letter."""
        for routed in self._rounds(records):
            await self._cluster.send_all(routed)

    def _rounds(
        self, records: Sequence[tuple[bytes, str]]
    ) -> Iterator[dict[tuple[str, int], list[Message]]]:
        cluster = self._cluster
        # The same count for every topic keeps a clade's events with one intake.
        intakes = min(cluster.counts[topic] for topic in cluster.topics.inputs("intake"))
        routed: dict[tuple[str, int], list[Message]] = {}
        size = 0
        for payload, label in records:
            family, home = _address(payload)
            partition = partition_of(home, intakes)
            number = self._sent.get(partition, 0)
            self._sent[partition] = number + 1
            headers = [(ORDER_HEADER, f"{self._name}:{number}".encode())]
            if label:
                headers.append((SOURCE_HEADER, label.encode()))
            message = (home.encode() or None, payload[: limits.KEPT_BYTES], headers)
            routed.setdefault((cluster.topics.name(family), partition), []).append(message)
            size += len(payload) + RECORD_OVERHEAD_BYTES
            if size >= _ROUND_BYTES:
                yield routed
                routed = {}
                size = 0
        if routed:
            yield routed
