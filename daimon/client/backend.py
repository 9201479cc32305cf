"""What a client needs from an engine, whether that is in this process or behind Kafka."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from daimon.schemas.checkpoint import Lag
from daimon.schemas.outputs import AnyOutput, Cortical, Output
from daimon.schemas.requests import Reply
from daimon.streams.journal.store import JournalStore, Note

#: A record's bytes, and a label for its dead letter.
Labelled = tuple[bytes, str]


class Source(Protocol):
    def poll(self, wait_s: float) -> list[AnyOutput]: ...

    def close(self) -> None: ...


class Backend(JournalStore, Protocol):
    def publish(self, records: Sequence[Labelled], notes: Sequence[Note] = ()) -> None:
        """Returns once the records are durable. `notes` join the ledger with or after them."""

    def ask(self, payload: bytes, golem: str, request_id: str) -> Reply:
        """Publish a request and wait for its reply."""

    def rebuild(self, *, log: bool, state: bool) -> None: ...

    def cortical(self, golem: str) -> Cortical | bytes | None:
        """None for an unknown golem. Raises `Unavailable` when it cannot tell."""

    def flush(self, timeout_s: float | None, report: Callable[[Lag], None]) -> None: ...

    def lags(self) -> list[Lag]: ...

    def warehouse(self) -> Path:
        """The warehouse, as current as it can be made without waiting for other processes."""

    def listen(self, kinds: Sequence[type[Output]], from_start: bool) -> Source: ...

    def close(self) -> None: ...
