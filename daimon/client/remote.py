"""The backend of `Daimon.connect`. Advice needs only Redis; Kafka is reached on first use."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from daimon.client.backend import Labelled, Note
from daimon.processors.intake.admit import Homed
from daimon.schemas.checkpoint import Lag
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidSettings
from daimon.schemas.outputs import AnyOutput, Output
from daimon.schemas.records import JournalItem
from daimon.schemas.requests import Reply
from daimon.state.cortex import Cortex
from daimon.state.warehouse import warehouse_of
from daimon.streams.kafka.topics import PUBLIC, reply_key

if TYPE_CHECKING:
    from daimon.streams.kafka.link import Link

T = TypeVar("T")

_decode_output = msgspec.json.Decoder(AnyOutput).decode


class RemoteBackend:
    def __init__(self, config: Config) -> None:
        if not (config.kafka and config.redis):
            raise InvalidSettings("a fleet on Kafka needs both DAIMON_KAFKA and DAIMON_REDIS")
        self.config = config
        self._cortex = Cortex(config.redis, config.prefix, config.timeout)
        self._mutex = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread, Link] | None = None

    def call(self, work: "Callable[[Link], Awaitable[T]]") -> T:
        """Run `work` on the thread that owns the connections."""
        with self._mutex:
            if self._running is None:
                from daimon.streams.kafka.link import Link

                link, loop = Link(self.config), asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="daimon", daemon=True)
                thread.start()
                self._running = (loop, thread, link)
            loop, _, link = self._running
        future = asyncio.run_coroutine_threadsafe(link.attempt(work(link)), loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def publish(self, records: Sequence[Labelled], notes: Sequence[Note] = ()) -> None:
        self.call(lambda link: link.publish(records, notes))

    def ask(self, payload: bytes, golem: str, request_id: str) -> Reply:
        value = self.call(lambda link: link.ask(payload, reply_key(golem, request_id)))
        return msgspec.json.decode(value, type=Reply)

    def notes(self, keys: Sequence[str]) -> dict[str, list[bytes]]:
        return self.call(lambda link: link.notes(keys))

    def ledger(self) -> list[Note]:
        return self.call(lambda link: link.ledger())

    def append(self, items: Sequence[Homed], notes: Sequence[Note]) -> None:
        self.call(lambda link: link.append(items, notes))

    def journal(self) -> list[Iterator[list[JournalItem]]]:
        return [self._drain(records) for records in self.call(lambda link: link.journal())]

    def _drain(self, records: AsyncGenerator[T, None]) -> Iterator[T]:
        try:
            while (record := self.call(lambda _: anext(records, None))) is not None:
                yield record
        finally:
            if self._running:
                self.call(lambda _: records.aclose())

    def rebuild(self, *, log: bool, state: bool) -> None:
        self.call(lambda link: link.rebuild(log=log, state=state))

    def cortical(self, golem: str) -> bytes | None:
        return self._cortex.read(golem)

    def flush(self, timeout_s: float | None, report: Callable[[Lag], None]) -> None:
        self.call(lambda link: link.wait(timeout_s, report))

    def lags(self) -> list[Lag]:
        return self.call(lambda link: link.lags())

    def warehouse(self) -> Path:
        return warehouse_of(self.config.data)

    def listen(self, kinds: Sequence[type[Output]], from_start: bool) -> "TopicSource":
        return TopicSource(self, [PUBLIC[kind] for kind in kinds], from_start)

    def close(self) -> None:
        self._cortex.close()
        if self._running:
            self.call(lambda link: link.close())
            (loop, thread, _), self._running = self._running, None
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


class TopicSource:
    def __init__(self, backend: RemoteBackend, topics: list[str], from_start: bool) -> None:
        self._backend = backend
        self._listener = backend.call(lambda link: link.listen(topics, from_start))

    def poll(self, wait_s: float) -> list[AnyOutput]:
        records = self._backend.call(lambda _: self._listener.poll(wait_s))
        return [_decode_output(record.value) for record in records]

    def close(self) -> None:
        self._backend.call(lambda _: self._listener.stop())
