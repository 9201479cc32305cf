"""Turns a store into the lines of an export.

The log and the memories are read first and the journal last, so the journal has every entry that
they derive from, even while workers run. A `LogEndLine` marks where each partition's log ended.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from daimon.processors.intake.text_extraction import TextExtractor
from daimon.schemas.errors import Unavailable
from daimon.schemas.log import AcceptedEvent, CallRow, DeadLetter, RunEnd
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import Heartbeat, JournalEntry, SettingsChanged
from daimon.schemas.texts import Erased, Texts
from daimon.schemas.upgrade import (
    JournalPosition,
    PreservedItem,
    StoredRow,
    Upgrade,
    UpgradeCutover,
    Upgraded,
)
from daimon.streams.journal import archive, merge, old_texts, quarantine
from daimon.streams.journal.store import RESENT, JournalRecord, JournalStore, LedgerEntry
from daimon.streams.log_scanner import LogScanner
from daimon.streams.stage_support import load_tables, new_retrieval_stage, run_retrieval
from daimon.streams.texts import unwrap, without_text

#: Under ledger keys with this prefix, `daimon run` records which rows of a file it has sent.
_FILE_KEY_PREFIX = "file:"

#: Dead letters are indexed by their entry's origin, and then by partition and sequence number.
_DeadLetters = dict[str, dict[tuple[int, int], archive.RefusalReason]]


def export_store(store: JournalStore, data: str | Path) -> Iterator[archive.ExportLine]:
    """Yield the log, the memories and the journal. Vectors are cached in the folder `data`."""
    ledger = store.ledger()
    scanner = LogScanner()
    letters: _DeadLetters = {}
    cuts = []
    remembered: old_texts.Remembered = set()
    texts = _ExportedTexts(store, remembered, with_texts=True)
    for partition, stored in enumerate(store.read_partitions()):
        memories, coverage = stored.memories, stored.coverage
        cuts.append(coverage.cut)
        scanner.begin_partition(coverage)
        skipped = quarantine.origins_in(ledger, "retrieval", partition)
        retrieval = new_retrieval_stage(load_tables(memories.tables), skipped, data, stored.texts)
        for number, item in stored.items:
            scanner.add(number, item)
            found: list[object] = [unwrap(item)]
            if number >= memories.position.read:
                found += (answer for _, answer in run_retrieval(retrieval, [(number, item)]))
            for each in found:
                if type(each) is Erased:
                    texts.erased.update(each.keys)
                elif type(each) is DeadLetter:
                    letters.setdefault(each.id, {})[partition, number] = archive.RefusalReason.of(
                        each
                    )
                elif isinstance(each, StoredRow) and (
                    coverage.has_events or type(each) is not AcceptedEvent
                ):
                    # Erasable text is on the line of its event, and nowhere else.
                    row = without_text(each) if isinstance(each, CallRow | RunEnd) else each
                    yield archive.RowLine(
                        old_texts.cleaned_row(row) if stored.has_old_text else row
                    )
        if stored.has_old_text:
            remembered |= old_texts.clean_memories(retrieval)
        yield from (archive.MemoriesLine(own.golem, own.rows) for own in retrieval.rows_by_golem())
    summary = scanner.result("")
    summary.refused, summary.dead_letter_ids = {}, []  # They are on their events' lines.
    yield archive.SummaryLine(summary)
    yield from _journal_lines(store, texts, cuts, letters)


def export_journal(store: JournalStore, *, with_texts: bool = True) -> Iterator[archive.ExportLine]:
    """Yield only the journal, without any upgrade's records, for a replay with other settings."""
    return _journal_lines(store, _ExportedTexts(store, None, with_texts=with_texts), (), {})


