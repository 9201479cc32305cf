"""An embedded store: who may write to it, and when its work is synced and checkpointed.

Writes, requests and checkpoints take turns under `mutex`. Two things happen outside it. Views are
read under the writer's `StateLock`, or from the last checkpoint, so advice never queues behind a
write. And the journal is synced afterwards, so callers that finish together share one sync.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from daimon.processors.intake.admit import admit, separate_texts
from daimon.processors.intake.text_extraction import TextExtractor
from daimon.schemas.config import Config
from daimon.schemas.errors import DaimonError, Fenced, Unavailable
from daimon.schemas.moves import MOVE_SOURCE
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.records import InputRecord, JournalEntry, JournalItem, SettingsChanged
from daimon.schemas.requests import AskGut, Brief, Recall, Request
from daimon.schemas.settings import Settings, in_force
from daimon.schemas.texts import Text
from daimon.schemas.views import View
from daimon.state import files
from daimon.state.outbox import Outbox
from daimon.state.sqlite import SqliteStore
from daimon.state.warehouse.manifest import Manifest
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.clock import now_ms
from daimon.streams.embedded.checkpoint_views import CheckpointViews
from daimon.streams.embedded.upgrade import upgrade_if_due
from daimon.streams.embedded.writer import ReplyOrRefusal, Writer
from daimon.streams.journal import wire

if TYPE_CHECKING:
    from daimon.streams.embedded.alert_sender import AlertSender

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY_S = 1.0
#: While events keep coming, a slow checkpoint is followed by a rest, so that checkpoints take this
#: share of the time. Meanwhile only the journal is synced.
_CHECKPOINT_SHARE = 0.05
_LONGEST_REST_S = 5.0
#: With no event for this long, they have stopped coming.
_PAUSE_S = 0.1
_LOCK_WAIT_S = 5.0


class Engine:
    """One process writes to a data folder, from its first event until it closes; any may read."""

    def __init__(self, config: Config, settings: Settings) -> None:
        self._config = config
        self.data = Path(config.data).absolute()  # The program may change its working folder.
        self._settings = settings
        #: None until this process has journalled its settings.
        self._parser: Parser | None = None
        if config.shared_folder:
            files.share(self.data)
        self.store = SqliteStore(self.data)
        self.checkpoint_views = CheckpointViews(self.data)
        self._withholder = TextExtractor(self.store.texts.users_of)
        self.mutex = threading.RLock()
        self._lock: BinaryIO | None = None
        self._writer: Writer | None = None
        self._lock_wait_s = _LOCK_WAIT_S
        #: When each batch of events that is not yet folded was handed in.
        self._pending_s: dict[object, float] = {}
        #: How many writes have been journalled, and how many of them are on the disk.
        self._writes = self._synced = 0
        self._syncing = threading.Lock()
        self._timer: threading.Timer | None = None
        self._folded_s = 0.0
        self._rest_until_s = 0.0
        self._outbox: Outbox | None = None
        self._poster: AlertSender | None = None

    @property
    def is_writer(self) -> bool:
        return self._lock is not None

    def publish(
        self,
        records: Sequence[tuple[bytes, str]],
        notes: Sequence[tuple[str, bytes]] = (),
        *,
        syncs: bool = True,
    ) -> list[ReplyOrRefusal]:
        """Journal and fold records, each with a label for its dead letter.

        Without `syncs`, the caller goes on to another call that syncs.
        """
        self._pending_s[ticket := object()] = time.monotonic()
        try:
            with self._writing() as writer:
                answers = self._admit(writer, records, notes, ticket)
        finally:
            self._pending_s.pop(ticket, None)
        if syncs:
            self._sync()
        return answers

    def _admit(
        self,
        writer: Writer,
        records: Sequence[tuple[bytes, str]],
        notes: Sequence[tuple[str, bytes]],
        ticket: object,
    ) -> list[ReplyOrRefusal]:
        arrived_ms = now_ms()
        source = f"local/{writer.number + 1}"
        items: list[JournalItem | Text] = []
        if (parser := self._parser) is None:
            settings = in_force(self._settings, writer.chain.appraisal.journalled_settings)
            items.append(SettingsChanged(settings))
            parser = parser_for(settings)
        questions = self.store.texts.questions
        is_write = False
        for offset, (payload, label) in enumerate(records):
            arrival = InputRecord(source, offset, arrived_ms, payload, label)
            admitted = admit(arrival, parser, keep_content=self._config.keep_call_content)
            items += self._withholder.items_of(admitted)
            if type(event := admitted.event) is Request:
                questions[admitted.entry.origin] = payload
            is_write = is_write or not (type(event) is Request and _only_looks(event))
        if not is_write:
            del self._pending_s[ticket]  # However slow its answer, no advice is behind for it.
        try:
            answers = self._append(items, notes)
        finally:
            questions.clear()
        self._parser = parser
        self._writes += is_write
        return answers

    def _sync(self) -> None:
        """Wait until every write so far is on the disk. A sync that began after it will do."""
        wanted = self._writes
        if self._config.durable and self._synced < wanted:
            with self._syncing, _storage_errors():
                if self._synced < wanted:
                    covered = self._writes
                    self.store.sync()
                    self._synced = covered

    def append(
        self, items: list[JournalItem | Text], notes: Sequence[tuple[str, bytes]] = ()
    ) -> list[ReplyOrRefusal]:
        """Journal and fold entries that have already been through an intake.

        The alerts that follow from imported history are not posted, but those of a move are.
        """
        is_move = any(
            type(item) is JournalEntry and item.source.startswith(MOVE_SOURCE) for item in items
        )
        with self._writing() as writer:
            if self._outbox and not is_move:
                self._outbox.cover(writer.number + 1)
            answers = self._append(items, notes)
            self._writes += 1
        self._sync()
        return answers

    def _append(
        self, items: list[JournalItem | Text], notes: Sequence[tuple[str, bytes]]
    ) -> list[ReplyOrRefusal]:
        with self._writing() as writer:
            journalled, texts = separate_texts(items)
            answers = writer.fold(
                self.store.append(wire.serialize(journalled), notes, texts), journalled
            )
            if writer.is_erasing:
                self._checkpoint()
            self._folded_s = time.monotonic()
            if self._timer is None:
                self._start_timer()
            return answers

    def add_to_ledger(self, notes: Sequence[tuple[str, bytes]]) -> None:
        """Add to the ledger without folding, so that a record which stops a fold can be
        quarantined. The stages are loaded again, to see it."""
        with self.mutex:
            self.store.check_versions()
            self.store.add_to_ledger(notes)
            self._writer = None

    def become_writer(self) -> None:
        """Become the writer now."""
        with self._writing():
            pass

    def rebuild(self, *, log: bool, state: bool) -> None:
        """Make projections anew from the journal, and from what the last upgrade kept."""
        with self.mutex, _storage_errors():
            self._take_lock()
            self._writer = None
            note = upgrade_if_due(self.store)
            if log:
                kept = note.kept_rows(self.store) if note else None
                history = self.store.position().history
                Warehouse(warehouse_of(self.data), 0, history, reset=True, kept=kept)
            if state and (folded := self.store.position().offsets.get("journal", 0)):
                if outbox := self._open_outbox():
                    outbox.cover(folded)
                self._writer = self._new_writer(refolds=True)
            self._checkpoint()

    def flush(self, wait_s: float = -1) -> None:
        """Bring the log and checkpoint up to the journal, unless another process is at work.

        With `wait_s`, it also gives up if another thread is at work for that long.
        """
        if self.mutex.acquire(timeout=wait_s):
            try:
                if self._lock:
                    self._checkpoint()
                elif self._is_behind() and (lock := files.lock(self.data / "lock", wait_s=0)):
                    with lock, _storage_errors():
                        self._new_writer().checkpoint()
            finally:
                self.mutex.release()

    def views(self, names: Sequence[str]) -> tuple[list[View | bytes | None], bool]:
        """The views, and whether they are more than `max_lag` behind the events.

        They are live if this process is the writer, and otherwise as last checkpointed.
        """
        if self._writer is None and self.checkpoint_views.lag_s() is not None:
            self.flush(wait_s=0)  # A writer that crashed may have left events to fold.
        if writer := self._writer:
            with writer.state_lock.reading():
                found: list[View | bytes | None] = [writer.chain.view(name) for name in names]
            lag_s = 0.0
        else:
            lag_s = self.checkpoint_views.lag_s() or 0.0
            found = [*self.checkpoint_views.read(names)]
        if self._pending_s and (waiting := list(self._pending_s.values())):
            lag_s = max(lag_s, time.monotonic() - min(waiting))
        return found, lag_s > self._config.max_lag

    def close(self) -> None:
        with self.mutex:
            if self._timer:
                self._timer.cancel()
            try:
                if self._writer:
                    self._sync()
                    self._checkpoint()
                    with self._writing() as writer:
                        writer.copy_state_tables()
            finally:
                self._writer = None
                with closing(self.store), closing(self.checkpoint_views), ExitStack() as last:
                    last.callback(self.release_lock)
                    self._stop_posting()

    def release_lock(self) -> None:
        """A forked child must, or its copy would keep the folder locked after the parent closed."""
        if self._lock:
            self._lock.close()
            self._lock = None

    def _new_writer(self, *, refolds: bool = False) -> Writer:
        files.restrict_data_folder(self.data)
        if outbox := self._open_outbox():
            outbox.cover_at_most(self.store.last_number())
        keep_days = self._config.keep_rows_days
        return Writer(self.store, warehouse_of(self.data), keep_days, outbox, refolds=refolds)

    def _open_outbox(self) -> Outbox | None:
        if self._config.webhook and self._outbox is None:
            self._outbox = Outbox(self.data)
        return self._outbox

    def _start_posting(self) -> None:
        if self._outbox and self._config.webhook and self._poster is None:
            from daimon.streams.embedded.alert_sender import AlertSender

            self._poster = AlertSender(
                self._outbox, self._config.webhook, self._config.webhook_format
            )

    def _stop_posting(self) -> None:
        poster, self._poster = self._poster, None
        outbox, self._outbox = self._outbox, None
        if outbox:
            with closing(outbox):
                if poster:
                    poster.close()

    def _checkpoint(self) -> None:
        try:
            self._try_checkpoint()
        except Fenced:  # The warehouse was deleted; a new writer rebuilds it.
            self._try_checkpoint()

    def _try_checkpoint(self) -> None:
        with self._writing() as writer:
            started_s = time.monotonic()
            writer.checkpoint()
        rest_s = (time.monotonic() - started_s) / _CHECKPOINT_SHARE
        self._rest_until_s = started_s + min(rest_s, _LONGEST_REST_S)

    def _start_timer(self) -> None:
        self._timer = threading.Timer(_CHECKPOINT_EVERY_S, self._on_timer)
        self._timer.daemon = True
        self._timer.start()

    def _on_timer(self) -> None:
        with self.mutex:
            self._timer = None
            if self._writer is None:
                return
            now_s = time.monotonic()
            try:
                if now_s < self._rest_until_s and now_s - self._folded_s < _PAUSE_S:
                    self._start_timer()
                    self.store.sync()
                else:
                    self._checkpoint()
            except DaimonError as error:
                log.warning("checkpoint failed; the journal has everything: %s", error)

    def _is_behind(self) -> bool:
        position = self.store.position()
        if position.offsets.get("journal", 0) < self.store.last_number():
            return True
        root = warehouse_of(self.data)
        manifest = Manifest.read(root / "p0")
        stored = manifest.position.read if manifest and manifest.is_whole(root) else 0
        return stored < position.written

    def _take_lock(self) -> None:
        self._lock = self._lock or files.lock(self.data / "lock", self._lock_wait_s)
        if self._lock is None:
            self._lock_wait_s = 0.0  # The other process is no short command, so do not wait again.
            raise Unavailable(
                f"another process is writing to {self.data}, and an embedded store has one writer. "
                "To share it between processes, run `daimon serve` on it and have them call its "
                "HTTP API; or run a fleet on Kafka and use `Daimon.connect`"
            )

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        with self.mutex, _storage_errors():
            self._take_lock()
            try:
                self._writer = self._writer or self._new_writer()
                self._start_posting()
                yield self._writer
            except BaseException:
                self._writer = None
                raise


def _only_looks(request: Request) -> bool:
    """Whether the caller gives nothing that a power cut could lose."""
    return request.ask.only_reads or isinstance(request.ask, Recall | Brief | AskGut)


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"cannot write to the data folder: {error}") from error
