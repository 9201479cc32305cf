"""Writing the lines of an export to a journal that has no events.

An import is an upgrade whose past arrives through the journal. Rows and memories go in as
`PreservedItem`s, which the stages pass to the log and to retrieval. The events are folded with no
output.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any, assert_never

from msgspec.structs import replace

from daimon.processors.intake.admit import KeyedItem
from daimon.processors.intake.text_extraction import TEXT_BYTES, TextExtractor
from daimon.schemas.errors import InvalidInput
from daimon.schemas.log import DeadLetter
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import Heartbeat, JournalEntry, SettingsChanged
from daimon.schemas.texts import Text
from daimon.schemas.upgrade import (
    MemoryRows,
    PreservedItem,
    StoredRow,
    Upgrade,
    UpgradeCutover,
    Upgraded,
    partition_key_of_item,
)
from daimon.streams.journal import archive, merge, move_reader, old_texts, wire
from daimon.streams.journal.store import JournalStore, LedgerEntry

_CHUNK_ITEMS = 5_000
_CHUNK_BYTES = 1_000_000


def restore(
    store: JournalStore,
    lines: Iterable[archive.ExportLine],
    name: str,
    on_progress: Callable[[int], Any],
    upgrade: Upgrade | None = None,
) -> None:
    """Journal `lines` in chunks. Under the same `name`, an interrupted restore resumes.

    `upgrade` describes the log that `lines` hold. Without it, the events are folded as if new.
    Raises `InvalidInput` if the journal already has other events.
    """
    source = f"import-{name}"
    done = max(map(int, store.ledger_values([source])[source]), default=0)
    intake_settings = _intake_settings(store, source, is_resumed=done > 0)
    ledger: list[LedgerEntry] = []
    items = _items_of(lines, source, ledger)
    if upgrade:
        items = _as_upgrade(replace(upgrade, name=name, source=source), items)
    in_force = _last_settings(islice(items, done))
    for chunk in chunks(items):
        if ledger:  # These go first, or a quarantined record would stop the stage again.
            store.append([], _not_in_ledger(store, ledger))
            ledger.clear()
        done += len(chunk)
        # An intake that started since the last chunk has journalled settings of its own.
        store.append([*in_force, *chunk], [(source, str(done).encode())])
        in_force = _last_settings(chunk) or in_force
        on_progress(len(chunk))
    if intake_settings:  # A running intake assumes that its settings are the journal's last.
        store.append([(intake_settings, None)], [])


def _as_upgrade(upgrade: Upgrade, items: Iterable[KeyedItem]) -> Iterator[KeyedItem]:
    yield upgrade, None
    for item, partition_key in items:
        named = replace(item, upgrade=upgrade.name) if type(item) is UpgradeCutover else item
        yield named, partition_key
    yield Upgraded(upgrade.name), None


def _items_of(
    lines: Iterable[archive.ExportLine], source: str, ledger: list[LedgerEntry]
) -> Iterator[KeyedItem]:
    """Yield journal items with their partition keys, and append ledger entries to `ledger`."""
    parser, extractor = Parser(), TextExtractor()
    preserved_offsets = count()

    def preserved(item: StoredRow | DeadLetter | MemoryRows) -> PreservedItem:
        return PreservedItem(item, f"{source}-kept", next(preserved_offsets))

    for offset, line in enumerate(lines):
        match line:
            case archive.EventLine():
                entry, text = _extract_text(line, line.entry(source, offset), parser, extractor)
                partition_key = merge.partition_key_of_entry(entry, parser)
                if text:
                    yield text, partition_key
                ledger.extend((key, entry.origin.encode()) for key in line.marks)
                # Dead letters go first, so that the stages refuse their entry with no output.
                for reason in line.letters:
                    yield preserved(reason.dead_letter_for(entry)), partition_key or ""
                yield entry, partition_key
            case archive.RowLine(row=row):
                yield preserved(row), partition_key_of_item(row)
            case archive.MemoriesLine():
                rows = wire.encode(line.rows)
                starts = {f"{source}/{offset}/{at}": at for at in range(0, len(rows), TEXT_BYTES)}
                partition_key = partition_key_of_item(line)
                for key, at in starts.items():
                    yield Text(key, "import", rows[at : at + TEXT_BYTES]), partition_key
                yield preserved(MemoryRows(line.golem, {}, list(starts))), partition_key
            case archive.SettingsLine():
                configure = SettingsChanged(line.settings, imported=True)
                parser = parser_for(configure.settings)
                yield configure, None
            case archive.HeartbeatLine():
                yield Heartbeat(line.ts), None
            case archive.LogEndLine():
                yield UpgradeCutover("", line.partition), None
            case archive.LedgerLine():
                ledger.append((line.key, line.value))
            case archive.SummaryLine():
                pass  # It is needed first, so the caller has read it already.
            case _:
                assert_never(line)


def _extract_text(
    line: archive.EventLine, entry: JournalEntry, parser: Parser, extractor: TextExtractor
) -> tuple[JournalEntry, Text | None]:
    if entry.move_step:
        return entry, move_reader.text_of(entry, line.effect) if line.effect else None
    if entry.withheld is None:
        return old_texts.split_old(entry, parser, extractor, None, line.key)
    key = entry.withheld.key
    # An erasure stores only its position among the texts, which a replay needs.
    return entry, Text(key, "effect", line.effect) if line.effect else Text(key, "erasure")


def _not_in_ledger(store: JournalStore, ledger: list[LedgerEntry]) -> list[LedgerEntry]:
    """Leave out what an interrupted restore wrote, since duplicate entries are each counted."""
    return list((Counter(ledger) - Counter(store.ledger())).elements())


def _last_settings(items: Iterable[KeyedItem]) -> list[KeyedItem]:
    return [pair for pair in items if isinstance(pair[0], SettingsChanged)][-1:]


def _intake_settings(
    store: JournalStore, source: str, *, is_resumed: bool
) -> SettingsChanged | None:
    """Return the last settings that an intake journalled. Refuse a journal with other events."""
    intake_settings = None
    for records in store.journal():
        for _, items in records:
            for item in items:
                if isinstance(item, JournalEntry) and item.source != source and not is_resumed:
                    raise InvalidInput(
                        "this journal already has events; "
                        "import into a new data folder or under a new prefix"
                    )
                if isinstance(item, SettingsChanged) and not item.imported:
                    intake_settings = item
    return intake_settings


def chunks(items: Iterable[KeyedItem]) -> Iterator[list[KeyedItem]]:
    chunk = []
    size = 0
    for item in items:
        chunk.append(item)
        size += len(wire.encode(item[0]))
        if len(chunk) == _CHUNK_ITEMS or size >= _CHUNK_BYTES:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk
