"""One role in one worker: keeps a task for each assigned partition and feeds it records.

They come from polls, or are handed on by the stage before it in the same worker.

Two kinds of error, two answers. An outage or a lost fence throws the task away, and a new one
claims the partition and loads it. Anything else stops the worker.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from redis import RedisError

from daimon.schemas.errors import Fenced, Unavailable
from daimon.streams.kafka.internals import BatchConsumer, Work
from daimon.streams.kafka.worker.fetcher import FetchedByPartition, fetch
from daimon.streams.kafka.worker.task import Fetched, Task, WorkerServices
from daimon.streams.kafka.worker.timing import Every

log = logging.getLogger(__name__)

TRANSIENT_ERRORS = (Fenced, Unavailable, KafkaError, RedisError, OSError)

_POLL_S = 0.25
#: For a task with something to commit, which must notice when its records have paused.
_LOOK_AGAIN_S = 0.05
#: How long the other partitions wait for a step, so that they usually share their next fetch.
_SLOW_STEP_S = 0.25
_STUCK_S = 10.0
_RETRY_S = 1.0
_SHOW_OFFSETS_EVERY_S = 10.0
_COLLECT_EVERY_S = 10.0


class _Step(NamedTuple):
    work: asyncio.Task[None]
    began_s: float
    is_chained: bool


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
        #: Those under way, by partition.
        self._steps: dict[int, _Step] = {}
        #: By partition: the step in which a chained task will notice that its records have paused.
        self._timers: dict[int, asyncio.TimerHandle] = {}
        self._turn = asyncio.Lock()
        self._latest_poll: FetchedByPartition | None = None
        #: The offsets that it was fetched from.
        self._polled_from: dict[TopicPartition, int] = {}
        self._consumer: BatchConsumer | None = None
        self._show_offsets = Every(_SHOW_OFFSETS_EVERY_S)
        self._stopped = False
        self._draining = False
        self._has_dropped_state = False
        self._collect = Every(_COLLECT_EVERY_S)
        services.handover.join(self._topics, self)

    async def poll(self, consumer: BatchConsumer) -> Work | None:
        """Follow the assignment and fetch. Gives the work of processing what came."""
        async with self._turn:
            self._latest_poll = None
            self._consumer = consumer
            if not self._stopped:
                try:
                    await self._follow_assignment(consumer)
                    self._free_dropped_state()
                    # In a rebalance, or if its writer failed, a task is handed records unwoken.
                    for number in self._tasks:
                        self.wake(number)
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
                tasks = self._idle_tasks()
                if steps := [self._start_step(task, self._share(task, poll)) for task in tasks]:
                    await asyncio.wait(steps, timeout=_SLOW_STEP_S)

    def receive(self, partition: TopicPartition, records: Sequence[ConsumerRecord]) -> None:
        task = self._tasks.get(partition.partition)
        if task and partition.topic in task.inboxes:
            task.inboxes[partition.topic].add(records)

    def wake(self, partition: int) -> asyncio.Task[None] | None:
        task = self._free_task(partition)
        if task is None or not task.was_handed_records:
            return None
        step = self._start_step(task, {})
        return step if task.is_waited_for else None

    async def drain(self) -> None:
        """Finish the steps under way, and leave every task committed and snapshotted."""
        self._draining = True
        async with self._turn:
            await asyncio.gather(*(step.work for step in self._steps.values()))
            if not self._stopped:
                self._stopped = True
                tasks = list(self._tasks.values())
                await asyncio.gather(
                    *(self._contain_errors(task, task.checkpoint()) for task in tasks)
                )
            for task in self._tasks.values():
                task.stop()

    def _idle_tasks(self) -> list[Task]:
        """Those that wait for a poll."""
        tasks = self._tasks.items()
        return [task for n, task in tasks if n not in self._steps and not task.is_chained]

    def _free_task(self, partition: int) -> Task | None:
        """The partition's, if it may take a step outside a poll. In a rebalance it may not."""
        is_running = self._consumer and self._consumer.flow_active
        if not is_running or self._stopped or self._draining or partition in self._steps:
            return None
        return self._tasks.get(partition)

    def _share(self, task: Task, poll: FetchedByPartition) -> dict[str, Fetched]:
        """Less any topic on which it has been handed records since the fetch began."""
        return {
            partition.topic: poll[partition]
            for partition in task.inputs
            if self._polled_from.get(partition) == task.next_offsets[partition.topic]
        }

    def _start_step(self, task: Task, fetched: dict[str, Fetched]) -> asyncio.Task[None]:
        """A slow step goes on by itself, and its partition is left out of fetches until it ends."""
        if timer := self._timers.pop(task.partition, None):
            timer.cancel()
        step = asyncio.create_task(self._contain_errors(task, _step(task, fetched)))
        self._steps[task.partition] = _Step(step, time.monotonic(), task.is_chained)
        step.add_done_callback(lambda _: self._end_step(task))
        return step

    def _end_step(self, task: Task) -> None:
        number = task.partition
        del self._steps[number]
        if self._free_task(number) is not task:
            return
        if task.was_handed_records:
            self._start_step(task, {})
        elif task.is_chained and task.next_offsets != task.committed:
            loop = asyncio.get_running_loop()
            self._timers[number] = loop.call_later(_LOOK_AGAIN_S, self._notice_pause, number)

    def _notice_pause(self, partition: int) -> None:
        if task := self._free_task(partition):
            self._start_step(task, {})

    async def _fetch(self, consumer: BatchConsumer) -> FetchedByPartition:
        if self._show_offsets.due() and self._tasks:
            served = self._tasks.values()
            committed = {tp: offset for task in served for tp, offset in _offsets(task).items()}
            await consumer.prove_membership(committed)
        if (steps := self._polled_steps()) and not self._idle_tasks():
            await asyncio.wait(steps, timeout=_POLL_S, return_when=asyncio.FIRST_COMPLETED)
        tasks = self._idle_tasks()
        self._polled_from = {tp: at for task in tasks for tp, at in task.to_fetch().items()}
        wait_s = _POLL_S
        if any(task.busy for task in tasks):
            wait_s = 0
        elif self._polled_steps() or any(task.next_offsets != task.committed for task in tasks):
            wait_s = _LOOK_AGAIN_S
        return await fetch(self._reader, self._polled_from, wait_s)

    def _polled_steps(self) -> list[asyncio.Task[None]]:
        """Those after which a task will want to fetch."""
        return [step.work for step in self._steps.values() if not step.is_chained]

    async def _follow_assignment(self, consumer: BatchConsumer) -> None:
        assigned: dict[int, list[TopicPartition]] = {}
        for partition in sorted(consumer.assigned(), key=lambda p: self._topics.index(p.topic)):
            assigned.setdefault(partition.partition, []).append(partition)
        for number, task in list(self._tasks.items()):
            if task.inputs != assigned.get(number):
                log.info("%s is given up", task, extra=task.fields)
                del self._tasks[number]
                task.stop()
                task.meter.retire()
                self._has_dropped_state = True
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
        is_stuck = any(now_s - step.began_s > _STUCK_S for step in self._steps.values())
        if not self._failed and not is_stuck:
            metrics.progress(self._role)

    def _free_dropped_state(self) -> None:
        """A stage refers to itself, so only a full collection frees it."""
        if self._has_dropped_state and self._collect.due():
            self._has_dropped_state = bool(self._failed)  # Those are still held.
            gc.collect()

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
            if was_served:
                task.stop()
            self._has_dropped_state = True
            known = task if task.committed else self._failed.get(task.partition, (task,))[0]
            pause_s = 0.0 if was_served and isinstance(error, Fenced) else _RETRY_S
            self._failed[task.partition] = (known, time.monotonic() + pause_s)
        except Exception as error:
            error.add_note(f"in {task}, at {task.committed}")
            self._stop_for(error)

    def _stop_for(self, error: Exception) -> None:
        self._stopped = True
        self._fail(error)


async def _step(task: Task, fetched: dict[str, Fetched]) -> None:
    await task.step(fetched | task.take_handed())
    for topic, found in fetched.items():
        task.ends[topic] = found.end_offset
    lag = (
        max(end, task.inboxes[topic].end) - task.committed[topic]
        for topic, end in task.ends.items()
    )
    task.meter.lag.set(sum(max(0, records) for records in lag))


def _offsets(task: Task) -> dict[TopicPartition, int]:
    return {partition: task.committed.get(partition.topic, 0) for partition in task.inputs}
