"""One request to a server for all who ask in the same turn of the event loop.

A worker's partitions move in step, and most of what a request costs does not depend on its size.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class _Shared(Generic[T, R]):
    def __init__(self, request: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self.parts: list[T] = []
        self.size = 0
        self.waiting = 0
        self.has_begun = False
        self.results = asyncio.create_task(self._make(request))

    async def _make(self, request: Callable[[list[T]], Awaitable[Sequence[R]]]) -> Sequence[R]:
        self.has_begun = True
        parts, self.parts = self.parts, []
        return await request(parts)


class Together(Generic[T, R]):
    """`request` gives one result for each part. If it raises, so does everyone who had a part."""

    def __init__(
        self, request: Callable[[list[T]], Awaitable[Sequence[R]]], most_bytes: int
    ) -> None:
        self._request = request
        self._most_bytes = most_bytes
        self._latest: _Shared[T, R] | None = None

    async def ask(self, part: T, size: int) -> R:
        """A part that is too large to share a request gets its own."""
        shared = self._latest
        is_open = shared is not None and shared.waiting and not shared.has_begun
        if shared is None or not is_open or shared.size + size > self._most_bytes:
            shared = self._latest = _Shared(self._request)
        place = len(shared.parts)
        shared.parts.append(part)
        shared.size += size
        shared.waiting += 1
        try:
            return (await asyncio.shield(shared.results))[place]
        finally:
            shared.waiting -= 1
            if not shared.waiting:
                shared.results.cancel()  # If it has not ended, all who asked have given up.
