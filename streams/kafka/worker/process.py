"""A worker process: some roles, until a signal or a fault of our own."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from redis import AuthenticationError, ResponseError
from redis.asyncio import Redis

from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidSettings, StageFailed
from daimon.schemas.settings import Settings
from daimon.state.redis.checkpoints import Committer, check_versions
from daimon.state.redis.connections import connect_redis
from daimon.state.redis.keys import Keys
from daimon.streams.kafka.agents import AGENTS
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.worker import health
from daimon.streams.kafka.worker.agent import build_app
from daimon.streams.kafka.worker.handover import Handover
from daimon.streams.kafka.worker.metrics import Metrics
from daimon.streams.kafka.worker.quarantines import Quarantines
from daimon.streams.kafka.worker.runner import TRANSIENT_ERRORS, Runner
from daimon.streams.kafka.worker.task import WorkerServices
from daimon.streams.kafka.worker.timing import WarehouseTiming
from daimon.streams.topology import ROLES

log = logging.getLogger(__name__)

_DRAIN_S = 20.0
_LEAVE_S = 5.0


async def run(config: Config, settings: Settings, roles: Sequence[str]) -> None:
    """Returns after SIGTERM or SIGINT, once drained. Raises what stopped it otherwise."""
    assert config.redis
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[Exception | None] = loop.create_future()

    def stop(error: Exception | None = None) -> None:
        if not stopped.done():
            stopped.set_result(error)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    metrics = Metrics()
    for role in roles:
        metrics.readiness[role] = False
        metrics.progress(role)
    cluster = Cluster(config)
    redis = connect_redis(config.redis)
    services = WorkerServices(
        config,
        settings,
        cluster,
        redis,
        metrics,
        Quarantines(cluster, redis),
        Handover(cluster),
        Committer(redis),
        WarehouseTiming(),
    )
    async with AsyncExitStack() as exits:
        if config.http:
            exits.enter_context(health.serve(metrics, config.http))
        exits.push_async_callback(services.redis.aclose)
        exits.push_async_callback(services.cluster.stop)
        runners: list[Runner] = []
        apps = []

        async def serve() -> None:
            await _connect(services)
            for role in roles:
                agent = AGENTS[role]
                consumer = services.cluster.consumer(**agent.task.fetch_options)
                reader = await exits.enter_async_context(consumer)
                runners.append(Runner(services, agent.task, reader, stop))
                apps.append(build_app(config, agent, runners[-1]))
            await asyncio.gather(*(app.start() for app in apps))
            log.info("running %s", ", ".join(roles))
            while not any(app.crashed for app in apps):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            raise StageFailed(f"Faust stopped: {[app.crash_reason for app in apps]}")

        serving = asyncio.create_task(serve())
        serving.add_done_callback(lambda _: stop())
        await stopped
        serving.cancel()
        # Whatever is cut short here is simply done again by the next owner.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(r.drain() for r in runners)), _DRAIN_S)
        if apps:
            await asyncio.wait([asyncio.create_task(app.stop()) for app in apps], timeout=_LEAVE_S)
        with suppress(asyncio.CancelledError):
            await serving
    if error := stopped.result():
        raise error


async def _connect(services: WorkerServices) -> None:
    """Wait for the servers, which may well be starting too."""
    while True:
        try:
            await _check_redis(services.redis)
            await check_versions(services.redis, Keys(services.config.prefix), ROLES)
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
    with suppress(ResponseError):  # Hosted services often forbid it.
        memory = await redis.info("memory")
        if memory.get("maxmemory") and memory["maxmemory_policy"].startswith("allkeys"):
            raise InvalidSettings(
                f"Redis has maxmemory-policy {memory['maxmemory_policy']}, which can evict "
                "part of a checkpoint; set it to noeviction"
            )
