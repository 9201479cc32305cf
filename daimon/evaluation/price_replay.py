"""One asset's bars, and the advice that the engine gave at the close of each."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import json, structs
from numpy.typing import NDArray

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Position, Price
from daimon.schemas.log import DeadLetter, Row
from daimon.schemas.records import JournalEntry, JournalItem, SettingsChanged
from daimon.schemas.settings import Settings
from daimon.schemas.times import to_iso
from daimon.streams.chain import Chain

FloatSeries = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

_GOLEM = "evaluated"


class Bar(NamedTuple):
    at_ms: int
    quote: Price


class History(NamedTuple):
    """A value per bar, oldest first. `mood` has a column each for P, A and D."""

    asset: str
    exposure: float
    at_ms: Integers
    price: FloatSeries
    risk_scale: FloatSeries
    attention: FloatSeries
    tier: FloatSeries
    mood: FloatSeries


def replay(bars: Iterable[Bar], exposure: float, settings: Settings) -> History:
    """Run the real stages for a lone golem that holds `exposure` throughout. Nothing is stored."""
    advised: dict[int, Sequence[float]] = {}
    fed: list[Bar] = []
    for rows in Chain().run(_journal(bars, exposure, settings, fed)):
        for row in rows:
            if type(row) is Row:
                mood = row.pleasure, row.arousal, row.dominance
                advised[row.ts] = row.risk_scale, row.attention, row.tier, *mood
            elif type(row) is DeadLetter:
                raise InvalidInput(f"the engine refused the bar at {to_iso(row.ts)}: {row.reason}")
    advice = np.array([advised[bar.at_ms] for bar in fed])
    return History(
        asset=fed[0].quote.asset,
        exposure=exposure,
        at_ms=np.array([bar.at_ms for bar in fed]),
        price=np.array([bar.quote.price for bar in fed]),
        risk_scale=advice[:, 0],
        attention=advice[:, 1],
        tier=advice[:, 2],
        mood=advice[:, 3:],
    )


def _journal(
    bars: Iterable[Bar], exposure: float, settings: Settings, fed: list[Bar]
) -> Iterator[JournalItem]:
    yield SettingsChanged(settings)
    for bar in bars:
        if not fed:
            position = Position(golem=_GOLEM, asset=bar.quote.asset, exposure=exposure)
            yield JournalEntry("eval", 0, bar.at_ms, json.encode(position))
        fed.append(bar)
        quote = structs.replace(bar.quote, golem=_GOLEM, clade=None)
        yield JournalEntry("eval", len(fed), bar.at_ms, json.encode(quote))
