"""Runs one role in one worker, with a task for each partition that the consumer group assigns.

After an outage or a lost fence (`TRANSIENT_ERRORS`), only the task concerned is discarded, and a
new task claims the partition and loads it. Any other error stops the worker.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from redis import RedisError

from daimon.schemas.checkpoint import FlushRequest
from daimon.schemas.errors import Fenced, StageFailed, Unavailable
from daimon.streams.kafka.internals import App
from daimon.streams.kafka.worker.metrics import TaskMetrics
from daimon.streams.kafka.worker.task import Task, WorkerServices
from daimon.streams.kafka.worker.timing import IntervalTimer

log = logging.getLogger(__name__)

TRANSIENT_ERRORS = (Fenced, Unavailable, KafkaError, RedisError, OSError)
_TICK_S = 1.0
_RETRY_S = 1.0
_COMMIT_OFFSETS_EVERY_S = 10.0
_COLLECT_EVERY_S = 10.0

TaskFactory = Callable[[WorkerServices, list[TopicPartition], TaskMetrics], Task]
#: A kind of task, by name, and a partition.
_TaskId = tuple[str, int]


class RoleRunner:
    """`factories` has an entry for each kind of task in the role. `fail` stops the worker."""

    def __init__(
        self,
        services: WorkerServices,
        role: str,
        factories: Mapping[str, TaskFactory],
        fail: Callable[[Exception], None],
    ) -> None:
        self._services = services
        self._role = role
        self._factories = factories
        self._fail = fail
        topics = services.cluster.topics
        self._kinds = {topic: kind for kind in factories for topic in topics.inputs(kind)}
        self.app = App(services.config, role, list(self._kinds))
        self.app.on_partitions_assigned.connect(self._on_assigned, weak=False)
        self._has_joined = False
        self._is_draining = False
        self._changed = asyncio.Event()
        self._supervisors: dict[_TaskId, tuple[asyncio.Task[None], TaskMetrics]] = {}
        #: The tasks that are being served. A task that is still loading is not listed.
        self._tasks: dict[_TaskId, Task] = {}
        self._has_dropped_state = False

    async def run(self) -> None:
        """Follow the assignment, and keep the role's health up to date, until cancelled."""
        commit_offsets = IntervalTimer(_COMMIT_OFFSETS_EVERY_S)
        collect = IntervalTimer(_COLLECT_EVERY_S)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_S):
                    await self._changed.wait()
            self._changed.clear()
            if self.app.crashed:
                raise StageFailed(f"Faust stopped: {self.app.crash_reason!r}")
            if self._has_joined:
                self._follow_assignment()
            self._update_health()
            if self._has_dropped_state and collect.due():
                self._has_dropped_state = False
                gc.collect()  # A stage refers to itself, so only a full collection frees it.
            if commit_offsets.due() and self._tasks:
                with suppress(*TRANSIENT_ERRORS):
                    async with asyncio.timeout(_TICK_S):
                        await self.app.commit_group_offsets(
                            _committed_offsets(*self._tasks.values())
                        )

    def request_flush(self, request: FlushRequest) -> None:
        if task := self._tasks.get((request.task, request.partition)):
            task.request_flush(request.offsets)

    async def drain(self) -> None:
        """Have every task commit, take a snapshot and end."""
        self._is_draining = True
        for task in self._tasks.values():
            task.stop(drain=True)
        await asyncio.gather(*(self._supervisors[name][0] for name in self._tasks))

    async def _on_assigned(self, *_: object, **__: object) -> None:
        self._has_joined = True
        self._changed.set()

    def _assignment(self) -> dict[_TaskId, list[TopicPartition]]:
        order = list(self._kinds)
        assigned: dict[_TaskId, list[TopicPartition]] = {}
        for partition in sorted(self.app.assigned(), key=lambda tp: order.index(tp.topic)):
            task_id = (self._kinds[partition.topic], partition.partition)
            assigned.setdefault(task_id, []).append(partition)
        return {} if self._is_draining else assigned

    def _follow_assignment(self) -> None:
        """Stop the tasks of revoked partitions and start new ones. Other tasks keep running."""
        assigned = self._assignment()
        for task_id, task in self._tasks.items():
            if task.inputs != assigned.get(task_id) and not task.is_stopping:
                log.info("%s is given up", task, extra=task.metrics.log_fields)
                task.stop()
        for task_id in assigned.keys() - self._supervisors.keys():
            metrics = TaskMetrics(*task_id)
            supervisor = asyncio.create_task(self._supervise(task_id, metrics))
            self._supervisors[task_id] = (supervisor, metrics)

    def _update_health(self) -> None:
        health = self._services.health
        ready = sum(task.is_ready for task in self._tasks.values())
        health.readiness[self._role] = self._has_joined and ready == len(self._supervisors)
        record_progress = (metrics.progressed_s for _, metrics in self._supervisors.values())
        if self._has_joined:
            health.progressed_s[self._role] = min(record_progress, default=time.monotonic())
        for task in self._tasks.values():
            task.metrics.lag.set(task.lag)

    async def _supervise(self, task_id: _TaskId, metrics: TaskMetrics) -> None:
        """Run one task after another on a partition, for as long as it is assigned."""
        last_offsets: dict[TopicPartition, int] = {}
        while inputs := self._assignment().get(task_id):
            task = self._factories[task_id[0]](self._services, inputs, metrics)
            pause_s = 0.0
            try:
                await self._claim(task, last_offsets)
                if self._assignment().get(task_id) == inputs:
                    self._tasks[task_id] = task
                    self._changed.set()
                    await task.serve()
            except TRANSIENT_ERRORS as error:
                kind = type(error).__name__
                log.warning("%s will reload: %s: %s", task, kind, error, extra=metrics.log_fields)
                pause_s = 0.0 if task_id in self._tasks and type(error) is Fenced else _RETRY_S
            except Exception as error:
                error.add_note(f"in {task}, at {task.committed}")
                self._fail(error)
                return  # The supervisor stays listed, so that no other replaces it.
            finally:
                self._tasks.pop(task_id, None)
            last_offsets = _committed_offsets(task) if task.committed else last_offsets
            del task
            self._has_dropped_state = True
            await asyncio.sleep(pause_s)
        del self._supervisors[task_id]
        metrics.remove_gauges()

    async def _claim(self, task: Task, last_offsets: dict[TopicPartition, int]) -> None:
        # A worker that was frozen still believes in its old assignment, but Kafka refuses its
        # offset commits. So commit before the claim, to spare the new owner, and again after it.
        if last_offsets:
            await self.app.commit_group_offsets(last_offsets)
        started_s = time.monotonic()
        await task.restore()
        await self.app.commit_group_offsets(_committed_offsets(task))
        task.metrics.restores.inc()
        took_s = time.monotonic() - started_s
        fields = task.metrics.log_fields
        log.info("%s is served, after %.2f s of restoring", task, took_s, extra=fields)


def _committed_offsets(*tasks: Task) -> dict[TopicPartition, int]:
    return {tp: task.committed.get(tp.topic, 0) for task in tasks for tp in task.inputs}
