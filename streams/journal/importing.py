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
    step: Callable[[int], Any],
    upgrade: Upgrade | None = None,
) -> None:
    """Under the same `name`, a restore that was interrupted goes on where it stopped.

    `upgrade` describes the log that `lines` hold. Without it, the events are folded as if new.
    """
    source = f"import-{name}"
    done = max(map(int, store.ledger_values([source])[source]), default=0)
    standing = _standing_settings(store, source, is_resumed=done > 0)
    notes: list[LedgerEntry] = []
    homed = _items_of(lines, source, notes)
    if upgrade:
        homed = _bracketed(replace(upgrade, name=name, source=source), homed)
    in_force = _last_settings(islice(homed, done))
    for chunk in chunks(homed):
        if notes:  # First, or a quarantined record would stop the stage again.
            store.append([], _unnoted(store, notes))
            notes.clear()
        done += len(chunk)
        # An intake that started since the last chunk has journalled settings of its own.
        store.append([*in_force, *chunk], [(source, str(done).encode())])
        in_force = _last_settings(chunk) or in_force
        step(len(chunk))
    if standing:  # A running intake takes it that its own settings are the last in the journal.
        store.append([(standing, None)], [])


def _bracketed(upgrade: Upgrade, items: Iterable[KeyedItem]) -> Iterator[KeyedItem]:
    yield upgrade, None
    for item, partition_key in items:
        yield (
            replace(item, upgrade=upgrade.name) if type(item) is UpgradeCutover else item,
            partition_key,
        )
    yield Upgraded(upgrade.name), None


def _items_of(
    lines: Iterable[archive.ExportLine], source: str, notes: list[LedgerEntry]
) -> Iterator[KeyedItem]:
    """The journal's items, each with its home. What belongs in the ledger is added to `notes`."""
    parser, withholder = Parser(), TextExtractor()
    kept_offsets = count()

    def kept(item: StoredRow | DeadLetter | MemoryRows) -> PreservedItem:
        return PreservedItem(item, f"{source}-kept", next(kept_offsets))

    for offset, line in enumerate(lines):
        match line:
            case archive.EventLine():
                entry, text = _split(line, line.entry(source, offset), parser, withholder)
                partition_key = merge.partition_key_of_entry(entry, parser)
                if text:
                    yield text, partition_key
                notes.extend((key, entry.origin.encode()) for key in line.marks)
                # Ahead of their entry, which they tell the stages to refuse in silence.
                yield from (
                    (kept(each.letter_for(entry)), partition_key or "") for each in line.letters
                )
                yield entry, partition_key
            case archive.RowLine(row=row):
                yield kept(row), partition_key_of_item(row)
            case archive.MemoriesLine():
                rows = wire.encode(line.rows)
                starts = {f"{source}/{offset}/{at}": at for at in range(0, len(rows), TEXT_BYTES)}
                for key, at in starts.items():
                    yield (
                        Text(key, "import", rows[at : at + TEXT_BYTES]),
                        partition_key_of_item(line),
                    )
                yield kept(MemoryRows(line.golem, {}, list(starts))), partition_key_of_item(line)
            case archive.SettingsLine():
                configure = SettingsChanged(line.settings, imported=True)
                parser = parser_for(configure.settings)
                yield configure, None
            case archive.HeartbeatLine():
                yield Heartbeat(line.ts), None
            case archive.LogEndLine():
                yield UpgradeCutover("", line.partition), None
            case archive.LedgerLine():
                notes.append((line.key, line.value))
            case archive.SummaryLine():
                pass  # It is needed first, so the caller has read it already.
            case _:
                assert_never(line)


def _split(
    line: archive.EventLine, entry: JournalEntry, parser: Parser, withholder: TextExtractor
) -> tuple[JournalEntry, Text | None]:
    if entry.move_step:
        return entry, move_reader.text_of(entry, line.effect) if line.effect else None
    if entry.withheld is None:
        return old_texts.split_old(entry, parser, withholder, None, line.key)
    key = entry.withheld.key
    # Nothing of an erasure is stored but its place, which a what-if needs.
    return entry, Text(key, "effect", line.effect) if line.effect else Text(key, "erasure")


def _unnoted(store: JournalStore, notes: list[LedgerEntry]) -> list[LedgerEntry]:
    """Less those that an interrupted restore wrote: a row counts as often as it is noted."""
    return list((Counter(notes) - Counter(store.ledger())).elements())


def _last_settings(items: Iterable[KeyedItem]) -> list[KeyedItem]:
    return [homed for homed in items if isinstance(homed[0], SettingsChanged)][-1:]


def _standing_settings(
    store: JournalStore, source: str, *, is_resumed: bool
) -> SettingsChanged | None:
    """The last settings that an intake journalled. Refuses a journal that has other events."""
    standing = None
    for records in store.journal():
        for _, items in records:
            for item in items:
                if isinstance(item, JournalEntry) and item.source != source and not is_resumed:
                    raise InvalidInput(
                        "this journal already has events; "
                        "import into a new data folder or under a new prefix"
                    )
                if isinstance(item, SettingsChanged) and not item.imported:
                    standing = item
    return standing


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
