"""The live stages of an embedded store, whose journal and checkpoints are in SQLite.

The commit order: an event is in the journal before it is felt; its rows are in the warehouse
before the checkpoint covers it. So a crash leaves a tail of the journal to fold again, and the
warehouse drops the rows of it that it already has.
"""

import logging
import time
from operator import itemgetter
from pathlib import Path

from msgspec import msgpack

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import StageFailed
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.records import JournalItem, LogItem
from daimon.schemas.requests import Reply
from daimon.schemas.texts import Erased
from daimon.state.outbox import Outbox
from daimon.state.sqlite import RETRIEVAL_BASE, SqliteStore
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.embedded.stages import (
    find_failure,
    load_chain,
    load_retrieval,
    new_chain,
    read_journal,
)
from daimon.streams.embedded.state_lock import StateLock
from daimon.streams.embedded.upgrade import base_end, rebase_note, upgrade_if_due
from daimon.streams.journal import wire
from daimon.streams.progress import progress_bar
from daimon.streams.stage_support import encode_views, run_retrieval
from daimon.streams.state_tables import STATE_TABLE_SPECS
from daimon.streams.texts import with_texts

log = logging.getLogger(__name__)

_CHECKPOINT_ROWS = 50_000
_EVICT_EVERY_S = 300.0
_CATCHING_UP_CHECKPOINT_S = 10.0
#: The ledger key of the dead letters that retrieval made.
_LETTERS = "retrieval-letters"

ReplyOrRefusal = DeadLetter | Reply


