"""Bare aiokafka: each topic's records go on to the next. The last prints when a keyed one came."""

import asyncio
import sys
import time
from itertools import zip_longest

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition


async def hop(kafka: str, producer: AIOKafkaProducer, source: str, target: str | None) -> None:
    partition = TopicPartition(source, 0)
    async with AIOKafkaConsumer(bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer:
        consumer.assign([partition])
        while True:
            records = (await consumer.getmany(timeout_ms=1_000, max_records=500)).get(partition, [])
            if target is None:
                now_s = time.monotonic()
                for record in records:
                    if record.key:
                        print(record.key.decode(), now_s, flush=True)
            elif records:
                batch = producer.create_batch()
                for record in records:
                    batch.append(key=record.key, value=record.value, timestamp=None)
                await producer.send_batch(batch, target, partition=0)


async def main(kafka: str, *topics: str) -> None:
    async with AIOKafkaProducer(
        bootstrap_servers=kafka, enable_idempotence=True, max_batch_size=512 * 1024
    ) as producer:
        await asyncio.gather(
            *(hop(kafka, producer, *ends) for ends in zip_longest(topics, topics[1:]))
        )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
