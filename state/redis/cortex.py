"""Reading cortical state from Redis: one GET, no lock, and a bounded wait."""

import time

from redis import RedisError

from daimon.schemas.errors import Unavailable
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

    def read(self, golem: str) -> bytes | None:
        """None if no such golem is known. `Unavailable` if that cannot be told."""
        if self._resting_until_s and time.monotonic() < self._resting_until_s:
            raise Unavailable("Redis is not answering")
        key = self._keys.cortical(golem)
        try:
            if isinstance(value := self._redis.get(key), bytes):
                return value
            # Both at one instant, or a rebuild that ends between them would pass for a new golem.
            at_once = self._redis.pipeline()
            at_once.get(key)
            at_once.hvals(self._keys.ready)
            value, ready = at_once.execute()
        except (RedisError, OSError) as error:
            self._resting_until_s = time.monotonic() + _REST_S
            raise Unavailable(f"Redis is not answering ({type(error).__name__})") from None
        if isinstance(value, bytes):
            return value
        if not ready or len(ready) < int(ready[0]):
            raise Unavailable("cortical state is not built yet")
        return None

    def close(self) -> None:
        self._redis.close()
