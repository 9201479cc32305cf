"""Embedded subscriptions. They tail the warehouse, so they see other processes' events too."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from daimon.client.backend import Delivery, SubscriptionSource
from daimon.processors.mood.outputs import output_events
from daimon.schemas.outputs import Output
from daimon.state.bookmarks import Bookmark, BookmarkFile
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.tail import next_page

_IDLE_S = 0.05
_SAVE_EVERY_S = 0.25


class LogSource(SubscriptionSource):
    """Keeps a cursor for each kind of output: the sequence number of the next row to deliver."""

    def __init__(
        self, warehouse: Callable[[], Path], kinds: Sequence[type[Output]], from_start: bool
    ) -> None:
        self._warehouse = warehouse
        manifest = None if from_start else Manifest.read(warehouse() / "p0")
        start = manifest.position.read if manifest else 0
        self._cursors = {kind.__name__: start for kind in kinds}

    def poll(self, wait_s: float) -> list[Delivery]:
        deadline = time.monotonic() + wait_s
        while True:
            if deliveries := list(self._read()):
                return deliveries
            if time.monotonic() >= deadline:
                return []
            time.sleep(min(_IDLE_S, wait_s))

    def _read(self) -> Iterator[Delivery]:
        """Read pages until one has an output. A delivery with no output only advances a cursor."""
        root = self._warehouse()
        manifest = Manifest.read(root / "p0")
        found = self.has_backlog = False
        while not found and manifest and min(self._cursors.values()) < manifest.position.read:
            rows, end = next_page(root, manifest, min(self._cursors.values()))
            self.has_backlog = end < manifest.position.read
            for seq, row in rows:
                for output in output_events(row):
                    kind = type(output).__name__
                    if kind in self._cursors and seq >= self._cursors[kind]:
                        found = True
                        yield Delivery(output, (kind, seq + 1))
            for kind, seq in self._cursors.items():
                self._cursors[kind] = max(seq, end)
                yield Delivery(None, (kind, self._cursors[kind]))


class LogGroupSource(LogSource):
    """One member reads at a time. The others wait for its lock, and resume from its bookmark."""

    def __init__(
        self,
        warehouse: Callable[[], Path],
        kinds: Sequence[type[Output]],
        from_start: bool,
        file: BookmarkFile,
        history: str,
    ) -> None:
        super().__init__(warehouse, kinds, from_start)
        self._file = file
        self._bookmark = Bookmark(history, {})
        self._unsaved = False
        self._saved_s = 0.0
        self._lock: BinaryIO | None = None
        self._try_to_lock()

    def poll(self, wait_s: float) -> list[Delivery]:
        if not (self._lock or self._try_to_lock()):
            time.sleep(wait_s)
            return []
        self._save()
        return super().poll(wait_s)

    def done(self, delivery: Delivery) -> None:
        kind, seq = delivery.cursor
        self._bookmark.places[kind] = seq
        self._unsaved = True
        if time.monotonic() - self._saved_s >= _SAVE_EVERY_S:
            self._save()

    def close(self) -> None:
        if self._lock:
            with self._lock:
                self._save()

    def _try_to_lock(self) -> bool:
        if not (lock := self._file.lock()):
            return False
        try:
            saved = self._file.read() or self._bookmark
            if saved.history != self._bookmark.history:
                raise self._file.unusable("is from another history")
            self._bookmark.places = self._cursors | saved.places
            # Save now, or a new group that crashed before its first event would skip events.
            self._file.write(self._bookmark)
        except BaseException:
            lock.close()
            raise
        self._cursors = {kind: self._bookmark.places[kind] for kind in self._cursors}
        self._lock = lock
        return True

    def _save(self) -> None:
        if self._unsaved and self._lock and not self._lock.closed:
            self._file.write(self._bookmark)
            self._unsaved = False
            self._saved_s = time.monotonic()
