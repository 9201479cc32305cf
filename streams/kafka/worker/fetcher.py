"""Records for a role's tasks, from exactly the offsets that they ask for.

It is a consumer outside the group and on the worker's own loop. The group's is on a thread of
Faust's, where each fetch would have to win the interpreter from the stages several times.
"""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from daimon.streams.kafka.internals import fetch_state
from daimon.streams.kafka.worker.task import Fetched

_POLL_RECORDS = 20_000

FetchedByPartition = dict[TopicPartition, Fetched]


async def fetch(
    consumer: AIOKafkaConsumer, next_offsets: dict[TopicPartition, int], wait_s: float
) -> FetchedByPartition:
    if not next_offsets:
        await asyncio.sleep(wait_s)
        return {}
    if new := next_offsets.keys() - consumer.assignment():
        consumer.assign([*consumer.assignment(), *new])
        consumer.pause(*consumer.assignment())
    for partition, offset in next_offsets.items():
        if fetch_state(consumer, partition).position != offset:
            consumer.seek(partition, offset)
    consumer.resume(*next_offsets)
    try:
        records = await consumer.getmany(
            *next_offsets, timeout_ms=wait_s * 1_000, max_records=_POLL_RECORDS
        )
    finally:
        # Fetching ahead would bring only the first record to arrive, and the rest a turn later.
        consumer.pause(*next_offsets)
    fetched = {}
    for partition, offset in next_offsets.items():
        position, end = fetch_state(consumer, partition)
        fetched[partition] = Fetched(records.get(partition, []), max(offset, position or 0), end)
    return fetched
