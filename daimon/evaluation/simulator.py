"""Runs events through the real stages in memory. Nothing is stored."""

from collections.abc import Callable

from msgspec import json

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Event
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import JournalEntry, JournalItem, SettingsChanged
from daimon.schemas.settings import Settings
from daimon.schemas.times import to_iso
from daimon.streams.chain import Chain

_BATCH = 1_000


def raise_if_refused(item: object, what: str = "event") -> None:
    if type(item) is DeadLetter:
        raise InvalidInput(f"the engine refused the {what} at {to_iso(item.ts)}: {item.reason}")


class Simulator:
    """Events are buffered until `flush`, which passes each resulting log item to `on_item`."""

    def __init__(self, settings: Settings, on_item: Callable[[object], None]) -> None:
        self.chain = Chain()
        self.published = 0
        self._on_item = on_item
        self._pending: list[JournalItem] = [SettingsChanged(settings)]

    def publish(self, at_ms: int, event: Event | bytes) -> None:
        payload = event if isinstance(event, bytes) else json.encode(event)
        self._pending.append(JournalEntry("eval", self.published, at_ms, payload))
        self.published += 1
        if len(self._pending) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        for items in self.chain.run(self._pending):
            for item in items:
                self._on_item(item)
        self._pending = []
