"""The lock on the stages' state, which a long fold gives up to readers between items."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class StateLock:
    """A reader waits for the item that is being folded, and never for the rest of its batch."""

    def __init__(self) -> None:
        self._state = threading.Lock()
        #: Held by whoever is next. A plain lock would go straight back to the writer.
        self._turnstile = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._turnstile, self._state:
            yield

    def folding(self, slices: Iterator[T]) -> Iterator[T]:
        """Hold the lock while each slice is made, but not while the caller uses it."""
        while True:
            self._acquire()
            try:
                made = next(slices, None)
            finally:
                self._state.release()
            if made is None:
                return
            yield made

    def admit_reader(self) -> None:
        """For the writer to call between items, within `folding`."""
        if self._turnstile.locked():
            self._state.release()
            self._acquire()

    def _acquire(self) -> None:
        with self._turnstile:
            self._state.acquire()
