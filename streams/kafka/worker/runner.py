"""One role in one worker: keeps a task for each assigned partition and feeds it polls.

Two kinds of error, two answers. An outage or a lost fence throws the task away, and a new one
claims the partition and loads it. Anything else stops the worker.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from redis import RedisError

from daimon.schemas.errors import Fenced, Unavailable
from daimon.streams.kafka.internals import BatchConsumer, Work
from daimon.streams.kafka.worker.fetcher import FetchedByPartition, fetch
from daimon.streams.kafka.worker.task import PAUSE_S, Every, Task, WorkerServices

log = logging.getLogger(__name__)

TRANSIENT_ERRORS = (Fenced, Unavailable, KafkaError, RedisError, OSError)

_POLL_S = 0.25
#: How long the other partitions wait for a step, so that they usually share their next fetch.
_SLOW_STEP_S = 0.25
_STUCK_S = 10.0
_RETRY_S = 1.0
_SHOW_OFFSETS_EVERY_S = 10.0


class Runner:
    def __init__(
        self,
        services: WorkerServices,
        task_type: type[Task],
        reader: AIOKafkaConsumer,
        fail: Callable[[Exception], None],
    ) -> None:
        self._services = services
        self._task_type = task_type
        self._role = task_type.role.name
        self._reader = reader
        self._fail = fail
        self._topics = services.cluster.topics.inputs(self._role)
        self._tasks: dict[int, Task] = {}
        #: Tasks that were thrown away, and when to try their partitions again.
        self._failed: dict[int, tuple[Task, float]] = {}
        #: By partition: the step under way, and when it began.
        self._steps: dict[int, tuple[asyncio.Task[None], float]] = {}
        self._turn = asyncio.Lock()
        self._latest_poll: FetchedByPartition | None = None
        self._show_offsets = Every(_SHOW_OFFSETS_EVERY_S)
        self._stopped = False

    async def poll(self, consumer: BatchConsumer) -> Work | None:
        """Follow the assignment and fetch. Gives the work of processing what came."""
        async with self._turn:
            self._latest_poll = None
            if not self._stopped:
                try:
                    await self._follow_assignment(consumer)
                    self._latest_poll = await self._fetch(consumer)
                except TRANSIENT_ERRORS as error:
                    log.warning("%s cannot poll: %r", self._role, error)
                except Exception as error:
                    self._stop_for(error)
        if self._latest_poll is None:
            await asyncio.sleep(_POLL_S)
            return None
        return partial(self.process, self._latest_poll)

    async def process(self, poll: FetchedByPartition) -> None:
        async with self._turn:
            # Any other poll was fetched for positions that may no longer be the tasks'.
            if poll is self._latest_poll and not self._stopped:
                self._latest_poll = None
                if steps := [self._start_step(task, poll) for task in self._idle_tasks()]:
                    await asyncio.wait(steps, timeout=_SLOW_STEP_S)

    async def drain(self) -> None:
        """Finish the steps under way, and leave every task committed and snapshotted."""
        async with self._turn:
            await asyncio.gather(*(step for step, _ in self._steps.values()))
            if not self._stopped:
                self._stopped = True
                tasks = list(self._tasks.values())
                await asyncio.gather(
                    *(self._contain_errors(task, task.checkpoint()) for task in tasks)
                )

    def _idle_tasks(self) -> list[Task]:
        return [task for number, task in self._tasks.items() if number not in self._steps]

    def _start_step(self, task: Task, poll: FetchedByPartition) -> asyncio.Task[None]:
        """A slow step goes on by itself, and its partition is left out of fetches until it ends."""
        step = asyncio.create_task(self._contain_errors(task, _step(task, poll)))
        self._steps[task.partition] = (step, time.monotonic())
        step.add_done_callback(lambda _: self._steps.pop(task.partition))
        return step

    async def _fetch(self, consumer: BatchConsumer) -> FetchedByPartition:
        if self._show_offsets.due() and self._tasks:
            served = self._tasks.values()
            committed = {tp: offset for task in served for tp, offset in _offsets(task).items()}
            await consumer.prove_membership(committed)
        if self._steps and not self._idle_tasks():
            steps = [step for step, _ in self._steps.values()]
            await asyncio.wait(steps, timeout=_POLL_S, return_when=asyncio.FIRST_COMPLETED)
        tasks = self._idle_tasks()
        next_offsets = {
            partition: task.next_offsets[partition.topic]
            for task in tasks
            for partition in task.inputs
            if task.wants_records(partition.topic)
        }
        wait_s = _POLL_S
        if any(task.busy for task in tasks):
            wait_s = 0
        elif self._steps or any(task.next_offsets != task.committed for task in tasks):
            wait_s = PAUSE_S
        return await fetch(self._reader, next_offsets, wait_s)

    async def _follow_assignment(self, consumer: BatchConsumer) -> None:
        assigned: dict[int, list[TopicPartition]] = {}
        for partition in sorted(consumer.assigned(), key=lambda p: self._topics.index(p.topic)):
            assigned.setdefault(partition.partition, []).append(partition)
        for number, task in list(self._tasks.items()):
            if task.inputs != assigned.get(number):
                log.info("%s is given up", task, extra=task.fields)
                self._tasks.pop(number).meter.retire()
        self._failed = {n: failed for n, failed in self._failed.items() if n in assigned}
        new = [
            self._task_type(self._services, number, [p.topic for p in inputs])
            for number, inputs in assigned.items()
            if number not in self._tasks
            and number not in self._steps
            and self._retry_at_s(number) <= time.monotonic()
        ]
        metrics = self._services.metrics
        if new:
            metrics.readiness[self._role] = False
            await asyncio.gather(
                *(self._contain_errors(task, self._claim(task, consumer)) for task in new)
            )
        ready = [number for number, task in self._tasks.items() if task.ready]
        metrics.readiness[self._role] = len(ready) == len(assigned)
        # Polling for the other partitions is no sign of health while a step may be stuck.
        now_s = time.monotonic()
        is_stuck = any(now_s - began_s > _STUCK_S for _, began_s in self._steps.values())
        if not self._failed and not is_stuck:
            metrics.progress(self._role)

    def _retry_at_s(self, number: int) -> float:
        return self._failed[number][1] if number in self._failed else 0.0

    async def _claim(self, task: Task, consumer: BatchConsumer) -> None:
        # A worker that was frozen still believes in its old assignment. Asking first keeps it
        # from disturbing the new owner; asking again afterwards keeps it from ever committing.
        if (failed := self._failed.get(task.partition)) and failed[0].committed:
            await consumer.prove_membership(_offsets(failed[0]))
        started_s = time.monotonic()
        await task.restore()
        await consumer.prove_membership(_offsets(task))
        self._tasks[task.partition] = task
        self._failed.pop(task.partition, None)
        task.meter.restores.inc()
        took_s = time.monotonic() - started_s
        log.info("%s is served, after %.2f s of restoring", task, took_s, extra=task.fields)

    async def _contain_errors(self, task: Task, work: Awaitable[None]) -> None:
        try:
            await work
        except TRANSIENT_ERRORS as error:
            log.warning(
                "%s will reload: %s: %s", task, type(error).__name__, error, extra=task.fields
            )
            was_served = self._tasks.pop(task.partition, None) is not None
            known = task if task.committed else self._failed.get(task.partition, (task,))[0]
            pause_s = 0.0 if was_served and isinstance(error, Fenced) else _RETRY_S
            self._failed[task.partition] = (known, time.monotonic() + pause_s)
        except Exception as error:
            error.add_note(f"in {task}, at {task.committed}")
            self._stop_for(error)

    def _stop_for(self, error: Exception) -> None:
        self._stopped = True
        self._fail(error)


async def _step(task: Task, poll: FetchedByPartition) -> None:
    fetched = {p.topic: poll[p] for p in task.inputs if p in poll}
    await task.step(fetched)
    if len(fetched) == len(task.inputs):
        lag = (found.end_offset - task.committed.get(t, 0) for t, found in fetched.items())
        task.meter.lag.set(sum(max(0, records) for records in lag))


def _offsets(task: Task) -> dict[TopicPartition, int]:
    return {partition: task.committed.get(partition.topic, 0) for partition in task.inputs}
