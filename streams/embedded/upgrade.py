"""Upgrading an embedded store, which its next writer does before anything else.

1. The warehouse is scanned. If that fails, the release that wrote the store can still open it.
2. The SQLite file is marked, so that earlier releases refuse it, and the warehouse's parts are
   linked into a new folder under `kept/`. Erasable text leaves the journal and those parts.
3. One transaction journals the `Upgrade`, copies the memory store to the base that rebuilds start
   from, and drops the affect state.
4. The writer folds the journal from its start.

After a crash in steps 1 to 3, the next writer repeats them. Step 4 takes checkpoints, and resumes
from the last. The *base* is retrieval's state at the upgrade, which no refold could reproduce.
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
from daimon.state.sqlite import LedgerEntry, SqliteStore
from daimon.state.warehouse.items import read_items
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.preserved import PreservedRows, without_state_tables
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.journal import old_texts, wire
from daimon.streams.journal.store import RESENT, RESENT_REASON
from daimon.streams.log_scanner import LogCoverage, LogScanner
from daimon.streams.progress import progress_bar
from daimon.streams.stage_support import new_retrieval_stage

log = logging.getLogger(__name__)

_LEDGER_KEY = "upgrade"
_REBASE_KEY = "memory-base"
_REWRITE_BATCH_RECORDS = 200
_PRESERVED_FOLDER = "kept"


class UpgradeMarker(Struct, frozen=True):
    """The ledger's entry for an upgrade, from which every later rebuild starts."""

    name: str
    #: `record` numbers the journal record that holds the `Upgrade`, and `memories_through` the last
    #: record that the base includes.
    record: int
    memories_through: int
    #: Whether the store had erasable text in its journal and rows.
    had_old_text: bool = False

    def upgrade(self, store: SqliteStore) -> Upgrade:
        _, record = next(store.records(after=self.record - 1))
        upgrade = wire.journal_items(record, f"record {self.record} of {store.path}")[0]
        assert isinstance(upgrade, Upgrade)
        return upgrade


def last_upgrade(store: SqliteStore) -> UpgradeMarker | None:
    notes = store.ledger_values(_LEDGER_KEY)
    return msgspec.json.decode(notes[-1], type=UpgradeMarker) if notes else None


def base_end(store: SqliteStore) -> int:
    """Return the number of the last journal record that retrieval's base state includes."""
    marker = last_upgrade(store)
    return max(
        [marker.memories_through if marker else 0, *map(int, store.ledger_values(_REBASE_KEY))]
    )


def rebase_entry(record: int) -> LedgerEntry:
    """Return the ledger entry that says that an erasure moved the base up to `record`."""
    return _REBASE_KEY, str(record).encode()


def is_outdated(store: SqliteStore) -> bool:
    """Whether the affect state is that of earlier rules, which this release cannot read."""
    return store.position().rules_version < RULES_VERSION


def upgrade_if_due(store: SqliteStore) -> UpgradeMarker | None:
    """Take steps 1 to 3 if the store is outdated or has lost `kept/`. Needs the writer's lock."""
    store.check_versions()
    marker = last_upgrade(store)
    if is_outdated(store) or (marker and _preserved_rows(store, marker.name).manifest() is None):
        marker = _begin(store)
    store.mark_format()
    if marker and marker.had_old_text and not store.position().offsets:
        # The warehouse starts again from the preserved rows, which have been cleaned.
        open_warehouse(store, reset=True).delete_retired()
        store.vacuum()
    for folder in store.path.parent.glob(f"{_PRESERVED_FOLDER}/*"):
        if marker is None or folder.name != marker.name:
            shutil.rmtree(folder)
    return marker


def _begin(store: SqliteStore) -> UpgradeMarker:
    log.warning("upgrading %s to rules version %d", store.path.parent, RULES_VERSION)
    upgrade, source, manifest = plan(store)
    store.mark_format()
    if upgrade.recomputes:
        log.warning("past rows are missing; today's rules compute them, marked as `recomputed`")
    position = replace(manifest.position, read=upgrade.next_number)
    preserved = _preserved_rows(store, upgrade.name)
    preserved.preserve(source, replace(manifest, position=position))

    base_end_record = max(store.checkpointed_number(), base_end(store))
    memories = store.tables("retrieval")
    has_old_text = store.position().format_version < TEXTS_APART_SINCE
    if has_old_text:
        preserved.rewrite(old_texts.CLEANING_ROWS)
        retrieval = new_retrieval_stage(Tables(memories), set(), store.path.parent)
        _extract_old_text(
            store, old_texts.clean_memories(retrieval), base_end_record, upgrade.refused
        )
        memories = retrieval.tables.dump()
    marker = UpgradeMarker(upgrade.name, store.last_number() + 1, base_end_record, has_old_text)
    record = wire.serialize([upgrade, Upgraded(upgrade.name)])
    store.begin_upgrade(record, (_LEDGER_KEY, msgspec.json.encode(marker)), memories)
    return marker


