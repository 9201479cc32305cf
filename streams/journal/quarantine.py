"""Tells a stage to skip a record that crashes it.

A quarantine goes in the ledger, since a stuck stage would never reach it in the journal. The ledger
has no order relative to the journal, so every later refold obeys the quarantine too. It is
therefore allowed only for a record that was never folded, and only in the partitions that stopped
at it. Otherwise a refold would change rows that users have already seen.
"""

from collections.abc import Iterable

from daimon.schemas.errors import InvalidInput
from daimon.schemas.records import JournalEntry
from daimon.streams.journal.store import JournalStore, LedgerEntry

_PREFIX = "quarantine:"


def key_for(stage: str, partition: int | None = None) -> str:
    """Return the ledger key for one partition, or with None for all partitions."""
    return f"{_PREFIX}{stage}" if partition is None else f"{_PREFIX}{stage}:{partition}"


def keys_for(stage: str, partition: int) -> list[str]:
    """Return the ledger keys that apply to one partition."""
    return [key_for(stage), key_for(stage, partition)]


def origins_in(ledger: Iterable[LedgerEntry], stage: str, partition: int) -> set[str]:
    """Return the origins of the records that a stage must skip in one partition."""
    keys = keys_for(stage, partition)
    return {origin.decode() for key, origin in ledger if key in keys}


def is_quarantine(key: str) -> bool:
    return key.startswith(_PREFIX)


def without_partitions(ledger: Iterable[LedgerEntry]) -> set[LedgerEntry]:
    """Return the ledger's quarantines without their partitions, as an export has them."""
    return {(key_for(key.split(":")[1]), origin) for key, origin in ledger if is_quarantine(key)}


def add_quarantine(store: JournalStore, stage: str, origin: str) -> None:
    """Raises `InvalidInput` if the stage may already have folded the record."""
    stopped = [partition for partition, at in store.stopped_at(stage).items() if at == origin]
    if stopped:
        store.append([], [(key_for(stage, partition), origin.encode()) for partition in stopped])
    elif (key_for(stage), origin.encode()) in without_partitions(store.ledger()):
        return
    elif _is_journalled(store, origin):
        raise InvalidInput(
            f"{origin} has not stopped the {stage} stage. Skipping a record that was folded would "
            "change the past, so nothing was noted. If it does stop the stage, run that once "
            "more, and then the command that its error gives"
        )
    else:
        store.append([], [(key_for(stage), origin.encode())])


def _is_journalled(store: JournalStore, origin: str) -> bool:
    items = (item for records in store.journal() for _, items in records for item in items)
    return any(isinstance(item, JournalEntry) and item.origin == origin for item in items)
