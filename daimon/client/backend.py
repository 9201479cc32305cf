"""What a client needs from an engine, whether that is in this process or behind Kafka."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from msgspec import json

from daimon.schemas.checkpoint import Lag, Sizes
from daimon.schemas.errors import DaimonError
from daimon.schemas.events import clade_of, partition_key_of_golem
from daimon.schemas.outputs import AnyOutput, Output
from daimon.schemas.requests import Reply
from daimon.schemas.settings import Settings, UnstatedSettings, in_force, stored_settings
from daimon.schemas.views import FORMER, SETTINGS, FormerNames, View
from daimon.streams.journal.store import JournalStore, LedgerEntry

if TYPE_CHECKING:
    import duckdb

#: A record's bytes, and a label for its dead letter.
Labelled = tuple[bytes, str]


class Delivery(NamedTuple):
    #: None if it only moves the place, past what was nothing to subscribers.
    output: AnyOutput | None
    #: What a group's source needs in order to go on after it.
    place: Any = None


class Source(ABC):
    """What a subscription reads. Only a group's has a place to keep."""

    #: Whether the last `poll` left stored events unread, which the next gives without waiting.
    has_backlog = False

    @abstractmethod
    def poll(self, wait_s: float) -> list[Delivery]: ...

    def is_ours(self, heard: Delivery) -> bool:
        """False if the group has shared out its work anew since, so that it will come again."""
        return True

    def done(self, heard: Delivery) -> None:  # noqa: B027
        """The group need not hear it again. Called in the order of `poll`."""

    def close(self) -> None:  # noqa: B027
        pass

    def abandon(self) -> None:
        """As `close`, for the garbage collector, which may run on any thread and must not wait."""
        self.close()


class Backend(JournalStore, Protocol):
    def publish(self, records: Sequence[Labelled], notes: Sequence[LedgerEntry] = ()) -> None:
        """Returns once the records are durable. `notes` join the ledger with or after them."""

    def publish_confirmed(self, payload: bytes, golem: str) -> None:
        """Publish one of the golem's events. Raises `InvalidInput` if it becomes a dead letter."""

    def ask(
        self,
        payload: bytes,
        golem: str,
        request_id: str,
        after: Sequence[Labelled] = (),
        wait_s: float | None = None,
    ) -> Reply:
        """Publish the records `after`, then a request, and wait for its reply.

        Raises `Unanswered` if none comes. `wait_s` shortens the time allowed for each of the two.
        """

    def rebuild(self, *, log: bool, state: bool) -> None: ...

    def views(self, names: Sequence[str], *, certain: bool = False) -> list[View | bytes | None]:
        """In one read, each as it is or as JSON, and None if it is not there.

        With `certain`, if none is there because the views are still being built, this raises
        `Unavailable`, as it does in any outage.
        """

    def advice_views(
        self, golem: str, names: Sequence[str], *, certain: bool
    ) -> tuple[Sequence[View | bytes | None], bool]:
        """As `views`, and whether the golem's partition is more than `max_lag` behind."""

    def has_new_history(self) -> bool:
        """True, once, after another history has replaced the one that `views` was reading."""

    def flush(self, timeout_s: float | None, report: Callable[[Lag], None]) -> None: ...

    def lags(self) -> list[Lag]: ...

    def sizes(self) -> dict[str, Sizes]:
        """What each stage of `lags` keeps."""

    def rules_version(self) -> int | None:
        """That of the stored affect state, if there is any."""

    def warehouse(self, *, is_urgent: bool = False) -> Path:
        """The warehouse, as current as it can be made without waiting for other processes.

        With `is_urgent`, it waits no longer than `max_lag` for other threads either.
        """

    def connect_for(self, query: str) -> "duckdb.DuckDBPyConnection":
        """A DuckDB over the warehouse, in which to run `query`."""

    def listen(
        self, kinds: Sequence[type[Output]], from_start: bool, group: str | None = None
    ) -> Source: ...

    def close(self) -> None: ...


def journalled_settings(backend: Backend, *, certain: bool = False) -> Settings | None:
    """None if this release has journalled none yet."""
    (view,) = backend.views([SETTINGS], certain=certain)
    found = stored_settings(json.decode(view)) if isinstance(view, bytes) else view
    return found if isinstance(found, Settings) else None


def settings_in_force(backend: Backend, own: Settings) -> Settings:
    """For a client that has none of its own, the journalled ones if they can be read."""
    if isinstance(own, UnstatedSettings):
        with suppress(DaimonError):
            return in_force(own, journalled_settings(backend))
    return own


def former_names(backend: Backend, scope: str) -> dict[str, list[str]]:
    """Those of the golem `scope`, or of the members of that clade, by present name."""
    (view,) = backend.views([FORMER + partition_key_of_golem(scope)], certain=True)
    found = json.decode(view, type=FormerNames) if isinstance(view, bytes) else view
    by_golem = found.by_golem if isinstance(found, FormerNames) else {}
    return {golem: names for golem, names in by_golem.items() if scope in (golem, clade_of(golem))}
