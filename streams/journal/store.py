"""The interface to a journal, its ledger and its log, which both backends implement."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

from daimon.processors.intake.admit import KeyedItem
from daimon.schemas.records import JournalItem
from daimon.schemas.texts import Texts
from daimon.state.sqlite import LedgerEntry as LedgerEntry
from daimon.streams.log_scanner import PartitionContents

#: A record is its offset and its items.
JournalRecord = tuple[int, list[JournalItem]]

#: The ledger lists resent dead letters under this key. The reason stands in if theirs was lost.
RESENT = "resent"
RESENT_REASON = "an earlier release refused it, and it was sent again"


class JournalStore(Protocol):
    def ledger_values(self, keys: Sequence[str]) -> dict[str, list[bytes]]: ...

    def ledger(self) -> list[LedgerEntry]:
        """Return every entry of the ledger, oldest first."""

    def append(self, items: Sequence[KeyedItem], ledger_entries: Sequence[LedgerEntry]) -> None:
        """Journal items that intake has already admitted, and store `ledger_entries`."""

    def journal(self) -> list[Generator[JournalRecord, None, None]]:
        """Return a reader of each partition's records, which may include duplicates."""

    def texts(self) -> list[Texts]:
        """Return each partition's texts, covering all that `journal` has yielded so far."""

    def read_partitions(self) -> Iterator[PartitionContents]:
        """Yield each partition's log and memories, as they are when that partition is reached."""

    def stopped_at(self, stage: str) -> dict[int, str]:
        """Map each partition in which `stage` fails to the origin of the failing record."""
