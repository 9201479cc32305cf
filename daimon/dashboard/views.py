"""The dashboard's way into the log. Its SQL is fixed; callers' values are parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from daimon.client.backend import Backend
from daimon.client.local import LocalBackend
from daimon.schemas.errors import Unavailable
from daimon.schemas.scoped import Scoped
from daimon.schemas.settings import Settings
from daimon.schemas.times import HOUR_MS
from daimon.state.warehouse import queries

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Views:
    """They only read, so looking never changes a golem."""

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend = backend
        self._scoped = Scoped(settings)

    def half_life_ms(self, golem: str) -> float:
        return self._scoped.of(golem).mood.half_life_hours * HOUR_MS

    def root(self) -> Path:
        """The log's folder. On Kafka a missing one is an error, lest it pass for a quiet fleet."""
        root = self._backend.warehouse()
        if not root.is_dir() and not isinstance(self._backend, LocalBackend):
            raise Unavailable(
                f"there is no log in {root}; --data must be the materializer's folder"
            )
        return root

    @contextmanager
    def log(self) -> Iterator["DuckDBPyConnection"]:
        """The log as it is now. All queries on it see the same rows."""
        import duckdb

        try:
            with queries.connect(self.root(), views=False) as log:
                yield log
        except duckdb.IOException as error:
            raise Unavailable(f"cannot read the log: {error}") from error
