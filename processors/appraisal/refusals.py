"""Why recent events were refused, for clients that wait for the result. See `requests.Confirm`."""

from daimon.processors.fold.tables import Tables
from daimon.schemas.requests import AWAITED

_MIN_KEPT = 1_000


class RecentRefusals:
    def __init__(self, tables: Tables) -> None:
        #: A sequence number and the reason, by the event's label.
        self._refusals = tables.open("awaited_refusals", tuple[int, str])
        self._count = max((number for number, _ in self._refusals.values()), default=0)

    def add(self, label: str, reason: str) -> None:
        if not label.startswith(AWAITED):
            return
        self._count += 1
        self._refusals.put(label, (self._count, reason))
        if len(self._refusals) > 2 * _MIN_KEPT:
            for oldest in sorted(self._refusals, key=lambda each: self._refusals[each])[:_MIN_KEPT]:
                self._refusals.drop(oldest)

    def reason_for(self, label: str) -> str | None:
        found = self._refusals.get(label)
        return found[1] if found else None
