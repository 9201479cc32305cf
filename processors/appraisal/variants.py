"""The rules of appraisal that differ between rules versions, as they are now."""

from collections.abc import Callable
from struct import pack
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from daimon.processors.appraisal import feelings
from daimon.processors.appraisal.learning.beliefs import Beliefs
from daimon.processors.appraisal.learning.markers import Markers
from daimon.processors.appraisal.learning.proposals import PlainBelief, ProposedBelief
from daimon.processors.appraisal.market import feed, swings
from daimon.processors.fold.repeats import Window, fingerprint, with_content
from daimon.schemas.digests import short_error, without_content
from daimon.schemas.emotions import Feeling
from daimon.schemas.events import (
    Call,
    Failure,
    GolemEvent,
    Interaction,
    Knowledge,
    Outcome,
    OwnEvent,
    Price,
)
from daimon.schemas.records import Ended, Firsthand, Noted, PriceReading

#: What a price is recognised by when it comes again, and whether its time is part of that. If so,
#: a price that is later than all before it cannot be a repeat.
PriceMark = tuple[bytes, bool]

_canonical = json.Encoder(order="sorted").encode


class Variants(NamedTuple):
    window: type[Window]
    inherit_beliefs: Callable[[Beliefs, str, str], Noted | None]
    #: The fields that a model may give a belief.
    belief_kind: type[PlainBelief]
    #: What later stages need for hearsay: the whole text, and the experience to weigh it against.
    shared_text: Callable[[Knowledge], str | None]
    firsthand: Callable[[Markers, str, list[str]], Firsthand | None]
    price_mark: Callable[[Price, int], PriceMark]
    #: What follows a golem's death down the stages.
    after_death: Callable[[str], list[Ended]]
    measure: feed.Measure
    read: Callable[[feed.Feed, str, str], PriceReading]
    #: Whether alarms and doubts are kept for those who come to an asset later.
    keeps_warnings: bool
    levered_move: Callable[[float, float, float], float]
    feel_outcome: Callable[[Outcome, feelings.UsualSize, float], Feeling]
    #: Whether the sum of a golem's outcomes is kept, which shields it from its hit rate.
    keeps_profit: bool
    #: From the mark of an id, one that also tells whether an event with that id says the same.
    mark_content: Callable[[bytes, GolemEvent], bytes]
    #: The tool call that an event amounts to, if any.
    as_call: Callable[[Failure | Interaction], Call | None]


def mark_by_time(event: Price, at_ms: int) -> PriceMark:
    return fingerprint(pack("<qd", at_ms, event.price)), True


def _mark_by_time_or_id(event: Price, at_ms: int) -> PriceMark:
    # Without a `ts` it takes the time of its arrival, which differs each time that it is sent.
    if event.ts is None and event.id is not None:
        return fingerprint(pack("<d", event.price) + str(event.id).encode()), False
    return mark_by_time(event, at_ms)


def _mark_content(mark: bytes, event: GolemEvent) -> bytes:
    content: object
    if isinstance(event, OwnEvent):
        content = {key: value for key, value in event.fields.items() if key not in ("id", "ts")}
    else:
        content = replace(
            without_content(event) if type(event) is Call else event, id=None, ts=None
        )
    return with_content(mark, _canonical(content))


def _as_call(event: Failure | Interaction) -> Call | None:
    if isinstance(event, Failure):
        error = event.reason and short_error(event.reason)
        return Call(golem=event.golem, tool=event.action, ok=False, error=error)
    effects = event.effects or {}
    balance = effects.get("success", 0.0) - effects.get("failure", 0.0)
    return Call(golem=event.golem, tool=event.object, ok=balance > 0) if balance else None


CURRENT = Variants(
    window=Window,
    inherit_beliefs=Beliefs.inherit,
    belief_kind=ProposedBelief,
    shared_text=lambda event: event.text,
    firsthand=Markers.firsthand,
    price_mark=_mark_by_time_or_id,
    measure=swings.measure,
    read=feed.read,
    keeps_warnings=True,
    levered_move=feelings.levered_move,
    feel_outcome=feelings.of_outcome,
    keeps_profit=True,
    mark_content=_mark_content,
    as_call=_as_call,
    after_death=lambda golem: [Ended(golem)],
)
