"""The copy of what golems hold goes on beside the materializer's steps, and ends with its task."""

import asyncio
from types import SimpleNamespace

from daimon.schemas.config import Config
from daimon.state.redis.connections import connect_redis
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.kafka.roles.copier import Copier
from daimon.streams.kafka.worker.timing import WarehouseTiming


async def test_a_copy_ends_with_its_task(fleet, tmp_path):
    timing = WarehouseTiming()
    async with connect_redis(fleet.stack.redis) as redis, timing.one_copy_at_a_time:
        config = Config(prefix=fleet.prefix)
        services = SimpleNamespace(redis=redis, config=config, warehouse_timing=timing)
        copier = Copier(services, 0, Warehouse(tmp_path / "warehouse", 0, "a history"))
        before = asyncio.all_tasks()
        copier.advance(has_news=True)
        assert asyncio.all_tasks() > before

        copier.stop()
        await asyncio.sleep(0.01)

        assert asyncio.all_tasks() == before


async def test_a_copy_waits_for_its_turn_only_while_the_log_grows(fleet, tmp_path, monkeypatch):
    timing, reads = WarehouseTiming(), []
    timing.copies.book(0, soonest_s=1_000)  # The next turn is far off.

    async def read(_, stage):
        reads.append(stage)
        return []

    async def copies_after_steps(*, has_news):
        for _ in range(40):
            copier.advance(has_news=has_news)
            await asyncio.sleep(0.01)
        return reads.count("retrieval")

    monkeypatch.setattr(Copier, "_read_if_changed", read)
    config = Config(prefix=fleet.prefix, held_interval=0.1)
    services = SimpleNamespace(redis=None, config=config, warehouse_timing=timing)
    copier = Copier(services, 0, Warehouse(tmp_path / "warehouse", 0, "a history"))
    assert await copies_after_steps(has_news=True) == 1
    assert await copies_after_steps(has_news=False) > 1
    copier.stop()
