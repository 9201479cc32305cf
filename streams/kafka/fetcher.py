"""Records for a role's lanes, from exactly the offsets that they ask for.

It is a consumer outside the group and on the worker's own loop. The group's is on a thread of
Faust's, where each fetch would have to win the interpreter from the stages several times.
"""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from daimon.streams.kafka.lane import Fetched

_POLL_RECORDS = 20_000

Poll = dict[TopicPartition, Fetched]


def options_for(role: str) -> dict[str, int]:
    if role == "materializer":  # Nobody waits on it by the millisecond, so let records gather.
        return {"fetch_max_wait_ms": 100, "fetch_min_bytes": 1024 * 1024}
    # aiokafka has one fetch in flight for each broker. Intake alone often asks for only some of
    # its topics, and a long wait on those would hold up the others.
    return {"fetch_max_wait_ms": 100 if role == "intake" else 500}


async def fetch(
    consumer: AIOKafkaConsumer, wanted: dict[TopicPartition, int], wait_s: float
) -> Poll:
    if not wanted:
        await asyncio.sleep(wait_s)
        return {}
    if new := wanted.keys() - consumer.assignment():
        consumer.assign([*consumer.assignment(), *new])
        consumer.pause(*consumer.assignment())
    states = {tp: consumer._subscription.subscription.assignment.state_value(tp) for tp in wanted}
    for partition, state in states.items():
        if not state.has_valid_position or state.position != wanted[partition]:
            consumer.seek(partition, wanted[partition])
    consumer.resume(*wanted)
    try:
        records = await consumer.getmany(
            *wanted, timeout_ms=wait_s * 1_000, max_records=_POLL_RECORDS
        )
    finally:
        # Fetching ahead would bring only the first record to arrive, and the rest a turn later.
        consumer.pause(*wanted)
    return {
        partition: Fetched(
            records.get(partition, []),
            max(wanted[partition], state.position if state.has_valid_position else 0),
            state.lso or 0,
        )
        for partition, state in states.items()
    }
