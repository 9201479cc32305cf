"""The role `affect`: one poll loop, and a Faust agent each for intake and the three folds.

    inputs -> intake -> journal -> appraisal -> contagion -> mood -> views in Redis
                                                                  -> outputs, log, checkpoint

Theory of operation

The loop polls for all of the worker's partitions at once, and sends what came down the agents as
one batch. It polls again when the batch has left mood, so between batches nothing is in flight.
Intake hands each journal record that Kafka has acknowledged straight to its partition, if that is
in this worker. A partition fetches whatever it was not handed, with the same result.

Each partition folds one slice of its backlog in a batch. So partitions take turns, and a price that
reaches thousands of golems holds up the others only for a slice.

The commit order

On the path to advice:

1. Intake appends to the journal, and waits for Kafka's acknowledgement.
2. The folds run, and one fenced script writes the views that changed.

Behind it, about every 50 ms, and at once for a request or a `flush`:

3. The outputs go to the public topics.
4. The log gets the numbered items. Whatever the log has was therefore announced.
5. One fenced script stores each task's checkpoint, and renews its lease.

A crash at any step is repaired by folding again from the checkpoint. Entries that intake journals
twice are dropped by their source and offset. Items that the log already has are skipped by their
number, and at worst a subscriber gets an output twice. Views run ahead of the checkpoint, so a new
owner writes none until it has folded the whole journal: otherwise readers would see time go back.

An error in any step voids that task: it takes no part in later batches or writes, and its runner
loads it afresh. The worker's other partitions go on.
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
#: After a quiet spell, so that the writes do not compete with the advice for a core.
_WRITE_DELAY_S = 0.005
#: Between rounds of writes when nothing has changed. Those renew the leases and check the fences.
_RENEW_EVERY_S = 0.5
_LONG_POLL_S = 0.5
_is_live = attrgetter("is_live")


@dataclass
class Batch:
    polled: PollResults
    #: By partition: what the next agent folds.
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
        polled, journalled, appraised, felt = channels
        self._input_channel = polled

        @app.agent(polled, name="intake")
        async def intake(batches: AsyncIterable[Batch]) -> None:
            """Checks and stamps what users publish, and journals it in one order."""
            async for batch in batches:
                for task in self.context.live():
                    with task.failing_on_error():
                        await task.receive(batch.polled)
                partitions = {task.partition: task for task in self.context.live_of(AffectTask)}
                for source in self.context.live_of(IntakeTask):
                    with source.failing_on_error():
                        for number, (offsets, record) in (await source.journal()).items():
                            if number in partitions:
                                partitions[number].accept_journal_record(offsets, record)
                await journalled.put(batch)

        @app.agent(journalled, name="appraisal")
        async def appraisal(batches: AsyncIterable[Batch]) -> None:
            """Turns each partition's next slice of the journal into emotions."""
            async for batch in batches:
                for task in self.context.live_of(AffectTask):
                    if task.has_work:
                        with task.failing_on_error():
                            batch.items[task] = task.run_appraisal()
                await appraised.put(batch)

        @app.agent(appraised, name="contagion")
        async def contagion(batches: AsyncIterable[Batch]) -> None:
            """Passes every appraisal on, and adds what siblings catch from it."""
            async for batch in batches:
                for task in filter(_is_live, batch.items):
                    with task.failing_on_error():
                        batch.items[task] = task.run_contagion(batch.items[task])
                await felt.put(batch)

        @app.agent(felt, name="mood")
        async def mood(batches: AsyncIterable[Batch]) -> None:
            """Folds own and caught feelings into moods, and publishes the advice."""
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
                    # Here, because only between batches are all of a task's stages at one offset.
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
        while True:
            await self._write_due.wait()
            self._write_due.clear()
            writes = {task: task.take_writes() for task in self.context.live()}
            # An owner that wakes from a long pause must stop here, and not only at its commit: a
            # run of repeats would hide the true end of the log from the next owner.
            senders = (task for task, own in writes.items() if own.log)
            await self._commit({task: [] for task in senders if task.store.needs_verifying})
            await self._send({task: own.outputs for task, own in writes.items()})
            await self._send({task: own.log for task, own in writes.items()})
            await self._store_checkpoints(writes)

    async def _store_checkpoints(self, writes: Mapping[PipelineTask, PendingWrites]) -> None:
        started_s = time.monotonic()
        await self._commit({task: task.commit_commands(own) for task, own in writes.items()})
        for task in filter(_is_live, writes):
            task.finish_writes(writes[task], time.monotonic() - started_s)

    async def _send(self, by_task: Mapping[PipelineTask, MessagesByPartition]) -> None:
        """Send for all tasks together, and void those whose messages did not all arrive."""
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
        """Run all tasks' commands in one script, and void those whose commands did not run."""
        tasks = {task.store: task for task in filter(_is_live, by_task)}
        errors: Mapping[CheckpointStore, Exception]
        try:
            errors = await self.context.committer.run(
                {s: by_task[task] for s, task in tasks.items()}
            )
        except Exception as error:
            errors = dict.fromkeys(tasks, error)
        for store, failure in errors.items():
            tasks[store].fail(failure)
