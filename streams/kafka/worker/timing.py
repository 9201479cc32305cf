"""When a task does the work that it does only now and then."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from daimon.schemas.pad import clamp

#: A gap this long between records is taken for a pause. It is longer than the gaps between a busy
#: worker's batches, and than the materializer's fetch waits.
PAUSE_S = 0.15


class Every:
    """True once in each interval."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._last_s = time.monotonic()

    def due(self) -> bool:
        now_s = time.monotonic()
        if due := now_s - self._last_s >= self._interval_s:
            self._last_s = now_s
        return due


class Pause:
    """A gap in records. If tasks share one, it comes only when none of them gets any."""

    def __init__(self, length_s: float) -> None:
        self._length_s = length_s
        self._fed_s = 0.0
        self._coming = 0

    def has_come(self, *, fed: bool) -> bool:
        if fed:
            self._fed_s = time.monotonic()
        return not self._coming and time.monotonic() - self._fed_s >= self._length_s

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """While records are being made, however long that takes."""
        self._coming += 1
        try:
            yield
        finally:
            self._coming -= 1
            self._fed_s = time.monotonic()


class Turns:
    """Spaces out work that each of a worker's partitions repeats, so that advice is not held up.

    A task books its next turn after those that the others have booked.
    So they seldom work at once, and the more of them there are, the less often each does, until
    the latest time that a task can accept.
    """

    def __init__(self) -> None:
        self._last_s = -inf

    def book(self, gap_s: float, *, soonest_s: float, latest_s: float = inf) -> float:
        """The time of a turn that is `gap_s` after the last one booked. The bounds are from now."""
        now_s = time.monotonic()
        self._last_s = clamp(self._last_s + gap_s, now_s + soonest_s, now_s + latest_s)
        return self._last_s


class WarehouseTiming:
    """What the materializer's tasks in one worker share."""

    def __init__(self) -> None:
        self.pause = Pause(PAUSE_S)
        self.commits = Turns()
        self.copies = Turns()
        self.one_copy_at_a_time = asyncio.Lock()
