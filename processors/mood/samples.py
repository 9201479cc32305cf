"""How prices and vitals move a mood.

They are samples of something that lasts, so each counts for the time that it covers. Were each
an event, a faster feed would make a stronger mood.
"""

from daimon.processors.mood.state import MoodState
from daimon.schemas.pad import Pad, decay_factor
from daimon.schemas.records import PriceReading, Reaction, VitalityUpdated
from daimon.schemas.settings import Settings
from daimon.schemas.times import HOUR_MS


def feel_price(
    state: MoodState, reading: PriceReading, reaction: Reaction, settings: Settings
) -> None:
    affect = state.affect
    holding = state.risk.holding(reading.asset, reaction.exposure, settings.advice)
    revised = holding.read(reading, settings.advice)
    state.risk.update_leverage(reading.asset)
    weight = reaction.weight
    if weight is None:
        return
    half_life_ms = settings.mood.half_life_hours * HOUR_MS
    left = decay_factor(affect.at_ms - reading.at_ms, half_life_ms)
    if revised and holding.mood_impulse:
        affect.own = affect.own.plus(holding.mood_impulse, -left)
        # If the emotion held is that of the candle's last version, it goes too.
        last = state.last_row
        is_same_candle = last and last.asset == reading.asset and last.ts == reading.at_ms
        if last and is_same_candle and last.intensity == affect.intensity:
            affect.intensity = 0.0
    covered = 1 - decay_factor(reading.covers_ms, half_life_ms)
    pad = reaction.feeling.pad
    holding.mood_impulse = Pad(
        covered * weight * pad.pleasure,
        covered * weight * pad.arousal,
        covered * (weight * pad.dominance),
    )
    affect.own = affect.own.plus(holding.mood_impulse, left)


def feel_vitals(
    state: MoodState, vitality: VitalityUpdated, reaction: Reaction, settings: Settings
) -> None:
    state.vitality = vitality.value
    state.phase = vitality.phase
    state.hazard = vitality.hazard
    covered = 1 - decay_factor(vitality.covers_ms, settings.mood.half_life_hours * HOUR_MS)
    state.affect.own = state.affect.own.plus(reaction.feeling.pad, covered * (reaction.weight or 0))
