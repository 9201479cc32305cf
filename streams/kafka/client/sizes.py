"""How much each kind of task of a fleet keeps, in Kafka and in Redis."""

import asyncio
from collections import Counter
from contextlib import suppress

from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Int64, Schema, String
from redis import ResponseError
from redis.asyncio import Redis

from daimon.schemas.checkpoint import Sizes
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.topology import INTAKE, TASKS

_TEXT = String("utf-8")
_REPLICAS = Array(("partition", Int32), ("size", Int64), ("lag", Int64), ("is_future", Boolean))


# aiokafka lacks DescribeLogDirs. Version 1 is taken by every Kafka from 2.0 on.
class _LogDirs(Response):  # type: ignore[misc]
    API_KEY = 35
    API_VERSION = 1
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "folders",
            Array(
                ("error_code", Int16),
                ("path", _TEXT),
                ("topics", Array(("topic", _TEXT), ("replicas", _REPLICAS))),
            ),
        ),
    )


class _AskLogDirs(RequestStruct):  # type: ignore[misc]
    API_KEY = 35
    API_VERSION = 1
    RESPONSE_TYPE = _LogDirs
    SCHEMA = Schema(("topics", Array(("topic", _TEXT), ("partitions", Array(Int32)))))


class _DescribeLogDirs(Request[_AskLogDirs]):  # type: ignore[misc]
    API_KEY = 35

    def __init__(self, counts: dict[str, int]) -> None:
        self._topics = [(topic, list(range(count))) for topic, count in counts.items()]

    def build(self, request_struct_class: type[_AskLogDirs]) -> _AskLogDirs:
        return request_struct_class(self._topics)


async def _topic_bytes(cluster: Cluster) -> Counter[str]:
    """Of one replica. Without Describe on the cluster, or on some hosted ones, there are none."""
    prefix = cluster.topics.name("")
    request = _DescribeLogDirs({t: n for t, n in cluster.counts.items() if t.startswith(prefix)})
    largest: dict[tuple[str, int], int] = {}
    client = AIOKafkaClient(**cluster.options)
    try:
        await client.bootstrap()
        for broker in client.cluster.brokers():
            with suppress(KafkaError, NotImplementedError):  # Another may have the same replicas.
                for _, _, topics in (await client.send(broker.nodeId, request)).folders:
                    for topic, replicas in topics:
                        for number, size, _, _ in replicas:
                            largest[topic, number] = max(size, largest.get((topic, number), 0))
    finally:
        await client.close()
    totals = Counter[str]()
    for (topic, _), size in largest.items():
        totals[topic.removeprefix(prefix)] += size
    return totals


async def _redis_bytes(cluster: Cluster, redis: Redis, task: str) -> int | None:
    """Redis's own estimate, from a sample of each checkpoint. Some services do not allow it."""
    keys = (Keys(cluster.config.prefix).tables(task, p) for p in range(cluster.partitions))
    with suppress(ResponseError):
        sizes = await asyncio.gather(*(redis.memory_usage(key, samples=1_000) for key in keys))
        return sum(size or 0 for size in sizes)
    return None


async def sizes_by_task(cluster: Cluster, redis: Redis) -> dict[str, Sizes]:
    in_kafka = await _topic_bytes(cluster)
    found: dict[str, Sizes] = {}
    listed: set[str] = set()
    for task in TASKS.values():
        topics = [*(task.reads if task is INTAKE else ()), *task.writes]
        topics += ["ledger"] if task is INTAKE else []
        snapshots = cluster.topics.snapshots(task.name)
        sizes = found[task.name] = {t: in_kafka.get(t) for t in topics if t not in listed}
        listed.update(topics)
        if snapshots in cluster.counts:
            sizes[f"snapshots.{task.name}"] = in_kafka.get(f"snapshots.{task.name}")
            sizes["redis"] = await _redis_bytes(cluster, redis, task.name)
    return found
