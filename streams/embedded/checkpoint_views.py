"""The views of an embedded store's last checkpoint, read without the writer's connection."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from daimon.state.sqlite import SqliteStore


class CheckpointViews:
    """Is thread-safe, and never waits for a write, since SQLite is in write-ahead mode."""

    def __init__(self, folder: Path) -> None:
        self._store = SqliteStore(folder)
        self._mutex = threading.Lock()
        #: This is a record that no checkpoint covered, and the time at which that was first seen.
        self._uncovered: tuple[int, float] | None = None

    def read(self, names: Sequence[str]) -> list[bytes | None]:
        with self._mutex:
            return [self._store.view(name) for name in names]

    def history(self) -> str:
        with self._mutex:
            return self._store.position().history

    def lag_s(self) -> float | None:
        """Return for how long the views are known to have lagged, or None if they are current."""
        with self._mutex:
            last = self._store.last_number()
            folded = self._store.checkpointed_number()
            if folded >= last:
                self._uncovered = None
                return None
            if self._uncovered is None or self._uncovered[0] <= folded:
                self._uncovered = (last, time.monotonic())
            return time.monotonic() - self._uncovered[1]

    def close(self) -> None:
        with self._mutex:
            self._store.close()
