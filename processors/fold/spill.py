"""The interface of the scratch file that holds evicted rows."""

from collections.abc import Iterable, Iterator
from typing import Protocol


class Spill(Protocol):
    """Returns exactly the encoded rows that it was given, or raises `Unavailable`.

    The file is empty when a stage starts and need not outlive the stage, since checkpoints
    hold its rows too.
    """

    def put(self, rows: Iterable[tuple[str, str, str, bytes]]) -> None:
        """Each row is a golem, a table, a key and a value. It replaces any row with that key."""

    def get(self, table: str, golem: str, key: str) -> bytes | None: ...

    def drop(self, table: str, golem: str, key: str) -> None: ...

    def take(self, golem: str) -> list[tuple[str, str, bytes]]:
        """Remove the golem's rows, and return the table, key and value of each."""

    def keys(self, table: str) -> Iterator[str]: ...

    def rows(self) -> Iterator[tuple[str, str, bytes]]:
        """Yield the table, key and value of every row."""
