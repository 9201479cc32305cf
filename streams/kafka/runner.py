"""One role in one worker: keeps a lane for each assigned partition and feeds it polls.

Two kinds of error, two answers. An outage or a lost fence throws the lane away, and a new one
claims the partition and loads it. Anything else stops the worker.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from redis import RedisError

from daimon.schemas.errors import Fenced, Unavailable
from daimon.streams.kafka.driver import BatchConsumer
from daimon.streams.kafka.fetcher import Poll, fetch
from daimon.streams.kafka.folds import AppraisalLane, ContagionLane, MoodLane
from daimon.streams.kafka.intake import IntakeLane
from daimon.streams.kafka.lane import PAUSE_S, Every, Lane, Services
from daimon.streams.kafka.materializer import MaterializerLane
from daimon.streams.kafka.notifier import NotifierLane
from daimon.streams.kafka.retrieval import RetrievalLane

log = logging.getLogger(__name__)

LANES: dict[str, Callable[[Services, str, int, list[str]], Lane]] = {
    "intake": IntakeLane,
    "appraisal": AppraisalLane,
    "contagion": ContagionLane,
    "mood": MoodLane,
    "materializer": MaterializerLane,
    "retrieval": RetrievalLane,
    "notifier": NotifierLane,
}
PASSING = (Fenced, Unavailable, KafkaError, RedisError, OSError)

_POLL_S = 0.25
_RETRY_S = 1.0
_SHOW_OFFSETS_EVERY_S = 10.0


class Runner:
    def __init__(
        self,
        services: Services,
        role: str,
        reader: AIOKafkaConsumer,
        fail: Callable[[Exception], None],
    ) -> None:
        self._services, self._role, self._reader, self._fail = services, role, reader, fail
        self._topics = services.cluster.topics.inputs(role)
        self._lanes: dict[int, Lane] = {}
        #: Lanes that were thrown away, and when to try their partitions again.
        self._fallen: dict[int, tuple[Lane, float]] = {}
        self._turn = asyncio.Lock()
        self._latest: Poll | None = None
        self._show_offsets = Every(_SHOW_OFFSETS_EVERY_S)
        self._stopped = False

    async def poll(self, consumer: BatchConsumer) -> Poll | None:
        async with self._turn:
            self._latest = None
            if not self._stopped:
                try:
                    await self._follow_assignment(consumer)
                    self._latest = await self._fetch(consumer)
                except PASSING as error:
                    log.warning("%s cannot poll: %r", self._role, error)
                except Exception as error:
                    self._stop_for(error)
        if self._latest is None:
            await asyncio.sleep(_POLL_S)
        return self._latest

    async def process(self, poll: Poll) -> None:
        async with self._turn:
            # Any other poll was fetched for positions that may no longer be the lanes'.
            if poll is self._latest and not self._stopped:
                self._latest = None
                lanes = list(self._lanes.values())
                await asyncio.gather(*(self._guard(lane, _step(lane, poll)) for lane in lanes))

    async def drain(self) -> None:
        """Finish the poll in hand, and leave every lane committed and snapshotted."""
        async with self._turn:
            if not self._stopped:
                self._stopped = True
                lanes = list(self._lanes.values())
                await asyncio.gather(*(self._guard(lane, lane.close()) for lane in lanes))

    async def _fetch(self, consumer: BatchConsumer) -> Poll:
        lanes = self._lanes.values()
        if self._show_offsets.due() and lanes:
            await consumer.prove_membership({k: v for n in lanes for k, v in _offsets(n).items()})
        wanted = {
            partition: lane.wanted[partition.topic]
            for lane in lanes
            for partition in lane.inputs
            if lane.hungry(partition.topic)
        }
        wait_s = PAUSE_S if any(lane.wanted != lane.committed for lane in lanes) else _POLL_S
        return await fetch(self._reader, wanted, 0 if any(lane.busy for lane in lanes) else wait_s)

    async def _follow_assignment(self, consumer: BatchConsumer) -> None:
        assigned: dict[int, list[TopicPartition]] = {}
        for partition in sorted(consumer.assigned(), key=lambda p: self._topics.index(p.topic)):
            assigned.setdefault(partition.partition, []).append(partition)
        for number, lane in list(self._lanes.items()):
            if lane.inputs != assigned.get(number):
                log.info("%s is given up", lane, extra=lane.fields)
                self._lanes.pop(number).meter.retire()
        self._fallen = {n: fallen for n, fallen in self._fallen.items() if n in assigned}
        new = [
            LANES[self._role](self._services, self._role, number, [p.topic for p in inputs])
            for number, inputs in assigned.items()
            if number not in self._lanes and self._retry_at_s(number) <= time.monotonic()
        ]
        metrics = self._services.metrics
        if new:
            metrics.readiness[self._role] = False
            await asyncio.gather(*(self._guard(lane, self._claim(lane, consumer)) for lane in new))
        ready = [number for number, lane in self._lanes.items() if lane.ready]
        metrics.readiness[self._role] = len(ready) == len(assigned)
        if not self._fallen:
            metrics.progress(self._role)

    def _retry_at_s(self, number: int) -> float:
        return self._fallen[number][1] if number in self._fallen else 0.0

    async def _claim(self, lane: Lane, consumer: BatchConsumer) -> None:
        # A worker that was frozen still believes in its old assignment. Asking first keeps it
        # from disturbing the new owner; asking again afterwards keeps it from ever committing.
        if (fallen := self._fallen.get(lane.partition)) and fallen[0].committed:
            await consumer.prove_membership(_offsets(fallen[0]))
        started_s = time.monotonic()
        await lane.restore()
        await consumer.prove_membership(_offsets(lane))
        self._lanes[lane.partition] = lane
        self._fallen.pop(lane.partition, None)
        lane.meter.restores.inc()
        took_s = time.monotonic() - started_s
        log.info("%s is served, after %.2f s of restoring", lane, took_s, extra=lane.fields)

    async def _guard(self, lane: Lane, work: Awaitable[None]) -> None:
        try:
            await work
        except PASSING as error:
            log.warning(
                "%s will reload: %s: %s", lane, type(error).__name__, error, extra=lane.fields
            )
            was_served = self._lanes.pop(lane.partition, None) is not None
            known = lane if lane.committed else self._fallen.get(lane.partition, (lane,))[0]
            pause_s = 0.0 if was_served and isinstance(error, Fenced) else _RETRY_S
            self._fallen[lane.partition] = (known, time.monotonic() + pause_s)
        except Exception as error:
            error.add_note(f"in {lane}, at {lane.committed}")
            self._stop_for(error)

    def _stop_for(self, error: Exception) -> None:
        self._stopped = True
        self._fail(error)


async def _step(lane: Lane, poll: Poll) -> None:
    fetched = {p.topic: poll[p] for p in lane.inputs if p in poll}
    await lane.step(fetched)
    if len(fetched) == len(lane.inputs):
        lag = (found.end_offset - lane.committed.get(t, 0) for t, found in fetched.items())
        lane.meter.lag.set(sum(max(0, records) for records in lag))


def _offsets(lane: Lane) -> dict[TopicPartition, int]:
    return {partition: lane.committed.get(partition.topic, 0) for partition in lane.inputs}
