"""A stage as a Faust agent, and the app that runs it."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

import faust

from daimon.schemas.config import Config
from daimon.streams.kafka.internals import App
from daimon.streams.kafka.topics import Topics
from daimon.streams.kafka.worker.runner import Runner
from daimon.streams.kafka.worker.task import Task

AgentFunction = Callable[[faust.StreamT[Any]], Coroutine[Any, Any, None]]


class StageAgent(NamedTuple):
    function: AgentFunction
    #: One of these is kept for each partition that the worker is assigned.
    task: type[Task]


def stage_agent(task: type[Task]) -> Callable[[AgentFunction], StageAgent]:
    """In place of `@app.agent`: there is no app until a worker has read its settings."""
    return lambda function: StageAgent(function, task)


def build_app(config: Config, agent: StageAgent, runner: Runner) -> faust.App:
    """One app, and so one consumer group, for each role: roles scale and fail apart."""
    assert config.kafka
    role = agent.task.role.name
    app = App(
        f"{config.prefix}.{role}",
        broker=[f"kafka://{server}" for server in config.kafka.split(",")],
        store="memory://",
        value_serializer="raw",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_recovery_delay=0.0,
        stream_wait_empty=False,
        stream_buffer_maxsize=8,
    )
    app.config = config
    app.poll = runner.poll
    topic = app.topic(*Topics(config.prefix).inputs(role), acks=False)
    app.agent(topic, name=role)(agent.function)
    return app
