"""Where a stage's rows go when they leave its memory."""

from collections.abc import Iterable, Iterator
from typing import Protocol


class Spill(Protocol):
    """Gives back exactly the encoded rows that it was given, or raises `Unavailable`.

    It is empty when a stage starts and need not outlive it, since checkpoints hold its rows too.
    """

    def put(self, rows: Iterable[tuple[str, str, str, bytes]]) -> None:
        """Each row is a golem, a table, a key and a value. It replaces any with that key."""

    def get(self, table: str, golem: str, key: str) -> bytes | None: ...

    def drop(self, table: str, golem: str, key: str) -> None: ...

    def take(self, golem: str) -> list[tuple[str, str, bytes]]:
        """Remove the golem's rows, and give the table, key and value of each."""

    def keys(self, table: str) -> Iterator[str]: ...

    def rows(self) -> Iterator[tuple[str, str, bytes]]:
        """The table, key and value of each."""
