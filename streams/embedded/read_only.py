"""Answers requests for a process that only reads an embedded store, perhaps beside its writer."""

from itertools import chain

from daimon.schemas.errors import Unavailable
from daimon.schemas.records import JournalEntry
from daimon.schemas.requests import Reply
from daimon.state.sqlite import SqliteStore
from daimon.streams.clock import now_ms
from daimon.streams.embedded.stages import load_chain, load_retrieval


class ReadOnlyView:
    """Runs requests on a private copy of the last checkpoint, with no lock and no writes."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._loaded: object = None

    def ask(self, payload: bytes) -> Reply:
        """Answer `payload`, which must be a valid request that changes no state."""
        self._refresh()
        entry = JournalEntry("read-only", 0, now_ms(), payload)
        log = [*chain.from_iterable(self._chain.run([entry]))]
        answers = chain.from_iterable(self._retrieval.run(log))
        reply = next((answer for answer in answers if isinstance(answer, Reply)), None)
        if reply is None:  # The stages withhold their output until an upgrade has been folded.
            raise Unavailable(f"{self._store.path.parent} is being upgraded or imported; try again")
        return reply

    def _refresh(self) -> None:
        store = self._store
        if (position := store.position()) != self._loaded:
            store.check_versions()
            # Each stage is read whole. If the writer commits in between, one is a checkpoint ahead
            # of another, and each part of the answer is still true of its own moment.
            self._chain, self._retrieval = load_chain(store), load_retrieval(store)
            self._loaded = position
