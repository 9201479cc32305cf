"""Copying what one partition's golems hold from the stages' checkpoints into the warehouse."""

import asyncio
import threading
import time
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.state_rows import StateRow
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.writer import TableReplacement, Warehouse
from daimon.streams.kafka.worker.task import WorkerServices
from daimon.streams.state_tables import STATE_TABLE_SPECS, StateTableSpec
from daimon.streams.topology import TASK_OF_STAGE

#: The gap between copies grows with their rows, so that copying stays a small part of the work.
_GAP_S_PER_ROW = 0.004
_SCAN_ROWS = 2_000
#: Without rests, the thread would take half of the interpreter's time from the stages.
_ROWS_BETWEEN_PAUSES = 20
_PAUSE_S = 0.004


class StateTableCopier:
    """It works beside its task's steps, and changes the warehouse only within one."""

    def __init__(self, services: WorkerServices, partition: int, warehouse: Warehouse) -> None:
        self._redis = services.redis
        self._keys = Keys(services.config.prefix)
        self._partition = partition
        self._warehouse = warehouse
        self._interval_s = services.config.held_interval
        self._timing = services.warehouse_scheduler
        #: A copy starts at the earlier of two times: its booked turn, and the log going quiet.
        self._due_s = self._quiet_s = 0.0
        self._copying: asyncio.Task[list[TableReplacement]] | None = None
        self._has_stopped = threading.Event()
        #: By stage: its progress at the last copy.
        self._copied: dict[str, int | None] = {}
        #: The number of the log's last item that erased memories.
        self._erased_at = -1

    def wait_for_retrieval(self, number: int) -> None:
        """Drop any copy in the making, and copy no memories until retrieval is past that item."""
        self._erased_at = number
        self._copied.clear()
        if self._copying:
            self._copying.cancel()
            self._copying = None

    def advance(self, *, has_new_records: bool) -> None:
        """Begin a copy that is due, or give the warehouse one that is made. Raises its error."""
        if has_new_records or self._copying:
            self._quiet_s = time.monotonic() + self._interval_s
        if self._copying is None:
            if time.monotonic() >= min(self._due_s, self._quiet_s):
                self._copying = asyncio.create_task(self._copy_all())
        elif self._copying.done():
            for replacement in self._copying.result():
                self._warehouse.replace_table(replacement)
            self._copying = None

    def stop(self) -> None:
        self._has_stopped.set()
        if self._copying:
            self._copying.cancel()  # If it has failed, this also keeps asyncio from logging that.

    async def _copy_all(self) -> list[TableReplacement]:
        replacements = []
        rows = 0
        async with self._timing.copy_lock:
            for stage in dict.fromkeys(table.stage for table in STATE_TABLE_SPECS):
                for table, saved in await self._read_changed_tables(stage):
                    rows += len(saved)
                    copy = partial(table.replacement, self._warehouse, saved, self._throttled)
                    replacements.append(await asyncio.to_thread(copy))
        if time.monotonic() >= self._due_s:  # An early copy keeps the turn already booked.
            gap_s = rows * _GAP_S_PER_ROW
            self._due_s = self._timing.copies.reserve(gap_s, soonest_s=self._interval_s)
        return [replacement for replacement in replacements if replacement]

    def _throttled(self, rows: Iterable[StateRow]) -> Iterator[StateRow]:
        for count, row in enumerate(rows, 1):
            if count % _ROWS_BETWEEN_PAUSES == 0 and self._has_stopped.wait(_PAUSE_S):
                return  # Nobody will take the result.
            yield row

    async def _read_changed_tables(
        self, stage: str
    ) -> list[tuple[StateTableSpec, dict[str, bytes]]]:
        covered = await self._items_covered(stage)
        if covered in (None, self._copied.get(stage)):
            return []
        if stage == "retrieval" and covered is not None and covered <= self._erased_at:
            return []
        found = []
        key = self._keys.tables(TASK_OF_STAGE[stage].name, self._partition)
        start = TASK_OF_STAGE[stage].key_prefix(stage)
        for table in (table for table in STATE_TABLE_SPECS if table.stage == stage):
            scan = self._redis.hscan_iter(key, match=f"{start}{table.prefix}*", count=_SCAN_ROWS)
            saved = {field.decode().removeprefix(start): value async for field, value in scan}
            found.append((table, saved))
            if await self._items_covered(stage) is None:
                return []  # Redis was emptied, so the last copy is better than this.
        self._copied[stage] = covered
        return found

    async def _items_covered(self, stage: str) -> int | None:
        """How many log items the stage's checkpoint covers, which a heartbeat leaves unchanged."""
        key = self._keys.task(TASK_OF_STAGE[stage].name, self._partition)
        if stored := await self._redis.hget(key, "position"):
            position = msgspec.json.decode(stored, type=StreamPosition)
            return position.read + position.written
        return None
