"""Answers for a process that only looks at an embedded store, perhaps while another writes it."""

from itertools import chain

from msgspec.structs import replace

from daimon.schemas.log import DeadLetter
from daimon.schemas.records import Configure, Entry, JournalItem, LogItem
from daimon.schemas.requests import Reply
from daimon.schemas.settings import DEFAULTS
from daimon.schemas.versions import RULES_VERSION
from daimon.state.sqlite import SqliteStore
from daimon.streams.clock import now_ms
from daimon.streams.embedded.writer import load_stages


class ReadOnlyView:
    """Keeps a copy of the last checkpoint. It takes no lock and writes nothing."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._loaded: object = None

    def ask(self, payload: bytes) -> Reply:
        """`payload` must be a valid request that changes nothing."""
        self._refresh()
        entry = Entry("read-only", 0, now_ms(), payload)
        log = self._fold([entry])
        if isinstance(log[0], DeadLetter):
            # The verb is newer than the store's rules. Only this copy is upgraded, for this once.
            stored = self._chain.appraisal.journalled_settings or DEFAULTS
            log = self._fold([Configure(replace(stored, rules_version=RULES_VERSION)), entry])
            self._loaded = None
        answers = chain.from_iterable(self._retrieval.run(log))
        return next(answer for answer in answers if isinstance(answer, Reply))

    def _fold(self, items: list[JournalItem]) -> list[LogItem]:
        return [*chain.from_iterable(self._chain.run(items))]

    def _refresh(self) -> None:
        store = self._store
        if (position := store.position()) != self._loaded:
            store.check_versions()
            # Each stage is read whole. If the writer commits in between, one is a checkpoint ahead
            # of another, and each part of the answer is still true of its own moment.
            self._chain, self._retrieval = load_stages(store)
            self._loaded = position
