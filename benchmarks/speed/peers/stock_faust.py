"""A stock Faust agent, with a Table and its changelog; on uvloop, with raw codecs and a linger.

Faust acknowledges each record and commits on a timer, so state has to be written per record.
"""

import asyncio
import sys

import faust
import uvloop

from benchmarks.speed.peers.step import INPUT, OUTPUTS, Step


async def main(kafka: str, prefix: str) -> None:
    app = faust.App(
        prefix,
        broker=f"kafka://{kafka}",
        store="memory://",
        key_serializer="raw",
        value_serializer="raw",
        topic_partitions=1,
        topic_disable_leader=True,
        web_enabled=False,
        producer_linger=0.02,
        producer_max_batch_size=512 * 1024,
        broker_commit_interval=1.0,
        stream_recovery_delay=0.0,
    )
    step = Step()
    table = app.Table("state", key_type=bytes, value_type=bytes)
    topics = {name: app.topic(f"{prefix}.{name}") for name in OUTPUTS}

    @app.agent(app.topic(f"{prefix}.{INPUT}"))
    async def feel(stream):
        async for event in stream.events():
            arrived_ms = int(event.message.timestamp * 1_000)
            for topic, key, value in step.outputs(event.value, arrived_ms):
                await topics[topic].send(key=key, value=value)
            for name, value in step.changes():
                if value is None:
                    table.pop(name.encode(), None)
                else:
                    table[name.encode()] = value

    await app.start()
    while not app.crashed:  # noqa: ASYNC110
        await asyncio.sleep(1)
    raise SystemExit(f"Faust stopped: {app.crash_reason!r}")


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], sys.argv[2]))
