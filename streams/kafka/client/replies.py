"""Matching replies to the requests of one client."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from daimon.schemas.errors import StageFailed
from daimon.streams.kafka.client.consumer import StandaloneConsumer
from daimon.streams.kafka.cluster import Cluster


class ReplyDispatcher:
    """Every client reads the whole topic, and decodes only what bears one of its own ids."""

    def __init__(self, cluster: Cluster, listener: StandaloneConsumer) -> None:
        self._cluster = cluster
        self._listener = listener
        self._pending: dict[bytes, list[asyncio.Future[bytes]]] = {}
        self._task = asyncio.create_task(self._listen())

    @contextmanager
    def expecting(self, key: bytes) -> Iterator[asyncio.Future[bytes]]:
        reply = asyncio.Future[bytes]()
        waiting = self._pending.setdefault(key, [])
        waiting.append(reply)
        try:
            yield reply
        finally:
            waiting.remove(reply)
            if not waiting:
                del self._pending[key]

    async def _listen(self) -> None:
        while True:
            try:
                records = await self._listener.poll(1.0)
            except KafkaError as error:
                if isinstance(error, TopicAuthorizationFailedError):
                    self._fail_all(error)
                await asyncio.sleep(1)
                continue
            try:
                awaited = [record for record in records if record.key in self._pending]
                whole = await self._cluster.reassemble(awaited)
            except (KafkaError, TimeoutError, StageFailed) as error:
                self._fail_all(error)  # These records will not come again.
                continue
            for record in whole:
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
