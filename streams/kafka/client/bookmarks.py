"""The cursors of the HTTP server's stream groups, in a compacted topic that its replicas share.

Consumer group offsets would expire after a week of absence, and Redis may be emptied at any time.
"""

import asyncio

import msgspec

from daimon.state.bookmarks import Bookmark
from daimon.streams.kafka.chunking import NO_HEADERS
from daimon.streams.kafka.cluster import Cluster


class BookmarkTopic:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._partition = cluster.tp("bookmarks", 0)
        #: The latest value of each key before `_next_offset`.
        self._latest: dict[bytes, bytes | None] = {}
        self._next_offset = 0
        self._read_lock = asyncio.Lock()

    async def read(self, group: str) -> Bookmark | None:
        """Return the last bookmark that any process wrote for `group` before this call."""
        return (await self.read_all()).get(group)

    async def read_all(self) -> dict[str, Bookmark]:
        async with self._read_lock:
            async for record in self._cluster.read(self._partition, self._next_offset):
                self._latest[record.key] = record.value
                self._next_offset = record.offset + 1
        latest = self._latest.items()
        return {key.decode(): msgspec.json.decode(v, type=Bookmark) for key, v in latest if v}

    async def write(self, group: str, bookmark: Bookmark) -> None:
        """Return once Kafka has acknowledged the bookmark."""
        message = (group.encode(), msgspec.json.encode(bookmark), NO_HEADERS)
        await self._cluster.send(self._partition, [message])
