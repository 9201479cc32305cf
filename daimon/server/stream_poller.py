"""Schedules the reads of the log for every open stream of server-sent events.

A stream that is behind reads alone, a page at a time, so it holds up no other. The streams that
have caught up share one poll, whose cost depends on the new rows and not on how many streams wait.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence

from daimon.client.bulkheads import Bulkheads, Lane
from daimon.dashboard.log_reader import LogReader
from daimon.server.streaming import Stream

#: Only two reads run at once, since a page of rows takes tens of megabytes.
_LANE = Lane("stream", 2)
_POLL_S = 0.25


class StreamPoller:
    def __init__(self, views: LogReader, bulkheads: Bulkheads) -> None:
        self._views = views
        self._bulkheads = bulkheads
        #: The next shared poll, and the streams that have joined it.
        self._poll: asyncio.Task[dict[Stream, bytes]] | None = None
        self._joined: list[Stream] = []

    async def follow(self, stream: Stream, caller: str) -> AsyncIterator[bytes]:
        """Yield the messages of each read, even if there are none.

        A stream without `follow` ends once it has caught up. Its group's bookmark is saved only if
        the consumer took every message.
        """
        is_shared = False
        while True:
            reading = self._join_poll(stream) if is_shared else self._read([stream], caller)
            messages = (await reading)[stream]
            read_s = time.monotonic()
            yield messages
            if stream.is_caught_up and not stream.follow:
                await self._bulkheads.run(stream.save, _LANE, "save", {}, caller)
                return
            # A reader that was slow to take its messages has missed a poll. If it joined the next,
            # the others would wait while that read its backlog.
            is_prompt = time.monotonic() - read_s < _POLL_S
            is_shared = is_prompt and (is_shared or stream.is_caught_up)

    async def _join_poll(self, stream: Stream) -> dict[Stream, bytes]:
        self._poll = self._poll or asyncio.create_task(self._run_poll())
        self._joined.append(stream)
        return await asyncio.shield(self._poll)  # A disconnect must not cancel the shared poll.

    async def _run_poll(self) -> dict[Stream, bytes]:
        await asyncio.sleep(_POLL_S)
        streams, self._joined, self._poll = self._joined, [], None
        return await self._read(streams, caller="")

    async def _read(self, streams: Sequence[Stream], caller: str) -> dict[Stream, bytes]:
        def read() -> dict[Stream, bytes]:
            return Stream.read_all(self._views.root(), streams)

        return await self._bulkheads.run(read, _LANE, "read", {}, caller)
