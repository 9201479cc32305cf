"""What a restore reads of the ledger."""

from contextlib import aclosing
from uuid import uuid4

from daimon.schemas.config import Config
from daimon.state.redis.connections import connect_redis
from daimon.streams.journal.quarantine import key_for
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.worker.quarantines import Quarantines


class CountingCluster(Cluster):
    records_read = 0

    async def read(self, *args):
        async with aclosing(super().read(*args)) as records:
            async for record in records:
                self.records_read += 1
                yield record


async def test_a_restart_reads_only_the_notes_that_are_new(own_stack):
    config = Config(kafka=own_stack.up().kafka, prefix=f"t{uuid4().hex[:8]}")

    async def restart(then_note=()):
        cluster = CountingCluster(config)
        await cluster.start(check=True)
        try:
            found = await Quarantines(cluster, redis).of("mood", 1)
            await cluster.append_to_ledger(then_note)
        finally:
            await cluster.stop()
        return found, cluster.records_read

    async with connect_redis(own_stack.redis) as redis:
        rows = [(f"file:{number}", b"hashes") for number in range(1_000)]
        await restart([(key_for("mood"), b"a@1"), *rows, (key_for("mood", 0), b"a@2")])
        # Each start also reads the first note, which holds the fleet's partition count.
        assert await restart([(key_for("mood", 1), b"a@3")]) == ({"a@1"}, 1 + 1_002)
        assert await restart() == ({"a@1", "a@3"}, 1 + 1)
        assert await restart() == ({"a@1", "a@3"}, 1)

        await redis.flushall()
        assert await restart() == ({"a@1", "a@3"}, 1 + 1_004)
