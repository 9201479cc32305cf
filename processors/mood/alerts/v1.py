"""The alerts of rules version 1: one for each cause and clade, and no notice of its end."""

from collections.abc import Iterator

from daimon.processors.fold.tables import Tables
from daimon.processors.mood.alerts.base import Alerts, group_of
from daimon.schemas.events import clade_of
from daimon.schemas.log import Alert, AlertCause
from daimon.schemas.scoped import Scoped
from daimon.schemas.times import DAY_MS

#: A cause must have been absent for this long before it is raised again.
_QUIET_MS = DAY_MS


class OncePerCause(Alerts):
    def __init__(self, tables: Tables) -> None:
        #: When each cause was last seen in each clade.
        self._seen = tables.open("alerts_seen", int)
        self._stale = tables.open("alerts_stale", int)

    def see(self, cause: AlertCause, golem: str, at_ms: int, message: str) -> list[Alert]:
        """Gives an alert if `cause` is news in the golem's clade."""
        key = f"{cause}:{group_of(golem)}"
        seen_ms = self._seen.get(key)
        if seen_ms is None or at_ms > seen_ms:
            self._seen.put(key, at_ms)
        is_news = seen_ms is None or at_ms - seen_ms > _QUIET_MS
        return [_alert(cause, golem, at_ms, message)] if is_news else []

    def check_feeds(self, stale: list[str], wall_ms: int, scoped: Scoped) -> Iterator[Alert]:
        """A clade is raised again only after all of its members have recovered."""
        first: dict[str, str] = {}
        for golem in sorted(stale):
            first.setdefault(group_of(golem), golem)
        for group in [group for group in self._stale if group not in first]:
            self._stale.drop(group)
        for group, golem in first.items():
            if group not in self._stale:
                self._stale.put(group, wall_ms)
                yield _alert("stale_feed", golem, wall_ms, "its advice has expired")


def _alert(cause: AlertCause, golem: str, at_ms: int, message: str) -> Alert:
    return Alert(
        id=f"{group_of(golem)}:{cause}:{at_ms}",
        ts=at_ms,
        cause=cause,
        clade=clade_of(golem),
        golem=golem,
        message=f"{golem}: {message}",
    )
