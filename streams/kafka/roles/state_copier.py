"""Copies one partition's state tables, such as markers, from Redis into the warehouse."""

import asyncio
import threading
import time
from collections.abc import Iterable, Iterator
from functools import partial

from daimon.schemas.state_rows import StateRow
from daimon.state.redis.checkpoints import read_position
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.writer import TableReplacement, Warehouse
from daimon.streams.kafka.worker.task import WorkerServices
from daimon.streams.state_tables import STATE_TABLE_SPECS, StateTableSpec
from daimon.streams.topology import TASK_OF_STAGE

#: The gap between copies grows with their rows, so that copying stays a small part of the work.
_GAP_S_PER_ROW = 0.004
_SCAN_ROWS = 2_000
#: Without pauses, the copying thread would take the GIL from the stages half of the time.
_ROWS_BETWEEN_PAUSES = 20
_PAUSE_S = 0.004


class StateTableCopier:
    """Builds copies in the background, and changes the warehouse only inside `advance`."""

    def __init__(self, services: WorkerServices, partition: int, warehouse: Warehouse) -> None:
        self._redis = services.redis
        self._keys = Keys(services.config.prefix)
        self._partition = partition
        self._warehouse = warehouse
        self._interval_s = services.config.held_interval
        self._scheduler = services.warehouse_scheduler
        #: A copy starts at its reserved time or once the log has been quiet, whichever is earlier.
        self._due_s = self._quiet_s = 0.0
        self._copying: asyncio.Task[list[TableReplacement]] | None = None
        self._has_stopped = threading.Event()
        #: By stage: how many log items its checkpoint covered at the last copy.
        self._copied: dict[str, int | None] = {}
        #: The sequence number of the last log item that erased memories.
        self._erased_at = -1

    def wait_for_retrieval(self, number: int) -> None:
        """Cancel any running copy, and copy no memories until retrieval is past item `number`."""
        self._erased_at = number
        self._copied.clear()
        if self._copying:
            self._copying.cancel()
            self._copying = None

    def advance(self, *, has_new_records: bool) -> None:
        """Start a copy that is due, or apply a finished copy. Raises the error of a failed copy."""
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
            self._copying.cancel()  # This also keeps asyncio from logging a failed copy.

    async def _copy_all(self) -> list[TableReplacement]:
        replacements = []
        rows = 0
        async with self._scheduler.copy_lock:
            for stage in dict.fromkeys(table.stage for table in STATE_TABLE_SPECS):
                for table, saved in await self._read_changed_tables(stage):
                    rows += len(saved)
                    copy = partial(table.replacement, self._warehouse, saved, self._throttled)
                    replacements.append(await asyncio.to_thread(copy))
        if time.monotonic() >= self._due_s:  # An early copy keeps the existing reservation.
            gap_s = rows * _GAP_S_PER_ROW
            self._due_s = self._scheduler.copies.reserve(gap_s, soonest_s=self._interval_s)
        return [replacement for replacement in replacements if replacement]

    def _throttled(self, rows: Iterable[StateRow]) -> Iterator[StateRow]:
        for count, row in enumerate(rows, 1):
            if count % _ROWS_BETWEEN_PAUSES == 0 and self._has_stopped.wait(_PAUSE_S):
                return  # The task has stopped, so the result is unused.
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
                return []  # Redis was emptied, so keep the previous copy.
        self._copied[stage] = covered
        return found

    async def _items_covered(self, stage: str) -> int | None:
        """Count the log items that the stage's checkpoint covers. Heartbeats do not change this."""
        key = self._keys.task(TASK_OF_STAGE[stage].name, self._partition)
        position = await read_position(self._redis, key)
        return position.read + position.written if position else None
