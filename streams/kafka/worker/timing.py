"""When a task does the work that it does only now and then."""

import time
from math import inf

#: A gap this long between records is taken for a pause.
PAUSE_S = 0.05
#: Longer than the materializer's fetch waits.
_WAREHOUSE_PAUSE_S = 0.15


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

    def has_come(self, *, fed: bool) -> bool:
        if fed:
            self._fed_s = time.monotonic()
        return time.monotonic() - self._fed_s >= self._length_s


class Turns:
    """Spaces out work that each of a worker's partitions repeats, so that advice is not held up.

    A task that has done its work books its next turn, after those that the others have booked.
    So they do not all work at once, and the more of them there are, the less often each does.
    """

    def __init__(self) -> None:
        self._last_s = 0.0

    def book(self, gap_s: float, *, soonest_s: float, latest_s: float = inf) -> float:
        """The time of a turn that is `gap_s` after the last one booked. The bounds are from now."""
        now_s = time.monotonic()
        self._last_s = min(max(self._last_s, now_s) + gap_s, now_s + latest_s)
        return max(self._last_s, now_s + soonest_s)


class WarehouseTiming:
    """What the materializer's tasks in one worker share."""

    def __init__(self) -> None:
        self.pause = Pause(_WAREHOUSE_PAUSE_S)
        self.commits = Turns()
        self.copies = Turns()
