"""Records in pieces, as writers that overlap or die leave them."""

from random import Random

import pytest
from aiokafka.admin import RecordsToDelete

from daimon.schemas.errors import StageFailed
from daimon.streams.kafka.chunking import split
from daimon.streams.kafka.topics import MIN_MESSAGE_BYTES

ONE, OTHER = (Random(seed).randbytes(2_000) for seed in (1, 2))


def pieces(value):
    return list(split((b"key", value, []), 1_000))


async def stored(cluster, partition, messages):
    """The records as a fetch gives them."""
    await cluster.send(partition, messages)
    async with cluster.consumer() as consumer:
        consumer.assign([partition])
        return [await consumer.getone() for _ in messages]


def values(records):
    return [record.value for record in records]


async def test_a_message_of_any_size_near_the_limit_comes_back_whole(cluster, partition):
    sizes = [MIN_MESSAGE_BYTES + more for more in (-600, -515, -514, -100, 0, 1, 2_000_000)]
    sent = [Random(size).randbytes(size) for size in sizes]

    await cluster.send(partition, [(b"key", value, []) for value in sent])

    assert [record.value async for record in cluster.read(partition)] == sent


async def test_wherever_a_fetch_ends_each_record_comes_once_at_its_last_piece(cluster, partition):
    overlapping = [piece for pair in zip(pieces(ONE), pieces(OTHER), strict=True) for piece in pair]
    messages = [*pieces(ONE)[:-1], *overlapping[:3], (None, b"small", []), *overlapping[3:]]
    records = await stored(cluster, partition, messages)

    for at in range(len(records)):
        before = await cluster.reassemble(records[:at])
        after = await cluster.reassemble(records[at:])
        assert values(before + after) == [b"small", ONE, OTHER]


async def test_the_last_records_are_found_behind_abandoned_pieces(cluster, partition):
    await cluster.send(partition, [*pieces(ONE), *pieces(OTHER), *pieces(ONE * 9)[:-1]])

    assert values(await cluster.read_last(partition, 2)) == [ONE, OTHER]
    assert values(await cluster.read_last(partition, 8)) == [ONE, OTHER]


async def test_a_record_whose_first_piece_was_deleted_is_not_passed_over(cluster, partition):
    records = await stored(cluster, partition, pieces(ONE))
    await cluster.admin.delete_records({partition: RecordsToDelete(1)})

    with pytest.raises(StageFailed, match="lacks its first chunks"):
        await cluster.reassemble(records[1:])
