"""Daimon leans on private names of Faust and aiokafka, in one module."""

import ast
import inspect

import faust
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from faust.transport.conductor import Conductor

from daimon.schemas.config import Config
from daimon.streams.kafka import internals
from daimon.streams.kafka.agents import AGENTS
from daimon.streams.kafka.worker.agent import build_app
from daimon.streams.topology import ROLES
from tests.paths import ROOT

#: Each private name that is read or assigned to, and the class that must still use it.
USED = {
    "_subscription": AIOKafkaConsumer,
    "_fetcher": AIOKafkaConsumer,
    "_coordinator": AIOKafkaConsumer,
    "_group_id": AIOKafkaConsumer,
    "_get_actions_per_node": Fetcher,
    "_push_error_to_user": GroupCoordinator,
    "_tp_to_callback": Conductor,
    "_thread": internals.stock.Consumer,
    "_ensure_consumer": internals.stock.AIOKafkaConsumerThread,
}
OUR_OWN = {"_polls", "_work", "_rejoin", "assigned", "prove_membership", "config", "poll"}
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


async def test_a_consumers_state_is_read_without_a_broker():
    consumer = AIOKafkaConsumer()
    consumer._subscription.assign_from_user([partition := TopicPartition("any", 0)])
    assert internals.fetch_state(consumer, partition) == (None, 0)
    consumer._subscription.seek(partition, 7)
    assert internals.fetch_state(consumer, partition) == (7, 0)
    await consumer.stop()


@pytest.mark.parametrize("role", ROLES)
async def test_each_role_is_a_faust_agent_of_its_name_on_its_topics(role):
    class Runner:
        poll = None

    app = build_app(Config(kafka="127.0.0.1:1"), AGENTS[role], Runner)
    (agent,) = app.agents.values()
    assert isinstance(agent, faust.Agent)
    assert agent.name == agent.fun.__name__ == role
    assert list(agent.channel.topics) == [f"daimon.{topic}" for topic in ROLES[role].reads]
