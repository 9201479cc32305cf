"""Connections to the brokers, and the leader of each partition.

`Producer` and `Fetcher` send their own requests through this module, because aiokafka's producer
and consumer pass each request through several tasks, which adds a third to the latency of advice.
"""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.errors import KafkaError, LeaderNotAvailableError, TopicAuthorizationFailedError

T = TypeVar("T")
Offsets = dict[TopicPartition, int]

#: Kafka's id for the leader of a partition that has none.
NO_LEADER = -1
_BACKOFF_S = 0.1


class Brokers:
    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client
        self._topics: set[str] = set()

    async def by_leader(
        self, parts: Mapping[TopicPartition, T]
    ) -> dict[int, dict[TopicPartition, T]]:
        """Group `parts` by leader, or under `NO_LEADER`. Only a new topic waits for metadata."""
        if new := {partition.topic for partition in parts} - self._topics:
            self._topics |= new
            await self._client.set_topics(self._topics)
        grouped: dict[int, dict[TopicPartition, T]] = {}
        for partition, part in parts.items():
            leader = self._client.cluster.leader_for_partition(partition)
            grouped.setdefault(NO_LEADER if leader is None else leader, {})[partition] = part
        return grouped

    def leaderless_error(self, partition: TopicPartition) -> KafkaError:
        if partition.topic in self._client.cluster.unauthorized_topics:
            return TopicAuthorizationFailedError(partition.topic)
        return LeaderNotAvailableError(f"partition {partition.partition} of {partition.topic}")

    async def send(self, broker: int | None, request: Any, connection: str) -> Any:
        """Send a request to a broker, or to any if None, on the connection of this name.

        A broker answers one request at a time on each connection, so callers that must not wait
        for each other use different names.
        """
        node = self._client.get_random_node() if broker is None else broker
        return await self._client.send(node, request, group=connection)

    async def back_off(self) -> None:
        """Wait after a retriable error, and learn of any new leaders."""
        await asyncio.sleep(_BACKOFF_S)
        await self._client.force_metadata_update()


def by_topic(
    parts: Iterable[tuple[TopicPartition, tuple[Any, ...]]],
) -> list[tuple[str, list[tuple[Any, ...]]]]:
    """Nest each partition's fields under its topic, as Kafka's requests do."""
    nested: dict[str, list[tuple[Any, ...]]] = {}
    for (topic, number), fields in parts:
        nested.setdefault(topic, []).append((number, *fields))
    return list(nested.items())
