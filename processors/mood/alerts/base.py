"""What mood tells the alerts, under any rules version."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from daimon.processors.mood.mind import Mind
from daimon.schemas.events import clade_of
from daimon.schemas.log import Alert, AlertCause, Row
from daimon.schemas.records import Felt
from daimon.schemas.scoped import Scoped
from daimon.schemas.settings import Settings


def group_of(golem: str) -> str:
    """Its clade, or itself if it has none. The two cannot be confused."""
    clade = clade_of(golem)
    return f"{clade}/" if clade else golem


class Alerts(ABC):
    @abstractmethod
    def see(self, cause: AlertCause, golem: str, at_ms: int, message: str) -> list[Alert]:
        """Note that a symptom of mood shows in the golem's latest row."""

    @abstractmethod
    def check_feeds(self, stale: list[str], wall_ms: int, scoped: Scoped) -> Iterable[Alert]:
        """`stale` is every golem whose advice has expired."""

    def note_row(self, row: Row, mind: Mind, invested: bool, settings: Settings) -> None:  # noqa: B027
        """`settings` are the golem's own. The row may still be added to until `after_item`."""

    def after_item(self, item: Felt, scoped: Scoped) -> Sequence[Alert]:
        """What follows from the item and all of its rows together."""
        return ()
