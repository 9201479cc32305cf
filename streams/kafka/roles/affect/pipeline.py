"""The role `affect`: one poll loop, and a Faust agent each for intake and the three folds.

    inputs -> intake -> journal -> appraisal -> contagion -> mood -> views in Redis
                                                                  -> outputs, log, checkpoint

The loop polls for all of the worker's partitions at once, and sends the result through the agents
as one batch. It polls again once mood has folded the batch, so no stage is mid-batch between polls.
When Kafka has acknowledged a journal record, intake passes it directly to the partition's task if
that task is in this worker. Other records are fetched from the journal, with the same result.

Each partition folds one bounded slice of its backlog per batch, so a price that reaches thousands
of golems delays the other partitions by only one slice.

The commit order. On the path to advice:

1. Intake appends to the journal, and waits for Kafka's acknowledgement.
2. The folds run, and one fenced Redis script writes the views that changed.

Then the write-behind loop, about every 50 ms, and at once for a request or a `flush`:

3. Sends the output events to the public topics.
4. Appends the numbered items to the log. So every logged row has had its output events sent.
5. Stores each task's checkpoint and renews its lease, in one fenced script.

A crash at any step is repaired by folding again from the checkpoint. Entries that intake journals
twice are dropped by their source and offset. Items that the log already has are skipped by their
sequence number, and at worst a subscriber gets an output twice. Views run ahead of the checkpoint,
so a new owner writes none until it has reached the journal's end as of its claim, or readers would
see time go back.

An error in any step fails only that task, which takes no part in later batches or writes. Its
`RoleRunner` reloads the task after an outage or a lost fence, and otherwise stops the worker.
"""

import asyncio
import time
from collections.abc import AsyncIterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import faust
from aiokafka import TopicPartition

from daimon.schemas.records import AffectItem
from daimon.state.redis.checkpoints import CheckpointStore, Command, Committer
from daimon.streams.kafka.chunking import Message
from daimon.streams.kafka.fetcher import Fetcher, PollResults
from daimon.streams.kafka.internals import LosslessChannel
from daimon.streams.kafka.producer import MessagesByPartition
from daimon.streams.kafka.roles.affect.folds import AffectTask
from daimon.streams.kafka.roles.affect.intake import IntakeTask
from daimon.streams.kafka.roles.affect.task import PendingWrites, PipelineContext, PipelineTask
from daimon.streams.kafka.worker.task import WorkerServices

_WRITE_EVERY_S = 0.05
#: After an idle period, writes wait this long, so that they do not compete with advice for a core.
_WRITE_DELAY_S = 0.005
#: When nothing changes, rounds of writes still renew the leases and check the fences this often.
_RENEW_EVERY_S = 0.5
_LONG_POLL_S = 0.5
_is_live = attrgetter("is_live")


