"""The kinds of event that rules version 1 knows, and how it reads settings.

The journal keeps events as they came, and a replay parses them again, so what a parser takes is
a rule like any other. A new kind is not added here. Before one of these gains a field or a bound,
its present definition is copied here, with its tag. The parser reads old events by that, and
hands them to the rules as the new class, with its new fields at their defaults.
"""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from daimon.schemas import events, requests
from daimon.schemas.events import (
    Event,
    GolemEvent,
    MarketEvent,
    Name,
    Number,
    Params,
    PriceValue,
    Traits,
)
from daimon.schemas.pad import Signed
from daimon.schemas.settings import Settings


class Price(MarketEvent, kw_only=True, tag="market.price"):
    asset: Name
    price: PriceValue
    high: PriceValue | None = None
    low: PriceValue | None = None
    volume: Annotated[float, Meta(ge=0, le=1e30)] | None = None
    peg: PriceValue | None = None


class Position(GolemEvent, kw_only=True, tag="strategy.position"):
    asset: Name
    exposure: Annotated[float, Meta(ge=-1e4, le=1e4)]


class Knowledge(GolemEvent, kw_only=True, tag="strategy.knowledge"):
    text: events.Text | None = None
    to: events.GolemName | None = None
    valence: Signed | None = None
    situation: events.Traits | None = None


class Outcome(GolemEvent, kw_only=True, tag="strategy.outcome"):
    pnl_pct: Number
    expected_pct: Number | None = None
    asset: Name | None = None
    situation: Traits | None = None
    params: Params | None = None


class Request(GolemEvent, kw_only=True, tag="memory.request"):
    ask: (
        requests.Recall
        | requests.Feedback
        | requests.Forget
        | requests.ListMemories
        | requests.Consolidate
        | requests.MoodSummaries
        | requests.CheckVector
        | requests.Reembed
        | requests.Rpc
        | requests.AskGut
        | requests.AskLearned
        | requests.Propose
        | requests.PlanDream
        | requests.Dream
        | requests.AskTestament
    )


KINDS: tuple[type[Event], ...] = (
    Price,
    events.Regime,
    events.Anomaly,
    Position,
    Outcome,
    events.Prediction,
    events.Failure,
    events.Interaction,
    Knowledge,
    events.Reflection,
    events.Decision,
    events.Born,
    events.Vitals,
    events.Died,
    events.Remember,
    events.DreamOutcome,
    Request,
)


def as_read(settings: Settings) -> Settings:
    """Version 1 has one way of sizing, keeps nothing for corrections, and ages by default."""
    mortality = settings.mortality
    if mortality.age_drag is None:
        mortality = replace(mortality, age_drag=0.3)
    return replace(
        settings,
        advice=replace(settings.advice, sizing="trend"),
        appraisal=replace(settings.appraisal, retraction_reach=0),
        mortality=mortality,
    )
