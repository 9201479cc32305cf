"""What a batch of events costs its key: one unit of quota for each golem that an event reaches."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from daimon.client.adviser import decoded
from daimon.client.backend import Backend
from daimon.schemas.errors import Unavailable
from daimon.schemas.events import Event, Knowledge, MarketEvent, clade_of
from daimon.schemas.views import Audience, audience_name


def extra_cost(backend: Backend, events: Iterable[Event], quota: int) -> int:
    """How many golems the events reach besides one each.

    No one event costs more than the whole `quota`, or a large clade could never be sent a price.
    An event for the whole fleet counts once, since only a key for the whole fleet may send it.
    """
    broadcasts = Counter[str]()
    #: By audience: the golems that this very batch may add to it.
    named: dict[str, set[str]] = {}
    for event in events:
        asset = getattr(event, "asset", None)
        golem = getattr(event, "golem", None)
        if golem and (clade := clade_of(golem)):
            for name in (audience_name(clade, asset), audience_name(clade, None)):
                named.setdefault(name, set()).add(golem)
            if isinstance(event, Knowledge) and not (event.to or event.source):
                broadcasts[audience_name(clade, None)] += 1
        elif isinstance(event, MarketEvent) and event.clade and not golem:
            broadcasts[audience_name(event.clade, asset)] += 1
    if not broadcasts:
        return 0
    sizes = {name: len(named.get(name, ())) for name in broadcasts}
    with suppress(Unavailable):  # Publishing must not depend on Redis.
        for name, view in zip(sizes, backend.views(list(sizes)), strict=True):
            if audience := decoded(view, Audience):
                sizes[name] = max(sizes[name], audience.golems)
    return sum(count * max(0, min(sizes[name], quota) - 1) for name, count in broadcasts.items())