@dataclass
class Batch:
    polled: PollResults
    #: By task: the previous agent's output, which is the next agent's input.
    items: dict[AffectTask, list[AffectItem]] = field(default_factory=dict)
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Pipeline:
    def __init__(self, services: WorkerServices) -> None:
        cluster = services.cluster
        self._fetcher = Fetcher(cluster.brokers, "affect", _LONG_POLL_S)
        self._producer = cluster.producer("write-behind")
        self.context = PipelineContext(Committer(services.redis), self._fetcher.wake)
        self._write_due = asyncio.Event()

    def declare_agents(self, app: faust.App) -> None:
        channels: list[Any] = [LosslessChannel(app) for _ in range(4)]
        polled, journalled, appraised, with_contagion = channels
        self._input_channel = polled

        @app.agent(polled, name="intake")
        async def intake(batches: AsyncIterable[Batch]) -> None:
            """Give each task its fetched records, and append new input to the journal."""
            async for batch in batches:
                for task in self.context.live():
                    with task.failing_on_error():
                        await task.receive(batch.polled)
                affect_tasks = {task.partition: task for task in self.context.live_of(AffectTask)}
                for intake_task in self.context.live_of(IntakeTask):
                    with intake_task.failing_on_error():
                        for partition, (offsets, record) in (await intake_task.journal()).items():
                            if partition in affect_tasks:
                                affect_tasks[partition].accept_journal_record(offsets, record)
                await journalled.put(batch)

        @app.agent(journalled, name="appraisal")
        async def appraisal(batches: AsyncIterable[Batch]) -> None:
            """Turn each partition's next slice of the journal into emotions."""
            async for batch in batches:
                for task in self.context.live_of(AffectTask):
                    if task.has_work:
                        with task.failing_on_error():
                            batch.items[task] = task.run_appraisal()
                await appraised.put(batch)

        @app.agent(appraised, name="contagion")
        async def contagion(batches: AsyncIterable[Batch]) -> None:
            """Pass every appraisal on, and add the emotions that siblings catch from it."""
            async for batch in batches:
                for task in filter(_is_live, batch.items):
                    with task.failing_on_error():
                        batch.items[task] = task.run_contagion(batch.items[task])
                await with_contagion.put(batch)

        @app.agent(with_contagion, name="mood")
        async def mood(batches: AsyncIterable[Batch]) -> None:
            """Fold the emotions into moods, and write the changed views to Redis."""
            async for batch in batches:
                views: dict[PipelineTask, list[Command]] = {}
                for task in filter(_is_live, batch.items):
                    with task.failing_on_error():
                        task.run_mood(batch.items[task])
                        if task.log.has_request:
                            self._write_due.set()
                        if commands := task.take_views():
                            views[task] = commands
                batch.done.set()  # The next poll need not wait for Redis.
                await self._commit(views)

    async def poll_forever(self) -> None:
        written_s = due_s = 0.0
        with closing(self._fetcher):
            while True:
                tasks, now_s = self.context.live(), time.monotonic()
                if now_s >= due_s or any(task.must_commit_now for task in tasks):
                    # Only between batches are all of a task's stages at the same offset.
                    for task in tasks:
                        with task.failing_on_error():
                            task.stage_checkpoint()
                    self._write_due.set()
                    written_s, due_s = now_s, now_s + _RENEW_EVERY_S
                if any(task.is_dirty for task in tasks):
                    due_s = min(due_s, max(written_s + _WRITE_EVERY_S, now_s + _WRITE_DELAY_S))
                has_work = any(task.has_work for task in tasks)
                wanted = {tp: at for task in tasks for tp, at in task.fetch_offsets().items()}
                polled = await self._fetcher.poll(wanted, 0 if has_work else due_s - now_s)
                if polled or has_work:
                    batch = Batch(polled)
                    await self._input_channel.put(batch)
                    await batch.done.wait()

    async def write_behind_forever(self) -> None:
        """Run steps 3 to 5 of the commit order for all tasks, whenever a write is due."""
        while True:
            await self._write_due.wait()
            self._write_due.clear()
            writes = {task: task.take_writes() for task in self.context.live()}
            # Check the fence first. A former owner that wakes from a pause could otherwise append
            # enough duplicates to hide the log's true end from the next owner.
            senders = (task for task, pending in writes.items() if pending.log)
            await self._commit({task: [] for task in senders if task.store.needs_verifying})
            await self._send({task: pending.outputs for task, pending in writes.items()})
            await self._send({task: pending.log for task, pending in writes.items()})
            await self._store_checkpoints(writes)

    async def _store_checkpoints(self, writes: Mapping[PipelineTask, PendingWrites]) -> None:
        started_s = time.monotonic()
        await self._commit({task: task.commit_commands(writes[task]) for task in writes})
        for task in filter(_is_live, writes):
            task.finish_writes(writes[task], time.monotonic() - started_s)

    async def _send(self, by_task: Mapping[PipelineTask, MessagesByPartition]) -> None:
        """Send all tasks' messages together, and fail each task that had a partition fail."""
        merged: dict[TopicPartition, list[Message]] = {}
        for task in filter(_is_live, by_task):
            for partition, messages in by_task[task].items():
                merged.setdefault(partition, []).extend(messages)
        errors: Mapping[TopicPartition, Exception]
        try:
            errors = (await self._producer.deliver(merged)).errors
        except Exception as error:
            errors = dict.fromkeys(merged, error)
        for partition, failure in errors.items():
            for task, routed in by_task.items():
                if partition in routed:
                    task.fail(failure)

    async def _commit(self, by_task: Mapping[PipelineTask, list[Command]]) -> None:
        """Run all tasks' commands in one script, and fail each task whose commands did not run."""
        tasks = {task.store: task for task in filter(_is_live, by_task)}
        writes = {store: by_task[task] for store, task in tasks.items()}
        errors: Mapping[CheckpointStore, Exception]
        try:
            errors = await self.context.committer.run(writes)
        except Exception as error:
            errors = dict.fromkeys(tasks, error)
        for store, failure in errors.items():
            tasks[store].fail(failure)
