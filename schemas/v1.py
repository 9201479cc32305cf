"""The kinds of event that rules version 1 knows.

The journal keeps events as they came, and a replay parses them again, so what a parser takes is
a rule like any other. A new kind is not added here. Before one of these gains a field or a bound,
its present definition moves here, so that old events keep their meaning.
"""

from daimon.schemas import events
from daimon.schemas.events import Event

KINDS: tuple[type[Event], ...] = (
    events.Price,
    events.Regime,
    events.Anomaly,
    events.Position,
    events.Outcome,
    events.Prediction,
    events.Failure,
    events.Interaction,
    events.Knowledge,
    events.Reflection,
    events.Decision,
    events.Born,
    events.Vitals,
    events.Died,
    events.Remember,
    events.DreamOutcome,
)
