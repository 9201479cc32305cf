"""Finds the ledger's quarantines without reading the whole ledger at each restore.

Most of the ledger records which rows of which files were sent, and it grows for ever. So Redis
caches the quarantines up to some offset, and a restore reads only later records. The ledger is
append-only, so the cache is valid whichever worker wrote it and however old it is.
"""

import asyncio

import msgspec
from redis.asyncio import Redis

from daimon.state.redis.keys import Keys
from daimon.streams.journal.quarantine import is_quarantine, keys_for
from daimon.streams.kafka.cluster import Cluster


class _Summary(msgspec.Struct):
    history: str
    next_offset: int = 0
    #: The origins that are quarantined, by their key in the ledger.
    origins: dict[str, list[str]] = {}


class Quarantines:
    def __init__(self, cluster: Cluster, redis: Redis) -> None:
        self._cluster = cluster
        self._redis = redis
        self._key = Keys(cluster.config.prefix).quarantines
        # A worker's tasks restore together, and the lock lets one read serve them all.
        self._read_lock = asyncio.Lock()

    async def of(self, stage: str, partition: int) -> set[str]:
        """Return the origins of the records that `stage` must skip in `partition`."""
        async with self._read_lock:
            origins = (await self._caught_up()).origins
        return {origin for key in keys_for(stage, partition) for origin in origins.get(key, ())}

    async def _caught_up(self) -> _Summary:
        ledger = self._cluster.ledger
        stored = await self._redis.get(self._key)
        end = (await self._cluster.end_offsets([ledger]))[ledger]
        summary = msgspec.json.decode(stored, type=_Summary) if stored else None
        if not summary or summary.history != self._cluster.history or summary.next_offset > end:
            summary = _Summary(self._cluster.history)
        if summary.next_offset < end:
            async for record in self._cluster.read(ledger, summary.next_offset, end):
                if is_quarantine(key := record.key.decode()):
                    summary.origins.setdefault(key, []).append(record.value.decode())
            summary.next_offset = end
            await self._redis.set(self._key, msgspec.json.encode(summary))
        return summary
