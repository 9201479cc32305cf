"""The copy of what golems hold goes on beside the materializer's steps, and ends with its task."""

import asyncio
from types import SimpleNamespace

from daimon.schemas.config import Config
from daimon.state.redis.connections import connect_redis
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.kafka.roles.state_copier import StateTableCopier
from daimon.streams.kafka.worker.timing import WarehouseScheduler


async def test_a_copy_ends_with_its_task(fleet, tmp_path):
    timing = WarehouseScheduler()
    async with connect_redis(fleet.stack.redis) as redis, timing.copy_lock:
        config = Config(prefix=fleet.prefix)
        services = SimpleNamespace(redis=redis, config=config, warehouse_scheduler=timing)
        copier = StateTableCopier(services, 0, Warehouse(tmp_path / "warehouse", 0, "a history"))
        before = asyncio.all_tasks()
        copier.advance(has_new_records=True)
        assert asyncio.all_tasks() > before

        copier.stop()
        await asyncio.sleep(0.01)

        assert asyncio.all_tasks() == before


async def test_a_copy_waits_for_its_turn_only_while_the_log_grows(fleet, tmp_path, monkeypatch):
    timing, reads = WarehouseScheduler(), []
    timing.copies.reserve(0, soonest_s=1_000)  # The next turn is far off.

    async def read(_, stage):
        reads.append(stage)
        return []

    async def copies_after_steps(*, has_new_records):
        for _ in range(40):
            copier.advance(has_new_records=has_new_records)
            await asyncio.sleep(0.01)
        return reads.count("retrieval")

    monkeypatch.setattr(StateTableCopier, "_read_changed_tables", read)
    config = Config(prefix=fleet.prefix, held_interval=0.1)
    services = SimpleNamespace(redis=None, config=config, warehouse_scheduler=timing)
    copier = StateTableCopier(services, 0, Warehouse(tmp_path / "warehouse", 0, "a history"))
    assert await copies_after_steps(has_new_records=True) == 1
    assert await copies_after_steps(has_new_records=False) > 1
    copier.stop()
