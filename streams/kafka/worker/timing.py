"""Timers for periodic work, and the measure of a task's lag in seconds."""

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
    """`due` returns True at most once in each interval."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._last_s = time.monotonic()

    def due(self) -> bool:
        now_s = time.monotonic()
        if due := now_s - self._last_s >= self._interval_s:
            self._last_s = now_s
        return due


class LagTracker:
    """Measures how long ago a task last had all of its input, by this worker's clock alone."""

    def __init__(self, topics: Iterable[str]) -> None:
        #: By topic: (end offset, when it was last seen). The task has reached the first pair.
        self._seen = {topic: deque([(-1, -inf)]) for topic in topics}

    def observe_end(self, topic: str, end: int, seen_s: float) -> None:
        seen = self._seen[topic]
        if seen[-1][0] == end:
            seen.pop()
        seen.append((end, seen_s))

    def lag_s(self, offsets: Mapping[str, int]) -> float:
        for topic, seen in self._seen.items():
            while len(seen) > 1 and seen[1][0] <= offsets.get(topic, -1):
                seen.popleft()
        return time.monotonic() - min(seen[0][1] for seen in self._seen.values())


class StaggeredSchedule:
    """Spaces out work that all of a worker's partitions repeat, to leave the CPU for advice.

    Each task reserves a time after the last reservation. So tasks seldom work at once, and the more
    tasks there are, the less often each works, up to its `latest_s`.
    """

    def __init__(self) -> None:
        self._last_s = -inf

    def reserve(self, gap_s: float, *, soonest_s: float, latest_s: float = inf) -> float:
        """Return a time `gap_s` after the last reservation, within bounds that count from now."""
        now_s = time.monotonic()
        self._last_s = clamp(self._last_s + gap_s, now_s + soonest_s, now_s + latest_s)
        return self._last_s


class WarehouseScheduler:
    """The schedules and the commit thread that one worker's materializer tasks share."""

    def __init__(self) -> None:
        self.commits = StaggeredSchedule()
        self.copies = StaggeredSchedule()
        self.copy_lock = asyncio.Lock()
        #: Commits run on one low-priority thread, which yields the CPU to advice.
        self.committer = ThreadPoolExecutor(1, "daimon-warehouse", _lower_priority)


def _lower_priority() -> None:
    if sys.platform == "linux":  # Elsewhere a priority is that of the whole process.
        os.nice(_NICENESS)
