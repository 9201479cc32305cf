"""One request to a server for all who ask in the same turn of the event loop.

A worker's partitions move in step, and most of what a request costs does not depend on its size.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Together(Generic[T, R]):
    """`request` gives one result for each part. If it raises, so does everyone who had a part."""

    def __init__(
        self, request: Callable[[list[T]], Awaitable[Sequence[R]]], most_bytes: int
    ) -> None:
        self._request = request
        self._most_bytes = most_bytes
        #: The request that has not begun yet, its parts and their size.
        self._next: asyncio.Task[Sequence[R]] | None = None
        self._parts: list[T] = []
        self._bytes = 0

    async def ask(self, part: T, size: int) -> R:
        """A part that is too large to share a request gets its own."""
        if self._next is None or self._bytes + size > self._most_bytes:
            self._parts = []
            self._bytes = 0
            self._next = asyncio.create_task(self._make(self._parts))
        place = len(self._parts)
        self._parts.append(part)
        self._bytes += size
        # The others still need the request if this caller stops waiting.
        return (await asyncio.shield(self._next))[place]

    async def _make(self, parts: list[T]) -> Sequence[R]:
        if parts is self._parts:
            self._next = None
            self._parts = []
        return await self._request(parts)
