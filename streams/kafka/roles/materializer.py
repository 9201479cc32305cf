"""The role `materializer`, which writes the log topic into the warehouse.

The warehouse's manifest holds the position and is the fence, so rows and offsets commit together.
"""

import asyncio
import socket
import time
from contextlib import suppress
from math import inf
from pathlib import Path

import msgspec
from aiokafka import ConsumerRecord

from daimon.schemas.config import Config
from daimon.schemas.log import DeadLetter
from daimon.schemas.texts import Erased
from daimon.state import files
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.kafka.client.bookmarks import BookmarkTopic
from daimon.streams.kafka.log import LOG_ITEMS, count_new_items, envelope_of
from daimon.streams.kafka.roles.state_copier import StateTableCopier
from daimon.streams.kafka.texts import TopicTexts
from daimon.streams.kafka.worker.task import IDLE_S, PollingTask
from daimon.streams.kafka.worker.timing import IntervalTimer
from daimon.streams.texts import keys_in, with_texts
from daimon.streams.topology import MATERIALIZER

#: Each commit makes files, so it waits for this many rows, a `flush`, or the task's reserved time.
_COMMIT_ROWS = 20_000
#: Commits are spaced to take this share of a worker's time, within the two bounds below.
_COMMIT_TIME_SHARE = 0.05
_SOONEST_COMMIT_S = 0.25
_LATEST_COMMIT_S = 5.0
#: The pause after a poll that reached the end of the log, so that the next poll is larger.
_LINGER_S = 0.2


def _prepare_folder(config: Config) -> None:
    if config.shared_folder:
        files.share(Path(config.data))
    files.make_folder(Path(config.data))
    files.restrict_data_folder(Path(config.data))


class MaterializerTask(PollingTask):
    kind = MATERIALIZER

    async def restore(self) -> None:
        config = self.services.config
        root = warehouse_of(config.data)
        await asyncio.to_thread(_prepare_folder, config)
        self._texts = TopicTexts(self.cluster, self.partition, str(self))
        self._warehouse = await asyncio.to_thread(
            Warehouse, root, self.partition, self.cluster.history, keep_days=config.keep_rows_days
        )
        self._copier = StateTableCopier(self.services, self.partition, self._warehouse)
        self._bookmarks = BookmarkTopic(self.cluster) if config.keep_rows_days else None
        self._verify_timer = IntervalTimer(IDLE_S)
        self._woken = asyncio.Event()
        #: When the next commit is due, if there is anything to commit, and the last one's CPU time.
        self._commit_due_s = inf
        self._commit_cpu_s = 0.0
        await self.seek(self._warehouse.manifest.position.offsets)
        await self._copy_position_to_redis()

    async def serve(self) -> None:
        try:
            await super().serve()
        finally:
            self._copier.stop()

    def wake(self) -> None:
        super().wake()
        self._woken.set()

    def poll_timeout_s(self) -> float:
        return min(super().poll_timeout_s(), self._commit_due_s - time.monotonic())

    async def step(self, records: list[ConsumerRecord]) -> None:
        self._woken.clear()
        for record in await self.cluster.reassemble(records):
            await self._add(record)
            self.next_offsets[self.topic] = record.offset + 1
            if self._warehouse.pending >= _COMMIT_ROWS:
                await self.checkpoint()
            await asyncio.sleep(0)  # Advice may be waiting on the same loop.
        if records:
            self.next_offsets[self.topic] = records[-1].offset + 1  # The last may be a chunk.
        self._copier.advance(has_new_records=bool(records))
        if self.completes_flush(self.next_offsets) or self._is_commit_due():
            await self.checkpoint()
        elif records and self.next_offsets == self.ends and not self.is_flush_pending:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_S):
                    await self._woken.wait()
        if self._verify_timer.due():
            self._warehouse.verify()
            await self._copy_position_to_redis()

    async def _add(self, record: ConsumerRecord) -> None:
        warehouse = self._warehouse
        envelope = envelope_of(record)
        if new := count_new_items(envelope, warehouse.next_seq, record):
            items = LOG_ITEMS.read(envelope)
            if keys := keys_in(items):
                self._texts.mark_stale()
                await self._texts.fetch(keys)
            warehouse.add(envelope.first, with_texts(items, self._texts.copy) if keys else items)
            self.metrics.items.inc(new)
        elif envelope.is_from_retrieval:
            (item,) = LOG_ITEMS.read(envelope)
            if isinstance(item, Erased):
                self._copier.wait_for_retrieval(envelope.first)
                self._texts.copy.erase(item.keys)
                warehouse.erase(item)
            else:
                assert isinstance(item, DeadLetter)
                warehouse.add_dead_letter(envelope.first, item)

    @property
    def _has_uncommitted(self) -> bool:
        return self.next_offsets != self.committed or bool(self._warehouse.pending)

    def _is_commit_due(self) -> bool:
        if self._commit_due_s == inf and self._has_uncommitted:
            self._commit_due_s = self.services.warehouse_scheduler.commits.reserve(
                self._commit_cpu_s / _COMMIT_TIME_SHARE,
                soonest_s=_SOONEST_COMMIT_S,
                latest_s=_LATEST_COMMIT_S,
            )
        return time.monotonic() >= self._commit_due_s

    async def checkpoint(self) -> None:
        if self._has_uncommitted:
            if self._bookmarks:
                self._warehouse.bookmarks = await self._bookmarks.read_all()
            thread = self.services.warehouse_scheduler.committer
            await asyncio.get_running_loop().run_in_executor(thread, self._commit)
            self._commit_due_s = inf
            self.committed = dict(self.next_offsets)
            await self._copy_position_to_redis()

    def _commit(self) -> None:
        started_s = time.thread_time()
        with self.metrics.commit_seconds.time():
            self._warehouse.commit(dict(self.next_offsets))
        self._commit_cpu_s = time.thread_time() - started_s

    async def _copy_position_to_redis(self) -> None:
        """Publish the position for `daimon status`, which may run on another host."""
        await self.services.redis.hset(
            self.keys.task(self.kind.name, self.partition),
            mapping={
                "position": msgspec.json.encode(self._warehouse.manifest.position),
                "host": socket.gethostname(),
                "folder": str(self._warehouse.folder.resolve()),
            },
        )
