"""A worker process, which runs its roles until a signal or a fatal error."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import product
from typing import Any

import msgspec
from redis import AuthenticationError, ResponseError
from redis.asyncio import Redis

from daimon.schemas.checkpoint import FlushRequest
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidSettings
from daimon.schemas.settings import Settings
from daimon.state.redis.checkpoints import check_versions
from daimon.state.redis.connections import connect_redis
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.roles.affect.folds import AffectTask
from daimon.streams.kafka.roles.affect.intake import IntakeTask
from daimon.streams.kafka.roles.affect.pipeline import Pipeline
from daimon.streams.kafka.roles.materializer import MaterializerTask
from daimon.streams.kafka.roles.notifier import NotifierTask
from daimon.streams.kafka.roles.retrieval import RetrievalTask
from daimon.streams.kafka.worker.health import Health, serve
from daimon.streams.kafka.worker.quarantines import Quarantines
from daimon.streams.kafka.worker.runner import TRANSIENT_ERRORS, RoleRunner, TaskFactory
from daimon.streams.kafka.worker.task import WorkerServices
from daimon.streams.kafka.worker.timing import WarehouseScheduler
from daimon.streams.topology import AFFECT, INTAKE, TASKS

log = logging.getLogger(__name__)

_DRAIN_S = 20.0
_LEAVE_S = 5.0
_LISTEN_S = 20.0
_POLLING_TASKS = {task.kind.role: task for task in (MaterializerTask, RetrievalTask, NotifierTask)}
_Job = Coroutine[Any, Any, None]


async def run(config: Config, settings: Settings, roles: Sequence[str]) -> None:
    """Run `roles`, and drain them at SIGTERM or SIGINT. Raises the error that stopped a role."""
    assert config.redis
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[Exception | None] = loop.create_future()

    def stop(error: Exception | None = None) -> None:
        if not stopped.done():
            stopped.set_result(error)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    health = Health(roles)
    cluster = Cluster(config)
    redis = connect_redis(config.redis)
    quarantines, scheduler = Quarantines(cluster, redis), WarehouseScheduler()
    services = WorkerServices(config, settings, cluster, redis, health, quarantines, scheduler)
    async with AsyncExitStack() as exit_stack:
        if config.http:
            exit_stack.enter_context(serve(health, config.http))
        exit_stack.push_async_callback(services.redis.aclose)
        exit_stack.push_async_callback(services.cluster.stop)
        runners: list[RoleRunner] = []
        serving = asyncio.create_task(_run_roles(services, roles, runners, stop))
        serving.add_done_callback(lambda _: stop())
        await stopped
        # The next owner repeats any work that is cut short here.
        if not (serving.done() or stopped.result()):
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(r.drain() for r in runners)), _DRAIN_S)
        serving.cancel()
        if leaving := [asyncio.create_task(runner.app.stop()) for runner in runners]:
            await asyncio.wait(leaving, timeout=_LEAVE_S)
        with suppress(asyncio.CancelledError):
            await serving
    if error := stopped.result():
        raise error


async def _run_roles(
    services: WorkerServices,
    roles: Sequence[str],
    runners: list[RoleRunner],
    fail: Callable[[Exception], None],
) -> None:
    """Start each role, add its runner to `runners`, and run until cancelled."""
    await _connect(services)
    jobs: list[Callable[[], _Job]] = [partial(_relay_flushes, services, runners)]
    for role in roles:
        if role == AFFECT.role:
            pipeline = Pipeline(services)
            factories: dict[str, TaskFactory] = {
                INTAKE.name: partial(IntakeTask, pipeline.context),
                AFFECT.name: partial(AffectTask, pipeline.context),
            }
            runner = RoleRunner(services, role, factories, fail)
            pipeline.declare_agents(runner.app)
            jobs += (pipeline.poll_forever, pipeline.write_behind_forever)
        else:
            runner = RoleRunner(services, role, {role: _POLLING_TASKS[role]}, fail)
        runners.append(runner)
        jobs.append(runner.run)
    await asyncio.gather(*(runner.app.start() for runner in runners))
    log.info("running %s", ", ".join(roles))
    await asyncio.gather(*(job() for job in jobs))


async def _relay_flushes(services: WorkerServices, runners: Sequence[RoleRunner]) -> None:
    """Forward clients' flush requests to the tasks. If one is lost, the timers still commit."""
    while True:
        with suppress(*TRANSIENT_ERRORS, msgspec.DecodeError):
            async with services.redis.pubsub(ignore_subscribe_messages=True) as channel:
                await channel.subscribe(Keys(services.config.prefix).flushes)
                while True:
                    if message := await channel.get_message(timeout=_LISTEN_S):
                        requests = msgspec.json.decode(message["data"], type=list[FlushRequest])
                        for runner, request in product(runners, requests):
                            runner.request_flush(request)
        await asyncio.sleep(1)


async def _connect(services: WorkerServices) -> None:
    """Retry until Redis and Kafka answer, since they may be starting too."""
    while True:
        try:
            await _check_redis(services.redis)
            await check_versions(services.redis, Keys(services.config.prefix), TASKS)
            await services.cluster.start(check=True)
        except TRANSIENT_ERRORS as error:
            log.warning("waiting for Kafka and Redis: %s: %s", type(error).__name__, error)
            await asyncio.sleep(2)
        else:
            return


async def _check_redis(redis: Redis) -> None:
    try:
        await redis.ping()
    except AuthenticationError as error:
        raise InvalidSettings(f"cannot sign in to Redis: {error}") from None
    with suppress(ResponseError):  # Hosted services often forbid INFO.
        memory = await redis.info("memory")
        if memory.get("maxmemory") and memory["maxmemory_policy"].startswith("allkeys"):
            raise InvalidSettings(
                f"Redis has maxmemory-policy {memory['maxmemory_policy']}, which can evict "
                "part of a checkpoint; set it to noeviction"
            )
