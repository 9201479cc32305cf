"""The kinds of event that rules version 1 knows.

The journal keeps events as they came, and a replay parses them again, so what a parser takes is
a rule like any other. A new kind is not added here. Before one of these gains a field or a bound,
its present definition is copied here, with its tag. The parser reads old events by that, and
hands them to the rules as the new class, with its new fields at their defaults.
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
