"""The live stages of an embedded store, whose journal and checkpoints are in SQLite.

The commit order: an event is in the journal before it is felt; its rows are in the warehouse
before the checkpoint covers it. So a crash leaves a tail of the journal to fold again, and the
warehouse drops the rows of it that it already has.
"""

import logging
import time
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

from msgspec import msgpack

from daimon.processors.retrieval.stage import RetrievalStage
from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import RecordFailed, StageFailed
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.records import JournalItem, LogItem
from daimon.schemas.requests import Reply
from daimon.state.outbox import Outbox
from daimon.state.sqlite import SqliteStore
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.chain import Chain
from daimon.streams.folds import answers, encode_views, retrieval_for, tables_from
from daimon.streams.held import HELD
from daimon.streams.journal import wire
from daimon.streams.journal.quarantine import keys_for

log = logging.getLogger(__name__)

_CHECKPOINT_ROWS = 50_000
_EVICT_EVERY_S = 300.0
#: The ledger key of the dead letters that retrieval made.
_LETTERS = "retrieval-letters"

ReplyOrRefusal = DeadLetter | Reply


class Writer:
    """After any error it is thrown away and another one recovers."""

    def __init__(
        self, store: SqliteStore, root: Path, keep_days: float | None, outbox: Outbox | None
    ) -> None:
        self.store = store
        self._outbox = outbox
        #: An earlier release kept fewer of them.
        self._has_all_views = store.position() == store.position().upgraded()
        store.upgrade()
        position = store.position()
        self.history = position.history
        #: The numbers of the last journal record that was folded, and that was checkpointed.
        self.number = position.offsets.get("journal", 0)
        self.committed = self.number
        #: How many items of the log the stages have made.
        self.written = position.written
        self.warehouse = Warehouse(root, 0, self.history, keep_days=keep_days)
        if self.warehouse.read < self.written:
            self._rebuild_warehouse()
        elif self.number and self.warehouse.journalled <= self.number:
            self._fill_events()
        self._restore_letters()
        self.chain, self.retrieval = load_stages(store)
        self.chain.appraisal.accepted.collect()
        self._evicted_s = time.monotonic()
        for number, items in read_journal(store, after=self.number):
            self.fold(number, items)

    def fold(self, number: int, items: list[JournalItem]) -> list[ReplyOrRefusal]:
        results: list[ReplyOrRefusal] = []
        alerts: list[Alert] = []
        for rows in self.chain.run(items):
            with self.chain.mood.naming_unencodable(wire.encode):
                self._log(self.written, rows)
            beside = [pair for pair in enumerate(rows, self.written) if type(pair[1]) is not Row]
            self.written += len(rows)
            results += [item for _, item in beside if type(item) is DeadLetter]
            alerts += [item for _, item in beside if type(item) is Alert]
            for answered, answer in answers(self.retrieval, beside):
                results.append(answer)
                if type(answer) is DeadLetter and self.retrieval.tables_letters:
                    self._keep_letter(answered, answer)
        self._log_events(number, self.chain)
        if alerts and self._outbox:
            self._outbox.add(number, alerts)
        self.number = number
        return results

    def checkpoint(self) -> None:
        self.warehouse.verify()
        if self.number == self.committed:
            return
        views: dict[str, bytes | None] = {}
        for stage in self.chain.stages:
            views |= encode_views(stage.view, stage.view_names(changed_only=self._has_all_views))
        changes = self._take_changes()
        self._commit_warehouse()
        position = StreamPosition(self.history, {"journal": self.number}, written=self.written)
        self.store.commit(position, changes, views)
        self._has_all_views = True
        self.committed = self.number
        if time.monotonic() - self._evicted_s > _EVICT_EVERY_S:
            self._evicted_s = time.monotonic()
            self.retrieval.evict_idle()

    def _take_changes(self) -> dict[str, dict[str, bytes | None]]:
        """Before their rows are stored, so that a record which spoils the state can be skipped."""
        stages = (*self.chain.stages, self.retrieval)
        try:
            return {stage.name: stage.tables.take_changes() for stage in stages}
        except StageFailed as error:
            rows_are_out = self.warehouse.manifest.position.read > self.store.position().written
            if not rows_are_out and (failure := find_failure(self.store)):
                raise failure from error
            raise

    def copy_held(self) -> None:
        """For a plain DuckDB. It reads all that golems hold, so it is left until the end."""
        for table in HELD:
            saved = self.store.tables(table.stage, table.prefix)
            if replacement := table.replacement(self.warehouse, saved):
                self.warehouse.replace_table(replacement)
        self._commit_warehouse()

    def _log(self, first: int, rows: list[LogItem]) -> None:
        self.warehouse.add(first, rows)
        if self.warehouse.pending >= _CHECKPOINT_ROWS:
            self._commit_warehouse()

    def _keep_letter(self, number: int, letter: DeadLetter) -> None:
        """In the ledger too, since rebuilding the warehouse does not run retrieval."""
        if self.warehouse.add_letter(number, letter):
            self.store.note([(_LETTERS, wire.encode((number, letter)))])

    def _restore_letters(self) -> None:
        notes = (msgpack.decode(n, type=tuple[int, DeadLetter]) for n in self.store.notes(_LETTERS))
        for number, letter in sorted(notes, key=itemgetter(0)):
            self.warehouse.add_letter(number, letter)
        self._commit_warehouse()

    def _log_events(self, number: int, chain: Chain) -> None:
        self.warehouse.add_events(number, chain.appraisal.accepted.take())
        if self.warehouse.pending >= _CHECKPOINT_ROWS:
            self._commit_warehouse()

    def _commit_warehouse(self) -> None:
        if self.warehouse.pending:
            self.store.sync()
            self.warehouse.commit({})

    def _rebuild_warehouse(self) -> None:
        log.warning("rebuilding %s from the journal", self.warehouse.root)
        written = 0
        for chain, items in self._refold():
            for rows in chain.run(items):
                self._log(written, rows)
                written += len(rows)
        if written != self.written:
            raise StageFailed(
                f"the journal now gives {written:,} items of the log, where it once gave "
                f"{self.written:,}; `daimon replay` rebuilds both the log and the state from it"
            )
        self._commit_warehouse()

    def _fill_events(self) -> None:
        """For a warehouse that is older than its `events` table. Only appraisal need run."""
        log.warning("filling the table `events` in %s from the journal", self.warehouse.root)
        for chain, items in self._refold():
            list(chain.appraisal.run(items))
        self._commit_warehouse()

    def _refold(self) -> Iterator[tuple[Chain, list[JournalItem]]]:
        """New stages, and each record up to the checkpoint for the caller to run them on."""
        chain = Chain(quarantined=partial(_quarantined, self.store))
        chain.appraisal.accepted.collect()
        for number, items in read_journal(self.store):
            if number > self.number:
                break
            yield chain, items
            self._log_events(number, chain)


