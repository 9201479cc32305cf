"""What an event costs its key, which depends on how many golems the event reaches.

The engine's views give the size of each audience. On Kafka they trail the events, and cannot be
read while Redis is down, so the server also counts the golems that its own recent requests named.
"""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import ceil

from daimon.client.backend import Backend, decoded
from daimon.schemas.errors import Unavailable
from daimon.schemas.events import Event, Knowledge, MarketEvent, clade_of
from daimon.schemas.views import Audience, audience_view_name

#: A market event costs the workers about a twentieth as much for each golem as a request of its
#: own would. Shared knowledge has no such discount, since each listener stores a memory.
GOLEMS_PER_REQUEST = 20
#: A golem that a request named is counted for one or two of these periods.
_PERIOD_S = 60

#: Golems by the name of an audience.
_Members = dict[str, set[str]]


def _joining(events: Iterable[Event]) -> _Members:
    """The golems that these events may add to each audience."""
    joining: _Members = {}
    for event in events:
        golem = getattr(event, "golem", None)
        if golem and (clade := clade_of(golem)):
            asset = getattr(event, "asset", None)
            for name in (audience_view_name(clade, asset), audience_view_name(clade, None)):
                joining.setdefault(name, set()).add(golem)
    return joining


def _audience_of(event: Event) -> str | None:
    """None if it is for one golem, or for the whole fleet, which only a fleet key may address."""
    if isinstance(event, MarketEvent) and event.clade and not event.golem:
        return audience_view_name(event.clade, getattr(event, "asset", None))
    if isinstance(event, Knowledge) and not (event.to or event.source):
        clade = clade_of(event.golem)
        return audience_view_name(clade, None) if clade else None
    return None


class Reach:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        #: By period: the golems named in it.
        self._recent: dict[int, _Members] = {}

    def costs(self, backend: Backend, events: Sequence[Event], now_s: float) -> list[int]:
        """How many requests each event counts as, which is at least 1."""
        audiences = [*map(_audience_of, events)]
        sizes = self._sizes(backend, {name for name in audiences if name}, events, now_s)
        return [
            ceil(sizes[name] / (1 if isinstance(event, Knowledge) else GOLEMS_PER_REQUEST))
            if name
            else 1
            for event, name in zip(events, audiences, strict=True)
        ]

    def note(self, events: Iterable[Event], now_s: float) -> None:
        """Count the golems that these events name, before the views do."""
        joining = _joining(events)
        with self._mutex:
            current = self._advance(now_s)
            for name, golems in joining.items():
                current.setdefault(name, set()).update(golems)

    def _sizes(
        self, backend: Backend, names: set[str], events: Iterable[Event], now_s: float
    ) -> dict[str, int]:
        if not names:
            return {}
        joining = _joining(events)
        with self._mutex:
            self._advance(now_s)
            named = [joining, *self._recent.values()]
            sizes = {
                name: len(set[str]().union(*(each.get(name, ()) for each in named))) or 1
                for name in names
            }
        with suppress(Unavailable):  # Publishing must not depend on Redis.
            for name, view in zip(sizes, backend.views(list(sizes)), strict=True):
                if audience := decoded(view, Audience):
                    sizes[name] = max(sizes[name], audience.golems)
        return sizes

    def _advance(self, now_s: float) -> _Members:
        """Drop the periods before the previous one, and return the current one."""
        period = int(now_s // _PERIOD_S)
        self._recent = {n: members for n, members in self._recent.items() if n >= period - 1}
        return self._recent.setdefault(period, {})
