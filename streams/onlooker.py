"""Answers for a process that only looks at an embedded store, perhaps while another writes it."""

from itertools import chain

from daimon.processors.tables import Tables
from daimon.schemas.records import Entry
from daimon.schemas.requests import Reply
from daimon.state.sqlite import SqliteStore
from daimon.streams.chain import Chain, retrieval_for
from daimon.streams.clock import now_ms


class Onlooker:
    """Keeps a copy of the last checkpoint. It takes no lock and writes nothing."""

    def __init__(self, store: SqliteStore) -> None:
        self._store = store
        self._loaded: object = None

    def ask(self, payload: bytes) -> Reply:
        """`payload` must be a valid request that changes nothing."""
        self._refresh()
        log = chain.from_iterable(self._chain.run([Entry("onlooker", 0, now_ms(), payload)]))
        replies: list[Reply] = next(self._retrieval.run(log))
        return replies[0]

    def _refresh(self) -> None:
        store = self._store
        if (position := store.position()) != self._loaded:
            store.check_versions()
            # Each stage is read whole. One may be a checkpoint ahead of another, which no
            # answer minds.
            self._chain = Chain(store.tables)
            tables = Tables(store.tables("retrieval"))
            self._retrieval = retrieval_for(tables, set(), store.path.parent)
            self._loaded = position