def _extract_old_text(
    store: SqliteStore,
    remembered: old_texts.Remembered,
    base_end_record: int,
    refused: Container[str],
) -> None:
    parser, extractor = Parser(), TextExtractor()
    records: dict[int, bytes] = {}
    texts: list[Text] = []
    for number, record in store.records():
        items = wire.journal_items(record, f"record {number} of {store.path}")
        original = items.copy()
        for index, item in enumerate(original):
            if isinstance(item, SettingsChanged):
                parser = parser_for(item.settings)
            elif isinstance(item, JournalEntry):
                known = (
                    remembered if number <= base_end_record and item.origin not in refused else None
                )
                items[index], text = old_texts.split_old(item, parser, extractor, known)
                texts += [text] if text else []
        if items != original:
            records[number] = wire.serialize(items)
        if len(records) == _REWRITE_BATCH_RECORDS:
            store.rewrite(records, texts)
            records, texts = {}, []
    store.rewrite(records, texts)


def open_warehouse(
    store: SqliteStore, *, reset: bool = False, keep_days: float | None = None
) -> Warehouse:
    marker = last_upgrade(store)
    preserved = _preserved_rows(store, marker.name) if marker else None
    root, history = warehouse_of(store.path.parent), store.position().history
    return Warehouse(root, 0, history, reset=reset, keep_days=keep_days, preserved=preserved)


def plan(store: SqliteStore) -> tuple[Upgrade, Path, Manifest]:
    """Return the upgrade that the store needs, and the folder and parts to preserve.

    A complete warehouse is preserved. If it is incomplete, or an earlier upgrade never finished,
    that upgrade's rows are preserved again. With neither, every row is recomputed. Nothing is
    written.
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
        manifest = without_state_tables(found.upgraded())
        _require_all_parts(manifest, root)
        coverage = LogCoverage(JournalPosition(folded + 1), position.written, found.has_events)
        upgrade = _scan_log(root, logged, coverage).result(name)
        upgrade = replace(upgrade, cut=coverage.cut, next_number=logged, feeds_retrieval=True)
        return upgrade, root, manifest

    # Start beyond any sequence number that a subscriber or a partly built warehouse has seen.
    next_number = max(logged, position.written) + 1
    if earlier and (preserved := _preserved_rows(store, earlier.name).manifest()):
        upgrade = earlier.upgrade(store)
        recomputes = upgrade.recomputes or not is_refolding
        upgrade = replace(upgrade, name=name, next_number=next_number, recomputes=recomputes)
        return upgrade, _preserved_rows(store, earlier.name).root, preserved
    refused = {origin.decode(): RESENT_REASON for origin in store.ledger_values(RESENT)}
    upgrade = Upgrade(name, JournalPosition(0), next_number, recomputes=folded > 0, refused=refused)
    return upgrade, root, Manifest(StreamPosition(position.history))


def _scan_log(root: Path, end: int, coverage: LogCoverage) -> LogScanner:
    scanner = LogScanner()
    scanner.begin_partition(coverage)
    with progress_bar(end, "reading the log", " items") as bar:
        for number, item in read_items(root, end):
            scanner.add(number, item)
            bar.update(number - bar.n)
    return scanner


def _require_all_parts(manifest: Manifest, root: Path) -> None:
    for part in manifest.parts:
        if not (root / part.file).exists():
            raise InvalidSettings(
                f"{root / part.file} is missing, and an upgrade keeps past rows as they are. "
                "Restore the file, or run `daimon replay log` with the release that wrote it. "
                f"Or delete {root}, to have today's rules compute every row"
            )


def _preserved_rows(store: SqliteStore, name: str) -> PreservedRows:
    return PreservedRows(store.path.parent / _PRESERVED_FOLDER / name)
