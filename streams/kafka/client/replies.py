"""Matches the records of the `replies` topic to one client's pending requests."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from daimon.schemas.errors import StageFailed
from daimon.streams.kafka.client.consumers import StandaloneConsumer
from daimon.streams.kafka.cluster import Cluster


class ReplyDispatcher:
    """Reads the whole topic in a background task, and ignores keys that nobody here awaits."""

    def __init__(self, cluster: Cluster, consumer: StandaloneConsumer) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._pending: dict[bytes, list[asyncio.Future[bytes]]] = {}
        self._task = asyncio.create_task(self._dispatch_forever())

    @contextmanager
    def expecting(self, key: bytes) -> Iterator[asyncio.Future[bytes]]:
        """Yield a future for the reply with `key`. Enter this before sending the request."""
        reply = asyncio.Future[bytes]()
        waiting = self._pending.setdefault(key, [])
        waiting.append(reply)
        try:
            yield reply
        finally:
            waiting.remove(reply)
            if not waiting:
                del self._pending[key]

    async def _dispatch_forever(self) -> None:
        while True:
            try:
                records = await self._consumer.poll(1.0)
            except KafkaError as error:
                if isinstance(error, TopicAuthorizationFailedError):
                    self._fail_all(error)
                await asyncio.sleep(1)
                continue
            try:
                awaited = [record for record in records if record.key in self._pending]
                replies = await self._cluster.reassemble(awaited)
            except (KafkaError, TimeoutError, StageFailed) as error:
                self._fail_all(error)  # The consumer has moved past these records.
                continue
            for record in replies:
                for reply in self._pending.get(record.key, ()):
                    if not reply.done():
                        reply.set_result(record.value)

    def _fail_all(self, error: Exception) -> None:
        for reply in chain.from_iterable(self._pending.values()):
            if not reply.done():
                reply.set_exception(error)

    async def stop(self) -> None:
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task
