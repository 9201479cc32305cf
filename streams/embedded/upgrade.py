"""Upgrading an embedded store, which its next writer does before anything else.

1. The warehouse is surveyed. If that fails, the release that wrote the store can still open it.
2. The SQLite file is marked, so that earlier releases refuse it, and the warehouse's parts are
   linked into a new folder under `kept/`. Erasable text leaves the journal and those parts.
3. One transaction journals the `Upgrade`, copies the memory store to the base that rebuilds start
   from, and drops the affect state.
4. The writer folds the journal from its start.

A kill before the end of step 3 only means that the steps are taken again. Step 4 takes
checkpoints, and goes on from the last.
"""

import logging
import shutil
from collections.abc import Container
from pathlib import Path
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.fold.tables import Tables
from daimon.processors.intake.text_extraction import TextExtractor
from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import InvalidSettings
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import JournalEntry, SettingsChanged
from daimon.schemas.texts import Text
from daimon.schemas.upgrade import JournalPosition, Upgrade, Upgraded
from daimon.schemas.versions import RULES_VERSION, TEXTS_APART_SINCE
from daimon.state.sqlite import SqliteStore
from daimon.state.warehouse.items import read_items
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.preserved import PreservedRows, without_held_tables
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.journal import old_texts, wire
from daimon.streams.journal.store import RESENT, RESENT_REASON
from daimon.streams.log_scanner import LogCoverage, LogScanner
from daimon.streams.progress import progress_bar
from daimon.streams.stage_support import new_retrieval_stage

log = logging.getLogger(__name__)

_LEDGER_KEY = "upgrade"
_REBASE_KEY = "memory-base"
_REWRITTEN_AT_ONCE = 200
_KEPT_FOLDER = "kept"


class UpgradeNote(Struct, frozen=True):
    """The ledger's note of an upgrade, from which every later rebuild starts."""

    name: str
    #: The numbers of the journal's record that holds the `Upgrade`, and of the last record that
    #: the base of the memory store covers.
    record: int
    memories_through: int
    #: Whether the store had erasable text in its journal and rows.
    had_old_text: bool = False

    def upgrade(self, store: SqliteStore) -> Upgrade:
        _, record = next(store.records(after=self.record - 1))
        upgrade = wire.journal_items(record, f"record {self.record} of {store.path}")[0]
        assert isinstance(upgrade, Upgrade)
        return upgrade

    def kept_rows(self, store: SqliteStore) -> PreservedRows:
        return _kept_rows(store, self.name)


def last_upgrade(store: SqliteStore) -> UpgradeNote | None:
    notes = store.ledger_values(_LEDGER_KEY)
    return msgspec.json.decode(notes[-1], type=UpgradeNote) if notes else None


def base_end(store: SqliteStore) -> int:
    """The number of the last journal record that the base of the memory store covers."""
    note = last_upgrade(store)
    return max([note.memories_through if note else 0, *map(int, store.ledger_values(_REBASE_KEY))])


def rebase_note(record: int) -> tuple[str, bytes]:
    """For the ledger, when an erasure has made the memory store as of `record` the base."""
    return _REBASE_KEY, str(record).encode()


def is_outdated(store: SqliteStore) -> bool:
    """Whether the affect state is that of earlier rules, which this release cannot read."""
    return store.position().rules_version < RULES_VERSION


def upgrade_if_due(store: SqliteStore) -> UpgradeNote | None:
    """Take steps 1 to 3 if the store is outdated, or has lost `kept/`. Hold the writer's lock."""
    store.check_versions()
    note = last_upgrade(store)
    if is_outdated(store) or (note and note.kept_rows(store).manifest() is None):
        note = _begin(store)
    store.mark_format()
    if note and note.had_old_text and not store.position().offsets:
        _drop_old_text(store, note)
    for folder in store.path.parent.glob(f"{_KEPT_FOLDER}/*"):
        if note is None or folder.name != note.name:
            shutil.rmtree(folder)
    return note


def _begin(store: SqliteStore) -> UpgradeNote:
    log.warning("upgrading %s to rules version %d", store.path.parent, RULES_VERSION)
    upgrade, source, manifest = plan(store)
    store.mark_format()
    if upgrade.recomputes:
        log.warning("past rows are missing; today's rules compute them, marked as `recomputed`")
    position = replace(manifest.position, read=upgrade.next_number)
    kept = _kept_rows(store, upgrade.name)
    kept.keep(source, replace(manifest, position=position))

    in_base = max(store.position().offsets.get("journal", 0), base_end(store))
    memories = store.tables("retrieval")
    has_old_text = store.position().format_version < TEXTS_APART_SINCE
    if has_old_text:
        kept.rewrite(old_texts.CLEANING_ROWS)
        retrieval = new_retrieval_stage(Tables(memories), set(), store.path.parent)
        _withhold_old_text(store, old_texts.clean_memories(retrieval), in_base, upgrade.refused)
        memories = retrieval.tables.dump()
    note = UpgradeNote(upgrade.name, store.last_number() + 1, in_base, has_old_text)
    record = wire.serialize([upgrade, Upgraded(upgrade.name)])
    store.begin_upgrade(record, (_LEDGER_KEY, msgspec.json.encode(note)), memories)
    return note


