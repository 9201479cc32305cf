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
        copier.advance()
        assert asyncio.all_tasks() > before

        copier.stop()
        await asyncio.sleep(0.01)

        assert asyncio.all_tasks() == before
