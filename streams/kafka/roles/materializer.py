"""The materializer: the log's topic into the warehouse, whose manifest holds its position."""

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
from daimon.streams.kafka.log import ITEMS, envelope_of
from daimon.streams.kafka.roles.copier import Copier
from daimon.streams.kafka.texts import TopicTexts
from daimon.streams.kafka.worker.task import IDLE_S, PollingTask
from daimon.streams.kafka.worker.timing import Every
from daimon.streams.texts import keys_in, with_texts
from daimon.streams.topology import MATERIALIZER

#: Each commit makes files, so rows gather until there are this many, until a `flush` asks for
#: them, or until the task's turn.
_COMMIT_ROWS = 20_000
#: Turns are spaced so that commits take this share of a worker's time, within these bounds.
_COMMIT_SHARE = 0.05
_SOONEST_COMMIT_S = 0.25
_LATEST_COMMIT_S = 5.0
#: After a poll that reached the end of the log, so that the next brings more at once.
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
        self._copier = Copier(self.services, self.partition, self._warehouse)
        self._bookmarks = BookmarkTopic(self.cluster) if config.keep_rows_days else None
        self._verify = Every(IDLE_S)
        self._hurry = asyncio.Event()
        #: When its next commit is due, if it has anything to commit; and the CPU time of the last.
        self._turn_s = inf
        self._commit_s = 0.0
        await self.resume_at(self._warehouse.manifest.position.offsets)
        await self._copy_position_to_redis()

    async def serve(self) -> None:
        try:
            await super().serve()
        finally:
            self._copier.stop()

    def wake(self) -> None:
        super().wake()
        self._hurry.set()

    def longest_wait_s(self) -> float:
        return min(super().longest_wait_s(), self._turn_s - time.monotonic())

    async def step(self, records: list[ConsumerRecord]) -> None:
        self._hurry.clear()
        for record in await self.cluster.whole_records(records):
            await self._add(record)
            self.next_offsets[self.topic] = record.offset + 1
            if self._warehouse.pending >= _COMMIT_ROWS:
                await self.checkpoint()
            await asyncio.sleep(0)  # Advice may be waiting on the same loop.
        if records:
            self.next_offsets[self.topic] = records[-1].offset + 1  # It may be a piece.
        self._copier.advance(has_news=bool(records))
        if self.owes_flush(self.next_offsets) or self._has_turn_come():
            await self.checkpoint()
        elif records and self.next_offsets == self.ends and not self.is_awaited:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_S):
                    await self._hurry.wait()
        if self._verify.due():
            self._warehouse.verify()
            await self._copy_position_to_redis()

    async def _add(self, record: ConsumerRecord) -> None:
        warehouse = self._warehouse
        sealed = envelope_of(record)
        if new := self.count_unseen(sealed, warehouse.next_seq, record):
            items = ITEMS.read(sealed)
            if keys := keys_in(items):
                self._texts.expect_more()
                await self._texts.fetch(keys)
            warehouse.add(sealed.first, with_texts(items, self._texts.copy) if keys else items)
            self.meter.items.inc(new)
        elif sealed.is_dead_letter:
            (letter,) = ITEMS.read(sealed)
            if isinstance(letter, Erased):
                self._copier.wait_for_retrieval(sealed.first)
                self._texts.copy.erase(letter.keys)
                warehouse.erase(letter)
            else:
                assert isinstance(letter, DeadLetter)
                warehouse.add_dead_letter(sealed.first, letter)

    @property
    def _has_news(self) -> bool:
        return self.next_offsets != self.committed or bool(self._warehouse.pending)

    def _has_turn_come(self) -> bool:
        if self._turn_s == inf and self._has_news:
            self._turn_s = self.services.warehouse_timing.commits.book(
                self._commit_s / _COMMIT_SHARE,
                soonest_s=_SOONEST_COMMIT_S,
                latest_s=_LATEST_COMMIT_S,
            )
        return time.monotonic() >= self._turn_s

    async def checkpoint(self) -> None:
        if self._has_news:
            if self._bookmarks:
                self._warehouse.bookmarks = await self._bookmarks.read_all()
            thread = self.services.warehouse_timing.committer
            await asyncio.get_running_loop().run_in_executor(thread, self._commit)
            self._turn_s = inf
            self.committed = dict(self.next_offsets)
            await self._copy_position_to_redis()

    def _commit(self) -> None:
        started_s = time.thread_time()
        with self.meter.commit_seconds.time():
            self._warehouse.commit(dict(self.next_offsets))
        self._commit_s = time.thread_time() - started_s

    async def _copy_position_to_redis(self) -> None:
        """For `status`, which may run where the warehouse is not."""
        await self.services.redis.hset(
            self.keys.task(self.kind.name, self.partition),
            mapping={
                "position": msgspec.json.encode(self._warehouse.manifest.position),
                "host": socket.gethostname(),
                "folder": str(self._warehouse.folder.resolve()),
            },
        )
