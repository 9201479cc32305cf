"""Why recent events were refused, for the clients that wait to hear. See `requests.Confirm`."""

from daimon.processors.fold.tables import Tables
from daimon.schemas.requests import AWAITED

_KEPT = 1_000


class Receipts:
    def __init__(self, tables: Tables) -> None:
        #: By the event's label: its place among the refusals, and the reason.
        self._refusals = tables.open("awaited_refusals", tuple[int, str])
        self._count = max((place for place, _ in self._refusals.values()), default=0)

    def note_refusal(self, label: str, reason: str) -> None:
        if not label.startswith(AWAITED):
            return
        self._count += 1
        self._refusals.put(label, (self._count, reason))
        if len(self._refusals) > 2 * _KEPT:
            for oldest in sorted(self._refusals, key=lambda each: self._refusals[each])[:_KEPT]:
                self._refusals.drop(oldest)

    def refusal(self, label: str) -> str | None:
        found = self._refusals.get(label)
        return found[1] if found else None
