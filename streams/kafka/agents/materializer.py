"""The materializer: the log's topic into the warehouse, whose manifest holds its position."""

import asyncio
import socket
from typing import Any, ClassVar

import faust
import msgspec

from daimon.schemas.log import DeadLetter
from daimon.schemas.records import LogItem
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.journal import wire
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.task import Fetched, Pace, Task
from daimon.streams.topology import MATERIALIZER

#: Each commit makes a file, so rows gather for this long, until there are this many, or until
#: none has come for longer than a fetch waits.
_COMMIT_EVERY_S = 2.0
_COMMIT_ROWS = 20_000
_PAUSE_S = 0.15
_reader = wire.Reader(list[LogItem])
_letters = wire.Reader(tuple[DeadLetter])


class MaterializerTask(Task):
    role = MATERIALIZER
    # Nobody waits on it by the millisecond, so let records gather.
    fetch_options: ClassVar = {"fetch_max_wait_ms": 100, "fetch_min_bytes": 1024 * 1024}

    async def restore(self) -> None:
        root = warehouse_of(self.services.config.data)
        self._warehouse = await asyncio.to_thread(
            Warehouse, root, self.partition, self.cluster.history
        )
        self._pace = Pace(_COMMIT_EVERY_S, _PAUSE_S)
        await self.resume_at(self._warehouse.manifest.position.offsets)
        await self._copy_position_to_redis()

    async def step(self, fetched: dict[str, Fetched]) -> None:
        warehouse = self._warehouse
        for topic, (records, _, _) in fetched.items():
            for record in await self.cluster.whole_records(records):
                sealed = wire.envelope(record.value, f"offset {record.offset} of {topic}")
                if new := self.unseen(sealed, warehouse.read, record):
                    warehouse.add(sealed.first, _reader.read(sealed))
                    self.meter.items.inc(new)
                elif not sealed.count:
                    warehouse.add_letter(sealed.first, *_letters.read(sealed))
                self.next_offsets[topic] = record.offset + 1
                if warehouse.pending >= _COMMIT_ROWS:
                    await self.checkpoint()
            if records:
                self.next_offsets[topic] = records[-1].offset + 1  # It may be a piece.
                self.meter.observe_delay(records[0].timestamp)
        if self._pace.due(fed=any(found.records for found in fetched.values())):
            await self.checkpoint()
        if self._verify.due():
            warehouse.verify()
            await self._copy_position_to_redis()

    async def checkpoint(self) -> None:
        if self.next_offsets != self.committed:
            with self.meter.commit_seconds.time():
                await asyncio.to_thread(self._warehouse.commit, dict(self.next_offsets))
            self.committed = dict(self.next_offsets)
            await self._copy_position_to_redis()

    async def _copy_position_to_redis(self) -> None:
        """For `status`, which may run where the warehouse is not."""
        await self.services.redis.hset(
            Keys(self.services.config.prefix).task(self.role.name, self.partition),
            mapping={
                "position": msgspec.json.encode(self._warehouse.manifest.position),
                "host": socket.gethostname(),
                "folder": str(self._warehouse.folder.resolve()),
            },
        )


@stage_agent(MaterializerTask)
async def materializer(stream: faust.StreamT[Any]) -> None:
    """Writes the log as Parquet parts, for DuckDB."""
    async for poll in polls(stream):
        await poll.process()
