"""Reading views from Redis: one command, no lock, and a bounded wait."""

import time
from collections.abc import Sequence
from typing import Any

from redis import RedisError

from daimon.schemas.errors import Unavailable
from daimon.schemas.views import keeper_of
from daimon.state.redis.connections import connect_reader
from daimon.state.redis.keys import Keys

#: After a failure, calls fail at once for this long, so that an outage costs one timeout a
#: second and not one for each decision.
_REST_S = 1.0


class Cortex:
    def __init__(self, url: str, prefix: str, timeout_s: float) -> None:
        self._keys = Keys(prefix)
        self._resting_until_s = 0.0
        self._redis = connect_reader(url, timeout_s)

    def read(self, names: Sequence[str], *, certain: bool) -> list[bytes | None]:
        """As `Backend.views`."""
        if self._resting_until_s and time.monotonic() < self._resting_until_s:
            raise Unavailable("Redis is not answering")
        keys = [self._keys.view(name) for name in names]
        try:
            values: Any = self._redis.mget(keys) if keys[1:] else [self._redis.get(keys[0])]
            if any(values) or not certain:
                return list(values)
            # Both at one instant, or a rebuild that ends between them would pass for a new golem.
            stage = keeper_of(names[0])
            at_once = self._redis.pipeline()
            at_once.mget(keys)
            at_once.hvals(self._keys.ready(stage))
            values, ready = at_once.execute()
        except (RedisError, OSError) as error:
            self._resting_until_s = time.monotonic() + _REST_S
            raise Unavailable(f"Redis is not answering ({type(error).__name__})") from None
        if not any(values) and (not ready or len(ready) < int(ready[0])):
            what = "cortical state" if stage == "mood" else f"the state of {stage}"
            raise Unavailable(f"{what} is not built yet")
        return list(values)

    def close(self) -> None:
        self._redis.close()
