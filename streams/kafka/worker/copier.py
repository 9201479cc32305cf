"""Copying what one partition's golems hold from the stages' checkpoints into the warehouse."""

import asyncio
import time

from daimon.state.redis.keys import Keys
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.held import HELD
from daimon.streams.kafka.worker.task import WorkerServices

#: The gap between copies grows with their rows, so that copying stays a small part of the work.
_GAP_S_PER_ROW = 0.001
_SCAN_ROWS = 2_000


class Copier:
    def __init__(self, services: WorkerServices, partition: int) -> None:
        self._redis = services.redis
        self._keys = Keys(services.config.prefix)
        self._partition = partition
        self._interval_s = services.config.held_interval
        self._turns = services.warehouse_timing.copies
        self._due_s = 0.0
        #: By stage: its position at the last copy.
        self._copied: dict[str, object] = {}

    async def copy_if_due(self, warehouse: Warehouse) -> None:
        if time.monotonic() < self._due_s:
            return
        rows = 0
        for stage in dict.fromkeys(table.stage for table in HELD):
            rows += await self._copy(stage, warehouse)
        self._due_s = self._turns.book(rows * _GAP_S_PER_ROW, soonest_s=self._interval_s)

    async def _copy(self, stage: str, warehouse: Warehouse) -> int:
        position = await self._position(stage)
        if position in (None, self._copied.get(stage)):
            return 0
        rows = 0
        key = self._keys.tables(stage, self._partition)
        for table in (table for table in HELD if table.stage == stage):
            scan = self._redis.hscan_iter(key, match=f"{table.prefix}*", count=_SCAN_ROWS)
            saved = {field.decode(): value async for field, value in scan}
            if await self._position(stage) is None:
                return rows  # Redis was emptied, so the last copy is better than this.
            await asyncio.to_thread(table.copy_to, warehouse, saved)
            rows += len(saved)
        self._copied[stage] = position
        return rows

    async def _position(self, stage: str) -> object:
        return await self._redis.hget(self._keys.task(stage, self._partition), "position")
