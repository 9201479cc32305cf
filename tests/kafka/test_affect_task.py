"""The folds' task on real servers, driven step by step through orders that load seldom gives."""

import json

import pytest
from aiokafka import TopicPartition

from daimon.processors.intake.admit import admit
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import InputRecord
from daimon.schemas.settings import Settings
from daimon.state.redis.checkpoints import Committer
from daimon.state.redis.connections import connect_redis
from daimon.streams.kafka.client import progress
from daimon.streams.kafka.fetcher import Fetcher
from daimon.streams.kafka.journal import write_journal
from daimon.streams.kafka.roles.affect import folds
from daimon.streams.kafka.roles.affect.task import PipelineContext
from daimon.streams.kafka.worker.metrics import TaskMetrics
from daimon.streams.kafka.worker.quarantines import Quarantines
from daimon.streams.kafka.worker.task import WorkerServices
from tests.kafka.test_stalls import clade_in
from tests.kafka.test_transport import poll_until_answered
from tests.operations.support import outcome


class Bench:
    def __init__(self, cluster, redis):
        self.cluster, self.redis, self._offset = cluster, redis, 0
        self.partition = TopicPartition(cluster.topics.name("journal"), 0)
        self.clades = [clade_in(0, stem, cluster.partitions) for stem in "abc"]

    async def journal(self, *events):
        """As one record."""
        items = []
        for event in events:
            self._offset += 1
            arrival = InputRecord("test/0", self._offset, 1_000, json.dumps(event).encode())
            admitted = admit(arrival, parser_for(Settings()))
            items.append((admitted.entry, admitted.partition_key))
        await write_journal(self.cluster, self.cluster.producer("test"), items)

    async def claim(self):
        cluster, redis = self.cluster, self.redis
        quarantines = Quarantines(cluster, redis)
        services = WorkerServices(cluster.config, None, cluster, redis, None, quarantines, None)
        context = PipelineContext(Committer(redis), lambda: None)
        task = folds.AffectTask(context, services, [self.partition], TaskMetrics("affect", 0))
        await task.restore()
        return task

    async def fetch(self, offset):
        fetcher = Fetcher(self.cluster.brokers, "test", 0.01)
        return await poll_until_answered(fetcher, {self.partition: offset})


@pytest.fixture
async def bench(cluster, stack):
    await cluster.ensure_topics()
    async with connect_redis(stack.redis) as redis:
        yield Bench(cluster, redis)


async def fold_slice(task):
    task.run_mood(task.run_contagion(task.run_appraisal()))
    await task.store.run(*task.take_views())


async def test_a_reloaded_task_ignores_a_poll_that_was_for_its_predecessor(bench):
    for _ in range(3):
        await bench.journal(outcome(f"{bench.clades[0]}/ann", 1))
    task = await bench.claim()
    for offset in (2, 3, 0):
        await task.receive(await bench.fetch(offset))
    await fold_slice(task)
    cortical = await bench.redis.get(task.keys.cortical(f"{bench.clades[0]}/ann"))
    assert json.loads(cortical)["advice"]["tick"] == 3


async def test_a_flush_is_not_over_while_a_new_owner_withholds_its_views(bench):
    await bench.journal(outcome(f"{bench.clades[0]}/ann", 1))
    first = await bench.fetch(0)
    await bench.journal(outcome(f"{bench.clades[0]}/ann", 1))
    task = await bench.claim()
    lags = []
    for polled in (first, await bench.fetch(1)):
        await task.receive(polled)
        await fold_slice(task)
        task.stage_checkpoint()
        await task.store.run(*task.commit_commands(task.take_writes()))
        found = await progress.lag(bench.cluster, bench.redis, "affect", {bench.partition: 1})
        lags.append(found.lag)
    assert lags == [1, 0]


async def test_a_fan_out_is_logged_only_once_no_part_of_it_can_fail(bench, monkeypatch):
    position = {"type": "strategy.position", "asset": "BTC", "exposure": 1, "ts": 1}
    await bench.journal(*(position | {"golem": f"{clade}/ann"} for clade in bench.clades))
    task = await bench.claim()
    await task.receive(await bench.fetch(0))
    await fold_slice(task)
    task.take_writes()

    monkeypatch.setattr(folds, "_SLICE_SIZE", 1)
    await bench.journal({"type": "market.price", "asset": "BTC", "price": 100, "ts": 60})
    await task.receive(await bench.fetch(1))
    logged = []
    for _ in ("its row of `events`", *bench.clades):
        await fold_slice(task)
        logged.append(bool(task.take_writes().log))
    assert logged == [False, False, False, True]
