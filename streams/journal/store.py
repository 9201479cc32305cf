"""A journal with its ledger and its log, wherever they are kept."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

from daimon.processors.intake.admit import KeyedItem
from daimon.schemas.records import JournalItem
from daimon.schemas.texts import Texts
from daimon.streams.log_scanner import PartitionContents

#: A key and a value in the ledger, which keeps small facts about the journal's entries.
LedgerEntry = tuple[str, bytes]
#: A record of the journal: its offset, and its items.
JournalRecord = tuple[int, list[JournalItem]]

#: The ledger key of dead letters that were sent again; and their reason, once the first is lost.
RESENT = "resent"
RESENT_REASON = "an earlier release refused it, and it was sent again"


class JournalStore(Protocol):
    def ledger_values(self, keys: Sequence[str]) -> dict[str, list[bytes]]: ...

    def ledger(self) -> list[LedgerEntry]:
        """Every note, in order."""

    def append(self, items: Sequence[KeyedItem], notes: Sequence[LedgerEntry]) -> None:
        """Write to the journal what has been through an intake before."""

    def journal(self) -> list[Generator[JournalRecord, None, None]]:
        """The records of each partition, repeats and all."""

    def texts(self) -> list[Texts]:
        """Those of each partition, with all that `journal` has given so far."""

    def read_partitions(self) -> Iterator[PartitionContents]:
        """The log and the memory store of each partition in turn, as they are when it is read."""

    def stopped_at(self, stage: str) -> dict[int, str]:
        """By partition, the origin of the record that `stage` fails at, where there is one."""
