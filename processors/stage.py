"""What the folds after intake have in common."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from typing import Any, ClassVar

from daimon.processors.tables import Tables
from daimon.schemas.errors import StageFailed
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import Configure
from daimon.schemas.settings import Settings

_SLICE_SIZE = 2_000


class Stage(ABC):
    """A deterministic fold of one partition: the same items give the same items, however batched.

    After an error its state is undefined, and the caller must restore a checkpoint.
    """

    name: ClassVar[str]

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        self.tables = tables
        self.quarantined = quarantined
        self._config = tables.open("config", Settings)
        self.settings = self._config.get("settings") or Settings()

    def run(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        """Fold in `items`, yielding what follows in slices: one price can reach a whole fleet."""
        out: list[Any] = []
        size = 0
        for item in items:
            known = len(out)
            if type(item) is Configure:
                self._configure(item, out)
            elif self.quarantined and getattr(item, "origin", None) in self.quarantined:
                self.skip(item, f"quarantined at the {self.name} stage", out)
            else:
                try:
                    self.apply(item, out)
                except Exception as error:
                    raise self._failure(item, error) from error
            for index in range(known, len(out)):
                size += self.size(out[index])
            if size >= _SLICE_SIZE:
                yield out
                out, size = [], 0
        if out:
            yield out

    @abstractmethod
    def apply(self, item: Any, out: list[Any]) -> None:
        """Fold in one item, and add what follows from it to `out`."""

    def size(self, item: Any) -> int:
        return 1

    def configured(self) -> None:  # noqa: B027
        """Called when `settings` has changed."""

    def skip(self, item: Any, reason: str, out: list[Any]) -> None:
        out.append(DeadLetter(item.origin, reason, b"", item.origin, item.at_ms))

    def _configure(self, item: Configure, out: list[Any]) -> None:
        before = self._config.get("settings")
        if (settings := item.applied_to(before)) != before:
            self.settings = self._config.put("settings", settings)
            self.configured()
            out.append(item)

    def _failure(self, item: Any, error: Exception) -> StageFailed:
        origin = getattr(item, "origin", None)
        if origin is None:
            return StageFailed(f"the {self.name} stage failed at {item!r:.200}: {error!r}")
        return StageFailed(
            f"the {self.name} stage failed at {origin}: {error!r}. This is a bug in Daimon. "
            f"To go on without that record: daimon quarantine {self.name} {origin}"
        )
