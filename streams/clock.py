"""The wall clock, which only intake and the clients may read."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