class Writer:
    """After any error it is thrown away and another one recovers."""

    def __init__(
        self,
        store: SqliteStore,
        root: Path,
        keep_days: float | None,
        outbox: Outbox | None,
        *,
        refolds: bool = False,
    ) -> None:
        """With `refolds`, the stored state is ignored, and the next checkpoint replaces it."""
        self.store = store
        self._outbox = outbox
        self._upgrade_note = upgrade_if_due(store)
        self._base_end = base_end(store)
        #: What retrieval has erased, for the next checkpoint to erase everywhere else.
        self._erased: list[Erased] = []
        position = store.position()
        self.history = position.history
        self._replaces_state = refolds
        if refolds:
            position = StreamPosition(self.history)
        #: The numbers of the last journal record that was folded, and that was checkpointed.
        self.number = position.offsets.get("journal", 0)
        self.committed = self.number
        #: How many items of the log the stages have made.
        self.written = position.written
        kept = self._upgrade_note.kept_rows(store) if self._upgrade_note else None
        self.warehouse = Warehouse(root, 0, self.history, keep_days=keep_days, kept=kept)
        if self.warehouse.next_seq < self.written:
            self._rebuild_warehouse()
        self._restore_letters()
        if self.number:
            self.chain, self.retrieval = load_chain(store), load_retrieval(store)
        else:
            upgrade = self._upgrade_note.upgrade(store) if self._upgrade_note else None
            self.chain = new_chain(store, upgrade)
            self.retrieval = load_retrieval(store, RETRIEVAL_BASE)
            self.written = upgrade.next_number if upgrade else 0
        self.state_lock = StateLock()
        for stage in self.chain.stages:
            stage.after_item = self.state_lock.admit_reader
        self._evicted_s = time.monotonic()
        if behind := store.last_number() - self.number:
            self._catch_up(behind)
        if self._has_old_views or store.is_purge_due():
            self.checkpoint()

    @property
    def _has_old_views(self) -> bool:
        """Whether readers still get the views of a release that put erasable text in them."""
        note = self._upgrade_note
        is_upgrading = note is not None and self.committed < note.record
        return bool(note and note.had_old_text and is_upgrading and not self._replaces_state)

    def _catch_up(self, records: int) -> None:
        due_s = time.monotonic() + _CATCHING_UP_CHECKPOINT_S
        with progress_bar(records, "folding the journal", " records") as bar:
            for number, items in read_journal(self.store, after=self.number):
                self.fold(number, items)
                bar.update()
                if time.monotonic() >= due_s and not self._replaces_state:
                    self.checkpoint()
                    due_s = time.monotonic() + _CATCHING_UP_CHECKPOINT_S

    def fold(self, number: int, items: list[JournalItem]) -> list[ReplyOrRefusal]:
        results: list[ReplyOrRefusal] = []
        alerts: list[Alert] = []
        is_in_base = number <= self._base_end
        for rows in self.state_lock.folding(self.chain.run_record(number, items)):
            with self.chain.mood.attributing_encode_errors(wire.encode):
                self._log(self.written, rows)
            beside = [pair for pair in enumerate(rows, self.written) if type(pair[1]) is not Row]
            self.written += len(rows)
            results += [item for _, item in beside if type(item) is DeadLetter]
            alerts += [item for _, item in beside if type(item) is Alert]
            for answered, answer in () if is_in_base else run_retrieval(self.retrieval, beside):
                if isinstance(answer, Erased):
                    self._erased.append(answer)
                    continue
                results.append(answer)
                if type(answer) is DeadLetter:
                    self._keep_letter(answered, answer)
        if alerts and self._outbox:
            self._outbox.add(number, alerts)
        self.number = number
        return results

    @property
    def is_erasing(self) -> bool:
        """Whether an erasure is waiting for a checkpoint."""
        return bool(self._erased)

    def checkpoint(self) -> None:
        """An erasure reaches the warehouse and the texts before the checkpoint covers it, so that
        a crash in between makes it happen again."""
        self.warehouse.verify()
        if self.number != self.committed:
            self._commit()
        if self.store.is_purge_due():
            self.store.purge_state(rebase_note(self.number) if self.store.has_base() else None)

    def _commit(self) -> None:
        # Until a refold has reached its upgrade's record, readers keep the views from before.
        upgraded_at = self._upgrade_note.record if self._upgrade_note else 0
        replaces_views = self.committed < upgraded_at <= self.number
        views: dict[str, bytes | None] = {}
        for stage in self.chain.stages if self.number >= upgraded_at else ():
            views |= encode_views(stage.view, stage.view_names(changed_only=not replaces_views))
        drops_old_text = replaces_views and self._has_old_views
        changes = self._take_changes()
        for erased in self._erased:
            self.warehouse.erase(erased)
        self._commit_warehouse()
        if self._erased:
            self.store.erase_texts(Erased.join(self._erased).keys)
            self._erased.clear()
        position = StreamPosition(self.history, {"journal": self.number}, written=self.written)
        self.store.commit(
            position,
            changes,
            views,
            replaces_views=replaces_views,
            replaces_state=self._replaces_state,
        )
        self._replaces_state = False
        self.committed = self.number
        if drops_old_text:
            self.store.vacuum()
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

    def copy_state_tables(self) -> None:
        """For a plain DuckDB. It reads all that golems hold, so it is left until the end."""
        for table in STATE_TABLE_SPECS:
            saved = self.store.tables(table.stage, table.prefix)
            if replacement := table.replacement(self.warehouse, saved):
                self.warehouse.replace_table(replacement)
        self._commit_warehouse()

    def _log(self, first: int, rows: list[LogItem]) -> None:
        self.warehouse.add(first, with_texts(rows, self.store.texts))
        if self.warehouse.pending >= _CHECKPOINT_ROWS:
            self._commit_warehouse()

    def _keep_letter(self, number: int, letter: DeadLetter) -> None:
        """In the ledger too, since rebuilding the warehouse does not run retrieval."""
        if self.warehouse.add_dead_letter(number, letter):
            self.store.add_to_ledger([(_LETTERS, wire.encode((number, letter)))])

    def _restore_letters(self) -> None:
        notes = (
            msgpack.decode(n, type=tuple[int, DeadLetter])
            for n in self.store.ledger_values(_LETTERS)
        )
        for number, letter in sorted(notes, key=itemgetter(0)):
            self.warehouse.add_dead_letter(number, letter)
        self._commit_warehouse()

    def _commit_warehouse(self) -> None:
        if self.warehouse.pending:
            self.store.sync()
            self.warehouse.commit({})

    def _rebuild_warehouse(self) -> None:
        log.warning("rebuilding %s from the journal", self.warehouse.root)
        upgrade = self._upgrade_note.upgrade(self.store) if self._upgrade_note else None
        chain = new_chain(self.store, upgrade)
        written = upgrade.next_number if upgrade else 0
        for number, items in read_journal(self.store, through=self.number):
            for rows in chain.run_record(number, items):
                self._log(written, rows)
                written += len(rows)
        if written != self.written:
            raise StageFailed(
                f"the journal now gives {written:,} items of the log, where it once gave "
                f"{self.written:,}; `daimon replay` rebuilds both the log and the state from it"
            )
        self._commit_warehouse()
