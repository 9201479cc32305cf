"""What the folds after intake have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, Generic, TypeVar

from daimon.processors.fold.tables import Tables
from daimon.schemas.errors import ENCODING_ERRORS, RecordFailed, StageFailed, Unavailable
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import (
    AppraisedEvent,
    BeliefsUpdated,
    Birth,
    HasOrigin,
    Inheritance,
    PendingRequest,
    SettingsChanged,
)
from daimon.schemas.scoped import ScopedSettings
from daimon.schemas.settings import DEFAULTS, Settings
from daimon.schemas.views import View

In = TypeVar("In")
Out = TypeVar("Out")

SETTINGS_TABLE = "config"
FORMER_NAMES_TABLE = "former_names"
_SLICE_SIZE = 2_000


class Stage(ABC, Generic[In, Out]):
    """A deterministic fold of one partition: the same items give the same items, however batched.

    Besides `In` and `Out`, every stage reads and passes on settings, and may make dead letters.
    After an error its state is undefined, and the caller must restore a checkpoint.
    """

    name: ClassVar[str]

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        self.tables = tables
        self._quarantined = quarantined
        self._config = tables.open(SETTINGS_TABLE, object)
        #: By golem that has moved here. It keeps the settings of its former name.
        self.former_names = tables.open(FORMER_NAMES_TABLE, list[str])
        saved = self._config.get("settings")
        #: None until it has folded any.
        self.journalled_settings = None if saved is None else SettingsChanged(saved).settings
        self._take(self.journalled_settings or DEFAULTS)
        #: Called between items, when the state is whole. If it raises, the item is blamed.
        self.after_item: Callable[[], object] | None = None
        #: Each item of the slice being made or handed on, with what followed from it.
        self._slice: list[tuple[object, Sequence[object]]] = []

    @property
    def settings_have_changed(self) -> bool:
        """Since the last checkpoint."""
        return bool(self._config.changed)

    def run(
        self, items: Iterable[In | SettingsChanged]
    ) -> Iterator[list[Out | DeadLetter | SettingsChanged]]:
        """Fold in `items`, yielding what follows in slices: one price can reach a whole fleet."""
        outputs: list[Out | DeadLetter | SettingsChanged] = []
        size = 0
        evicted, reloaded = self.tables.evicted, self.tables.reloaded
        made = self._slice
        made.clear()
        for item in items:
            new: Sequence[Out | DeadLetter | SettingsChanged]
            if isinstance(item, SettingsChanged):
                new = self._configure(item)
            elif (
                self._quarantined
                and isinstance(item, HasOrigin)
                and item.origin in self._quarantined
            ):
                new = self.refuse(item, f"quarantined at the {self.name} stage")
            else:
                try:
                    if evicted:
                        for golem in self.golems_named(item):
                            self.tables.reload(golem)
                    new = self.apply(item)
                    if reloaded:
                        self.evict_reloaded()
                    if self.after_item:
                        self.after_item()
                except Unavailable:
                    raise  # An outage, which says nothing about the record.
                except Exception as error:
                    raise self.failure(item, error) from error
            outputs += new
            made.append((item, new))
            size += self.size(new)
            if size >= _SLICE_SIZE:
                yield outputs
                outputs = []
                size = 0
                made.clear()
        if outputs:
            yield outputs
        made.clear()

    @contextmanager
    def attributing_encode_errors(self, encode: Callable[[object], object]) -> Iterator[None]:
        """For the code that encodes the slice just yielded: if it fails, name the record."""
        try:
            yield
        except ENCODING_ERRORS:
            self.check_encodable(encode)
            raise

    def check_encodable(self, encode: Callable[[object], object]) -> None:
        """Fail at the first item of the slice just yielded whose output `encode` cannot take."""
        for item, outputs in self._slice:
            try:
                encode(outputs)
            except ENCODING_ERRORS as error:
                raise self.failure(item, error) from error

    @abstractmethod
    def apply(self, item: In) -> Sequence[Out | DeadLetter]:
        """Fold in one item, and give what follows from it."""

    def golems_named(self, item: In) -> Sequence[str]:
        """Return the golems whose evicted rows must be loaded while `item` is folded."""
        if isinstance(item, PendingRequest | BeliefsUpdated):
            return (item.golem,)
        source = item.detail if isinstance(item, AppraisedEvent) else item
        return (source.parent,) if isinstance(source, Birth | Inheritance) and source.parent else ()

    def size(self, outputs: Sequence[Out | DeadLetter | SettingsChanged]) -> int:
        """How much work `outputs` are for the next stage."""
        return len(outputs)

    def view_names(self, *, changed_only: bool) -> Iterable[str]:
        """Of what it keeps for clients to read: all, or those changed since the last checkpoint."""
        return ()

    def view(self, name: str) -> View | None:
        """None if there is no such view, or no longer."""
        return None

    def on_settings_changed(self) -> None:
        """Called when `settings` has changed."""

    def evict_reloaded(self) -> None:
        """Evict the golems that were reloaded for the last item."""
        for golem in list(self.tables.reloaded):
            self.tables.evict(golem)

    def refuse(self, item: HasOrigin, reason: str) -> list[DeadLetter]:
        return [
            DeadLetter(
                source=item.origin, reason=reason, payload=b"", id=item.origin, ts=item.at_ms
            )
        ]

    def failure(self, item: object, error: Exception) -> StageFailed:
        if isinstance(item, HasOrigin):
            return RecordFailed(self.name, item.origin, error)
        return StageFailed(f"the {self.name} stage failed at {item!r:.200}: {error!r}")

    def _configure(self, item: SettingsChanged) -> list[SettingsChanged]:
        if item.settings == self.journalled_settings:
            return []
        self.journalled_settings = item.settings
        self._config.put("settings", item.settings)
        self._take(item.settings)
        self.on_settings_changed()
        return [item]

    def _take(self, settings: Settings) -> None:
        self.scoped = ScopedSettings(settings, self.former_names)
        #: The fleet's. What bears on one golem comes from `scoped`.
        self.settings = settings
