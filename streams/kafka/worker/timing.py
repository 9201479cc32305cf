"""When a task does its occasional work, and how far behind it is."""

import asyncio
import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from math import inf

from daimon.schemas.pad import clamp

_NICENESS = 10


class IntervalTimer:
    """True once in each interval."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._last_s = time.monotonic()

    def due(self) -> bool:
        now_s = time.monotonic()
        if due := now_s - self._last_s >= self._interval_s:
            self._last_s = now_s
        return due


class LagTracker:
    """How long ago a task last had all of its input, judged on this worker's clock alone."""

    def __init__(self, topics: Iterable[str]) -> None:
        #: By topic: each end that was seen, and the last time that it was. The first is reached.
        self._seen = {topic: deque([(-1, -inf)]) for topic in topics}

    def observe_end(self, topic: str, end: int, seen_s: float) -> None:
        seen = self._seen[topic]
        if seen[-1][0] == end:
            seen.pop()
        seen.append((end, seen_s))

    def lag_s(self, current_position: Mapping[str, int]) -> float:
        for topic, seen in self._seen.items():
            while len(seen) > 1 and seen[1][0] <= current_position.get(topic, -1):
                seen.popleft()
        return time.monotonic() - min(seen[0][1] for seen in self._seen.values())


class StaggeredSchedule:
    """Spaces out work that each of a worker's partitions repeats, so that advice is not held up.

    A task books its next turn after those that the others have booked.
    So they seldom work at once, and the more of them there are, the less often each does, until
    the latest time that a task can accept.
    """

    def __init__(self) -> None:
        self._last_s = -inf

    def reserve(self, gap_s: float, *, soonest_s: float, latest_s: float = inf) -> float:
        """The time of a turn that is `gap_s` after the last one booked. The bounds are from now."""
        now_s = time.monotonic()
        self._last_s = clamp(self._last_s + gap_s, now_s + soonest_s, now_s + latest_s)
        return self._last_s


class WarehouseScheduler:
    """What the materializer's tasks in one worker share."""

    def __init__(self) -> None:
        self.commits = StaggeredSchedule()
        self.copies = StaggeredSchedule()
        self.copy_lock = asyncio.Lock()
        #: Commits take turns on one thread, which yields the CPU to advice.
        self.committer = ThreadPoolExecutor(1, "daimon-warehouse", _lower_priority)


def _lower_priority() -> None:
    if sys.platform == "linux":  # Elsewhere a priority is that of the whole process.
        os.nice(_NICENESS)