def load_stages(store: SqliteStore) -> tuple[Chain, RetrievalStage]:
    """As of the last checkpoint."""
    tables = tables_from(store.tables("retrieval"))
    retrieval = retrieval_for(tables, _quarantined(store, "retrieval"), store.path.parent)
    return Chain(store.tables, partial(_quarantined, store)), retrieval


def find_failure(store: SqliteStore) -> RecordFailed | None:
    """Fold what no checkpoint covers yet, and say which record that fails at. Writes nothing."""
    chain, retrieval = load_stages(store)
    for stage in (*chain.stages, retrieval):
        stage.after_item = stage.tables.take_changes
    try:
        for _, items in read_journal(store, after=store.position().offsets.get("journal", 0)):
            for rows in chain.run(items):
                chain.mood.check_encodable(wire.encode)
                list(answers(retrieval, enumerate(rows)))
    except RecordFailed as failure:
        return failure
    return None


def _quarantined(store: SqliteStore, stage: str) -> set[str]:
    return {origin.decode() for key in keys_for(stage, 0) for origin in store.notes(key)}


def read_journal(store: SqliteStore, after: int = 0) -> Iterator[tuple[int, list[JournalItem]]]:
    for number, record in store.records(after):
        yield number, wire.journal_items(record, f"record {number} of {store.path}")
