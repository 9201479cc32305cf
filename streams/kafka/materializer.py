"""The materializer: the log's topic into the warehouse, whose manifest holds its position."""

import asyncio
import socket

import msgspec

from daimon.schemas.records import LogItem
from daimon.state.redis_keys import Keys
from daimon.state.warehouse import Warehouse, warehouse_of
from daimon.streams import wire
from daimon.streams.kafka.lane import Fetched, Lane, Pace

#: Each commit makes a file, so rows gather for this long, until there are this many, or until
#: none has come for longer than a fetch waits.
_COMMIT_EVERY_S = 2.0
_COMMIT_ROWS = 20_000
_PAUSE_S = 0.15
_reader = wire.Reader(list[LogItem])


class MaterializerLane(Lane):
    async def restore(self) -> None:
        root = warehouse_of(self.services.config.data)
        self._warehouse = await asyncio.to_thread(
            Warehouse, root, self.partition, self.cluster.history
        )
        self._pace = Pace(_COMMIT_EVERY_S, _PAUSE_S)
        await self.resume_at(self._warehouse.manifest.position.offsets)
        await self._tell()

    async def step(self, fetched: dict[str, Fetched]) -> None:
        warehouse = self._warehouse
        for topic, (records, _, _) in fetched.items():
            for record in records:
                sealed = wire.envelope(record.value, f"offset {record.offset} of {topic}")
                if new := self.unseen(sealed, warehouse.read, record):
                    warehouse.add(sealed.first, _reader.read(sealed))
                    self.meter.items.inc(new)
                self.wanted[topic] = record.offset + 1
                if warehouse.pending >= _COMMIT_ROWS:
                    await self.close()
            if records:
                self.meter.observe_delay(records[0].timestamp)
        if self._pace.due(fed=any(found.records for found in fetched.values())):
            await self.close()
        if self._verify.due():
            warehouse.verify()
            await self._tell()

    async def close(self) -> None:
        if self.wanted != self.committed:
            with self.meter.commit_seconds.time():
                await asyncio.to_thread(self._warehouse.commit, dict(self.wanted))
            self.committed = dict(self.wanted)
            await self._tell()

    async def _tell(self) -> None:
        """A copy for `status`, which may run where the warehouse is not."""
        await self.services.redis.hset(
            Keys(self.services.config.prefix).lane(self.role, self.partition),
            mapping={
                "position": msgspec.json.encode(self._warehouse.manifest.position),
                "host": socket.gethostname(),
                "folder": str(self._warehouse.folder.resolve()),
            },
        )
