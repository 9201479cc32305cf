"""The producer, the fetcher and the committer, against real servers."""

import asyncio
import time
from random import Random
from uuid import uuid4

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete
from aiokafka.errors import KafkaConnectionError, MessageSizeTooLargeError, OffsetOutOfRangeError
from aiokafka.protocol.produce import ProduceRequest

from daimon.schemas.checkpoint import StreamPosition
from daimon.state.redis.checkpoints import CheckpointStore, Committer
from daimon.state.redis.connections import connect_redis
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.fetcher import Fetcher
from daimon.streams.kafka.topics import MIN_MESSAGE_BYTES


def messages(*values):
    return [(None, value, []) for value in values]


async def stored(cluster, partition):
    return [record.value async for record in cluster.read(partition)]


def after_each_produce(cluster, monkeypatch, then):
    """`then` is awaited once the broker has stored a batch, before the producer hears of it."""
    send = cluster.brokers.send

    async def intercepted(broker, request, connection):
        response = await send(broker, request, connection)
        if isinstance(request, ProduceRequest):
            await then()
        return response

    monkeypatch.setattr(cluster.brokers, "send", intercepted)


async def test_a_batch_whose_response_is_lost_is_stored_once(cluster, partition, monkeypatch):
    await cluster.send(partition, messages(b"first"))
    losses = [KafkaConnectionError("lost")] * 2

    async def lose():
        if losses:
            raise losses.pop()

    after_each_produce(cluster, monkeypatch, lose)
    assert await cluster.send(partition, messages(b"a", b"b")) == [1, 2]
    assert (losses, await stored(cluster, partition)) == ([], [b"first", b"a", b"b"])


async def test_a_batch_after_a_cancelled_one_is_not_taken_for_its_repeat(
    cluster, partition, monkeypatch
):
    has_stored = asyncio.Event()

    async def hang():
        has_stored.set()
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        after_each_produce(cluster, patch, hang)
        sending = asyncio.create_task(cluster.send(partition, messages(b"in doubt")))
        await has_stored.wait()
        sending.cancel()
    await cluster.send(partition, messages(b"next"))
    assert await stored(cluster, partition) == [b"in doubt", b"next"]


async def test_a_refused_partition_gets_nothing_more_and_fails_no_other(cluster, partition):
    await cluster.admin.create_topics([NewTopic(name := f"t{uuid4().hex[:8]}", 1, 1)])
    other, producer = TopicPartition(name, 0), cluster.producer("test")
    too_large = bytes(2 * MIN_MESSAGE_BYTES)
    routed = {partition: messages(b"before", too_large, b"after"), other: messages(b"small")}
    offsets, errors = await producer.deliver(routed, whole=True)
    assert offsets == {partition: [0], other: [0]}
    assert {p: type(e) for p, e in errors.items()} == {partition: MessageSizeTooLargeError}
    await producer.send({partition: messages(b"later")})
    assert await stored(cluster, partition) == [b"before", b"later"]


async def test_many_batches_and_callers_keep_their_order(cluster, partition):
    lots = [[Random(10 * n + k).randbytes(200_000) for k in range(9)] for n in range(3)]
    offsets = await asyncio.gather(*(cluster.send(partition, messages(*lot)) for lot in lots))
    values = await stored(cluster, partition)
    assert [[values[offset] for offset in own] for own in offsets] == lots
    assert all(own == sorted(own) for own in offsets)


async def poll_until_answered(fetcher, offsets):
    while not (polled := await fetcher.poll(offsets, 60)):
        pass
    return polled


async def test_a_response_for_an_offset_that_is_no_longer_wanted_is_dropped(cluster, partition):
    await cluster.send(partition, messages(b"a"))
    fetcher = Fetcher(cluster.brokers, "test", 5)
    assert await fetcher.poll({partition: 1}, 0.05) == {}  # Its request is still waiting.
    await cluster.send(partition, messages(b"b", b"c"))
    fetched = (await poll_until_answered(fetcher, {partition: 2}))[partition]
    assert ([r.value for r in fetched.records], fetched.next_offset, fetched.end) == ([b"c"], 3, 3)


async def test_records_that_were_deleted_are_an_error_and_not_skipped(cluster, partition):
    await cluster.send(partition, messages(b"a", b"b"))
    await cluster.admin.delete_records({partition: RecordsToDelete(1)})
    polled = await poll_until_answered(Fetcher(cluster.brokers, "test", 1), {partition: 0})
    with pytest.raises(OffsetOutOfRangeError):
        raise polled[partition]


async def test_commits_that_share_a_script_do_not_share_a_fence(fleet):
    async with connect_redis(fleet.stack.redis) as redis:
        committer = Committer(redis)

        async def claim(partition):
            store = CheckpointStore(committer, Keys(fleet.prefix), "affect", partition)
            return store, await store.claim()

        stores = [(await claim(partition))[0] for partition in range(3)]
        await claim(1)
        writes = {
            store: store.checkpoint_commands(StreamPosition("h"), {"row": b"%d" % number})
            for number, store in enumerate(stores)
        }
        assert list(await committer.run(writes)) == [stores[1]]
        found = [(await claim(partition))[1] for partition in range(3)]
        assert [each and each.tables for each in found] == [{"row": b"0"}, None, {"row": b"2"}]


async def test_an_end_is_dated_by_its_request_however_late_the_response_is_read(cluster, partition):
    fetcher = Fetcher(cluster.brokers, "test", 0.3)
    await poll_until_answered(fetcher, {partition: 0})  # It is connected from here on.
    assert await fetcher.poll({partition: 0}, 0.05) == {}
    time.sleep(2)  # noqa: ASYNC251 (the process is frozen)
    fetched = (await poll_until_answered(fetcher, {partition: 0}))[partition]
    assert time.monotonic() - fetched.seen_s > 1.5


async def test_partitions_that_are_added_are_counted_without_a_restart(cluster, partition):
    await cluster.send(partition, messages(b"a"))
    cluster.partition_counts[partition.topic] = 1
    await cluster.admin.create_partitions({partition.topic: NewPartitions(3)})
    async with asyncio.timeout(30):
        while cluster.live_partition_count(partition.topic) != 3:
            await cluster.brokers.back_off()
