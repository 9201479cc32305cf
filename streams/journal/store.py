"""A journal with its ledger, wherever they are kept."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from daimon.processors.intake.admit import Homed
from daimon.schemas.records import JournalItem

#: A key and a value in the ledger, which keeps small facts about the journal's entries.
Note = tuple[str, bytes]


class JournalStore(Protocol):
    def notes(self, keys: Sequence[str]) -> dict[str, list[bytes]]: ...

    def ledger(self) -> list[Note]:
        """Every note, in order."""

    def append(self, items: Sequence[Homed], notes: Sequence[Note]) -> None:
        """Write to the journal what has been through an intake before."""

    def journal(self) -> list[Iterator[list[JournalItem]]]:
        """The records of each partition, repeats and all."""

    def stopped_at(self, stage: str) -> dict[int, str]:
        """By partition, the origin of the record that `stage` fails at, where there is one."""
