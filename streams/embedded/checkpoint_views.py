"""The views of an embedded store's last checkpoint, read without the writer's connection."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from daimon.state.sqlite import SqliteStore


class CheckpointViews:
    """Safe for any thread. In SQLite's write-ahead mode a read waits for no write."""

    def __init__(self, folder: Path) -> None:
        self._store = SqliteStore(folder)
        self._mutex = threading.Lock()
        #: A journal record that no checkpoint covered, and when that was first seen.
        self._uncovered: tuple[int, float] | None = None

    def read(self, names: Sequence[str]) -> list[bytes | None]:
        with self._mutex:
            return [self._store.view(name) for name in names]

    def history(self) -> str:
        with self._mutex:
            return self._store.position().history

    def lag_s(self) -> float | None:
        """For how long this reader has known of a record that the views do not cover.

        None if they cover the whole journal.
        """
        with self._mutex:
            last = self._store.last_number()
            folded = self._store.position().offsets.get("journal", 0)
            if folded >= last:
                self._uncovered = None
                return None
            if self._uncovered is None or self._uncovered[0] <= folded:
                self._uncovered = (last, time.monotonic())
            return time.monotonic() - self._uncovered[1]

    def close(self) -> None:
        with self._mutex:
            self._store.close()
