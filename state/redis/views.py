"""Reads views from Redis in one MGET, with no lock and a bounded wait.

Any Redis error raises `Unavailable`. With `require_ready`, so does a read that finds no view before
every partition has published its views, so that a rebuild is not taken for a new golem.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from redis import RedisError

from daimon.schemas.checkpoint import PartitionCounts
from daimon.schemas.config import DEFAULT_PARTITIONS
from daimon.schemas.errors import Unavailable
from daimon.state.redis.connections import connect_reader
from daimon.state.redis.keys import Keys

#: After a failure, calls fail at once for this long, so an outage costs one timeout a second.
_FAIL_FAST_S = 1.0

_decode_counts = msgspec.json.Decoder(PartitionCounts).decode


class ViewReader:
    def __init__(self, url: str, prefix: str, timeout_s: float) -> None:
        self._keys = Keys(prefix)
        self._fail_fast_until_s = 0.0
        self._counts = PartitionCounts(DEFAULT_PARTITIONS, 1)
        self._redis = connect_reader(url, timeout_s)

    def read(self, names: Sequence[str], *, require_ready: bool) -> list[bytes | None]:
        keys = [self._keys.view(name) for name in names]
        values = self._get(keys)
        return self._confirm_absent(keys) if require_ready and not any(values) else values

    def read_for(
        self, partition_among: Callable[[int], int], names: Sequence[str], *, require_ready: bool
    ) -> tuple[list[bytes | None], bool]:
        """Return a golem's views, and whether they are stale because a task's lease has expired.

        `partition_among` maps a partition count to the golem's partition.
        """
        keys = [self._keys.view(name) for name in names]
        while True:
            counts = self._counts
            leases = [self._keys.lease("intake", number) for number in range(counts.intakes)]
            leases.append(self._keys.lease("affect", partition_among(counts.partitions)))
            found = self._get(keys + leases)
            values, leases_found = found[: len(keys)], found[len(keys) :]
            # A client's first read guesses the partition counts, and the first lease corrects them.
            self._counts = _decode_counts(leases_found[0]) if leases_found[0] else counts
            if self._counts == counts:
                break
        if require_ready and not any(values):
            values = self._confirm_absent(keys)
        return values, not all(leases_found)

    def _get(self, keys: list[str]) -> list[bytes | None]:
        if self._fail_fast_until_s and time.monotonic() < self._fail_fast_until_s:
            raise Unavailable("Redis is not answering")
        try:
            values: Any = self._redis.mget(keys)
        except (RedisError, OSError) as error:
            raise self._outage(error) from None
        return list(values)

    def _confirm_absent(self, keys: list[str]) -> list[bytes | None]:
        # Read both in one transaction, or a rebuild that ends between them would go unnoticed.
        transaction = self._redis.pipeline()
        transaction.mget(keys)
        transaction.hvals(self._keys.ready)
        try:
            values, ready = transaction.execute()
        except (RedisError, OSError) as error:
            raise self._outage(error) from None
        if not any(values) and (not ready or len(ready) < int(ready[0])):
            raise Unavailable("cortical state is not built yet")
        return list(values)

    def _outage(self, error: Exception) -> Unavailable:
        self._fail_fast_until_s = time.monotonic() + _FAIL_FAST_S
        return Unavailable(f"Redis is not answering ({type(error).__name__})")

    def close(self) -> None:
        self._redis.close()
