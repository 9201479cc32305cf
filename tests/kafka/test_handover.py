"""What one worker writes and reads itself is handed on, and must be just what Kafka has."""

import asyncio
from random import Random

import pytest
from aiokafka.errors import MessageSizeTooLargeError

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import Fenced
from daimon.state.redis.checkpoints import CheckpointStore, Committer
from daimon.state.redis.connections import connect_redis
from daimon.state.redis.keys import Keys
from daimon.state.together import Together
from daimon.streams.kafka.topics import LEAST_MESSAGE_BYTES
from daimon.streams.kafka.worker.handover import Handover, Inbox, Sealed


class Reader(Inbox):
    def receive(self, partition, records):
        self.add(records)


@pytest.fixture
def reader(cluster, partition):
    reader, handover = Reader(), Handover(cluster)
    handover.join([partition.topic], reader)

    async def write(*values):
        await handover.write(partition.topic, {0: [Sealed(value, None) for value in values]})

    reader.write = write
    return reader


def placed(records):
    return [(record.offset, record.value) for record in records]


async def test_writers_that_share_a_request_each_learn_their_own_offsets(
    cluster, partition, reader
):
    await asyncio.gather(*(reader.write(b"%d" % n, b"%d again" % n) for n in range(5)))

    in_kafka = [record async for record in cluster.read(partition)]
    assert len(in_kafka) == 10
    assert placed(reader.take(0)) == placed(in_kafka)


async def test_what_another_process_wrote_in_between_is_fetched(cluster, partition, reader):
    await reader.write(b"ours")
    await cluster.send(*partition, [(None, b"theirs", [])])
    await reader.write(b"ours again")

    assert [reader.spares_fetch(offset) for offset in range(3)] == [False, False, True]
    assert reader.take(0) == reader.take(1) == []
    assert placed(reader.take(2)) == [(2, b"ours again")]


async def test_a_record_in_pieces_is_fetched(reader):
    await reader.write(b"small")
    assert placed(reader.take(0)) == [(0, b"small")]

    await reader.write(Random(0).randbytes(2 * LEAST_MESSAGE_BYTES))

    assert not reader.spares_fetch(1)


async def test_a_reader_far_behind_is_not_kept_in_memory(reader):
    await reader.write(*[b"x"] * 1_000)

    assert not reader.spares_fetch(0)
    assert placed(reader.take(999)) == [(999, b"x")]


async def test_a_refused_message_does_not_fail_those_sent_beside_it(cluster, partition):
    sizes = (10, 2 * LEAST_MESSAGE_BYTES)
    sends = [cluster.send_unsplit(*partition, [(None, bytes(size), [])]) for size in sizes]

    small, large = await asyncio.gather(*sends, return_exceptions=True)

    assert (small, type(large)) == ([0], MessageSizeTooLargeError)


async def test_a_shared_request_ends_when_the_last_who_asked_gives_up():
    ended = []

    async def never_answered(parts):
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(parts)

    together = Together(never_answered, most_bytes=10)
    first, second = (asyncio.create_task(together.ask(part, 1)) for part in "ab")
    for asker, expected in ((first, []), (second, [["a", "b"]])):
        await asyncio.sleep(0.01)
        asker.cancel()
        await asyncio.sleep(0.01)
        assert ended == expected


async def test_commits_that_share_a_script_do_not_share_a_fence(fleet):
    async with connect_redis(fleet.stack.redis) as redis:
        committer = Committer(redis)

        async def claim(partition):
            store = CheckpointStore(committer, Keys(fleet.prefix), "mood", partition)
            return store, await store.claim()

        stores = [(await claim(partition))[0] for partition in range(3)]
        await claim(1)

        commits = [s.commit(StreamPosition("h"), {"row": b"%d" % n}) for n, s in enumerate(stores)]
        results = await asyncio.gather(*commits, return_exceptions=True)

        assert [type(result) is Fenced for result in results] == [False, True, False]
        found = [(await claim(partition))[1] for partition in range(3)]
        assert [each and each.tables for each in found] == [{"row": b"0"}, None, {"row": b"2"}]
