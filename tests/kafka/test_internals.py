"""Daimon leans on private names of Faust and aiokafka, in one module."""

import ast
import asyncio
import inspect
from contextlib import suppress
from types import SimpleNamespace

import faust
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import KafkaError
from msgspec.structs import replace
from redis.asyncio import Redis

from daimon.schemas.config import Config
from daimon.streams.kafka import internals
from daimon.streams.kafka.roles.affect.pipeline import Pipeline
from tests.paths import ROOT

#: Each private name that is read or assigned to, and the class that must still use it.
USED = {
    "_fetcher": AIOKafkaConsumer,
    "_coordinator": AIOKafkaConsumer,
    "_group_id": AIOKafkaConsumer,
    "_get_actions_per_node": Fetcher,
    "_push_error_to_user": GroupCoordinator,
    "_rejoin_needed_fut": GroupCoordinator,
    "_heartbeat_task": GroupCoordinator,
    "_thread": internals.stock.Consumer,
    "_ensure_consumer": internals.stock.AIOKafkaConsumerThread,
}
OUR_OWN = {"_rejoin", "assigned", "commit_group_offsets"}
SUBCLASSES = [
    kind
    for kind in vars(internals).values()
    if inspect.isclass(kind)
    and kind.__module__ == internals.__name__
    and kind.__base__.__module__.startswith(("faust", "aiokafka"))
]


def private_attributes(path):
    nodes = (n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Attribute))
    return [n for n in nodes if n.attr.startswith("_") and not n.attr.endswith("__")]


def test_the_list_here_is_complete():
    found = {node.attr for node in private_attributes(ROOT / "streams/kafka/internals.py")}
    assert found - OUR_OWN == set(USED)


@pytest.mark.parametrize("name", USED)
def test_upstream_still_uses_each_name(name):
    """An assignment to one that was renamed would otherwise succeed, and do nothing."""
    assert f"self.{name}" in inspect.getsource(USED[name])


@pytest.mark.parametrize("kind", SUBCLASSES, ids=lambda kind: kind.__name__)
def test_every_override_still_overrides_something(kind):
    (definition,) = ast.parse(inspect.getsource(kind)).body
    names = {node.name for node in definition.body if hasattr(node, "name")}
    names |= {node.targets[0].id for node in definition.body if isinstance(node, ast.Assign)}
    assert names
    assert [name for name in names - OUR_OWN if not hasattr(kind.__base__, name)] == []


def test_no_other_module_reaches_into_another_object():
    paths = set((ROOT / "streams").rglob("*.py")) - {ROOT / "streams/kafka/internals.py"}
    reaching = [
        f"{path.name}: {ast.unparse(node)}"
        for path in paths
        for node in private_attributes(path)
        if ast.unparse(node.value) != "self"
    ]
    assert reaching == []


async def test_a_rebalance_neither_empties_nor_pauses_a_channel_between_agents():
    app = internals.App(Config(kafka="127.0.0.1:1"), "affect", ["any"])
    lossless, stock = (aiter(kind(app)) for kind in (internals.LosslessChannel, faust.Channel))
    app.flow_control.resume()
    for channel in (lossless, stock):
        await channel.put("before")
    app.flow_control.suspend()
    await asyncio.wait_for(lossless.put("during"), 10)
    app.flow_control.resume()
    app.flow_control.clear()
    assert stock.empty()
    assert [await lossless.get(), await lossless.get()] == ["before", "during"]


async def test_each_stage_of_the_affect_role_is_a_faust_agent(cluster):
    app = internals.App(cluster.config, "affect", ["any"])
    Pipeline(SimpleNamespace(cluster=cluster, redis=Redis())).declare_agents(app)
    assert list(app.agents) == ["intake", "appraisal", "contagion", "mood"]
    assert all(isinstance(agent, faust.Agent) for agent in app.agents.values())


async def test_proofs_of_membership_that_are_retried_do_not_keep_a_member_from_joining(cluster):
    partition = TopicPartition(cluster.topics.name("ledger"), 0)
    app = internals.App(replace(cluster.config, session_timeout=2), "affect", [partition.topic])
    joined = asyncio.Event()

    async def note_join(*_, **__):
        joined.set()

    async def prove():
        while True:
            await asyncio.sleep(1)
            with suppress(KafkaError):
                return await app.commit_group_offsets({partition: 0})

    app.on_partitions_assigned.connect(note_join, weak=False)
    await cluster.ensure_topics()
    await app.start()
    try:
        async with asyncio.timeout(25):
            await joined.wait()
            # As after a refused commit. The join then waits until the old membership expires.
            thread = app.consumer._thread
            thread.thread_loop.call_soon_threadsafe(thread._consumer._coordinator.reset_generation)
            await asyncio.gather(prove(), prove())  # Each task of a role has its own retries.
    finally:
        await app.stop()