def _withhold_old_text(
    store: SqliteStore, remembered: old_texts.Remembered, in_base: int, refused: Container[str]
) -> None:
    parser, withholder = Parser(), TextExtractor()
    records: dict[int, bytes] = {}
    texts: list[Text] = []
    for number, record in store.records():
        items = wire.journal_items(record, f"record {number} of {store.path}")
        for index, item in enumerate(items):
            if isinstance(item, SettingsChanged):
                parser = parser_for(item.settings)
            elif isinstance(item, JournalEntry):
                known = remembered if number <= in_base and item.origin not in refused else None
                items[index], text = old_texts.split_old(item, parser, withholder, known)
                texts += [text] if text else []
                if items[index] != item:
                    records[number] = b""
        if number in records:
            records[number] = wire.serialize(items)
        if len(records) == _REWRITTEN_AT_ONCE:
            store.rewrite(records, texts)
            records, texts = {}, []
    store.rewrite(records, texts)


def _drop_old_text(store: SqliteStore, note: UpgradeNote) -> None:
    """The warehouse starts again from the kept rows, which have been cleaned."""
    root = warehouse_of(store.path.parent)
    history = store.position().history
    Warehouse(root, 0, history, reset=True, kept=note.kept_rows(store)).delete_retired()
    store.vacuum()


def plan(store: SqliteStore) -> tuple[Upgrade, Path, Manifest]:
    """The upgrade that the store needs, with the folder and the parts to keep. Writes nothing.

    A whole warehouse is kept. If it is incomplete, or an earlier upgrade never finished, the rows
    which that upgrade kept are kept again. With neither, every row is recomputed.
    """
    name = uuid4().hex[:12]
    position = store.position()
    folded = position.offsets.get("journal", 0)
    root = warehouse_of(store.path.parent)
    found = Manifest.read(root / "p0")
    if found:
        found.position.check(position.history, f"the warehouse in {root}")
    logged = found.position.read if found else 0
    earlier = last_upgrade(store)
    is_refolding = earlier is not None and folded < earlier.record

    if found and logged >= position.written and not is_refolding:
        manifest = without_held_tables(found.upgraded())
        _require_whole(manifest, root)
        coverage = LogCoverage(JournalPosition(folded + 1), position.written, found.has_events)
        upgrade = _survey(root, logged, coverage).result(name)
        upgrade = replace(upgrade, cut=coverage.cut, next_number=logged, feeds_retrieval=True)
        return upgrade, root, manifest

    # Past all that a subscriber group or a partly built warehouse can have counted.
    next_number = max(logged, position.written) + 1
    if earlier and (kept := earlier.kept_rows(store).manifest()):
        upgrade = earlier.upgrade(store)
        recomputes = upgrade.recomputes or not is_refolding
        upgrade = replace(upgrade, name=name, next_number=next_number, recomputes=recomputes)
        return upgrade, earlier.kept_rows(store).root, kept
    refused = {origin.decode(): RESENT_REASON for origin in store.ledger_values(RESENT)}
    upgrade = Upgrade(name, JournalPosition(0), next_number, recomputes=folded > 0, refused=refused)
    return upgrade, root, Manifest(StreamPosition(position.history))


def _survey(root: Path, end: int, coverage: LogCoverage) -> LogScanner:
    survey = LogScanner()
    survey.begin_partition(coverage)
    with progress_bar(end, "reading the log", " items") as bar:
        for number, item in read_items(root, end):
            survey.add(number, item)
            bar.update(number - bar.n)
    return survey


def _require_whole(manifest: Manifest, root: Path) -> None:
    for part in manifest.parts:
        if not (root / part.file).exists():
            raise InvalidSettings(
                f"{root / part.file} is missing, and an upgrade keeps past rows as they are. "
                "Restore the file, or run `daimon replay log` with the release that wrote it. "
                f"Or delete {root}, to have today's rules compute every row"
            )


def _kept_rows(store: SqliteStore, name: str) -> PreservedRows:
    return PreservedRows(store.path.parent / _KEPT_FOLDER / name)