class _ExportedTexts:
    def __init__(
        self, store: JournalStore, remembered: old_texts.Remembered | None, *, with_texts: bool
    ) -> None:
        self._store = store
        self._with_texts = with_texts
        self._partitions: list[Texts] = []
        self._extractor = TextExtractor()
        #: Retrieval is about to erase the texts with these keys.
        self.erased: set[str] = set()
        #: An earlier release's entry keeps its text only if listed here, unless this is None.
        self._remembered = remembered

    def fill(
        self, line: archive.EventLine, entry: JournalEntry, parser: Parser, *, is_logged: bool
    ) -> None:
        """Set the line's payload to the event as it arrived, or without text if that is gone."""
        stored = None
        if entry.withheld is None:
            known = self._remembered if is_logged and not line.letters else None
            entry, text = old_texts.split_old(entry, parser, self._extractor, known)
            stored = text.payload if text and self._with_texts else None
        elif self._with_texts and entry.withheld.key not in self.erased:
            self._partitions = self._partitions or self._store.texts()
            stored = merge.text_of(entry, parser, self._partitions)
        if stored and not entry.payload_key:
            line.effect, stored = stored, None
        line.refused = entry.refused
        line.key, line.withheld = (entry.text_key, None) if stored else (None, entry.withheld)
        line.set_payload(stored or entry.payload)


def _journal_lines(
    store: JournalStore,
    texts: _ExportedTexts,
    cuts: Sequence[JournalPosition],
    letters: _DeadLetters,
) -> Iterator[archive.ExportLine]:
    # Read both at once, so that the ledger matches the exported events.
    ledger, partitions = store.ledger(), store.journal()
    marked = quarantine.without_partitions(ledger) | {
        ledger_entry for ledger_entry in ledger if ledger_entry[0] == RESENT
    }
    yield from (
        archive.LedgerLine(key, value) for key, value in ledger if key.startswith(_FILE_KEY_PREFIX)
    )
    with ExitStack() as readers:
        records: list[Iterator[JournalRecord]] = [
            readers.enter_context(closing(p)) for p in partitions
        ]
        for number, cut in enumerate(cuts):
            records[number] = _with_cutover(
                _requiring_finished_import(records[number], cut), cut, number
            )
        parser, ended = Parser(), set()
        for item in merge.merge_partitions(records):
            if isinstance(item, SettingsChanged):
                parser = parser_for(item.settings)
                yield archive.SettingsLine(msgspec.to_builtins(item.settings))
            elif isinstance(item, Heartbeat):
                yield archive.HeartbeatLine(item.wall_ms)
            elif isinstance(item, UpgradeCutover):
                ended.add(item.partition)
                yield archive.LogEndLine(item.partition)
            else:
                line = _event_line(item, marked, letters.get(item.origin, {}))
                is_logged = (
                    not ended or merge.partition_of_entry(item, parser, len(cuts)) not in ended
                )
                texts.fill(line, item, parser, is_logged=is_logged)
                yield line


def _event_line(
    entry: JournalEntry,
    marked: set[LedgerEntry],
    letters: Mapping[tuple[int, int], archive.RefusalReason],
) -> archive.EventLine:
    line = archive.EventLine(entry.at_ms, entry.label or entry.origin)
    line.marks = [key for key in archive.ORIGIN_KEYS if (key, entry.origin.encode()) in marked]
    line.move_step = entry.move_step
    line.letters = list(letters.values())
    return line


def _requiring_finished_import(
    records: Iterator[JournalRecord], cut: JournalPosition
) -> Iterator[JournalRecord]:
    """Raise unless the log has all that an import restored, since `PreservedItem`s are skipped."""
    is_importing = is_unlogged = False
    for offset, items in records:
        for item in items:
            if isinstance(item, Upgrade | Upgraded):
                is_importing = isinstance(item, Upgrade)
            is_unlogged |= type(item) is PreservedItem and offset >= cut.offset
        yield offset, items
    if is_importing or is_unlogged:
        raise Unavailable(
            "an import has not been folded yet. Run `daimon import` again if it was interrupted, "
            "and then `daimon status --wait`"
        )


def _with_cutover(
    records: Iterator[JournalRecord], cut: JournalPosition, partition: int
) -> Iterator[JournalRecord]:
    cutover = UpgradeCutover(merge.EXPORT_CUTOVER_NAME, partition)
    for offset, items in records:
        if offset >= cut.offset:
            items.insert(cut.index if offset == cut.offset else 0, cutover)
            yield offset, items
            yield from records
            return
        yield offset, items
    yield cut.offset, [cutover]
