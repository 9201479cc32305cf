"""How prices and vitals move a mood.

They are samples of something that lasts, so each counts for the time that it covers. Were each
an event, a faster feed would make a stronger mood.
"""

from daimon.processors.mood.mind import Mind
from daimon.schemas.pad import Pad, decay_factor
from daimon.schemas.records import PriceReading, Reaction, VitalityUpdated
from daimon.schemas.settings import Settings
from daimon.schemas.times import HOUR_MS


def feel_price(mind: Mind, reading: PriceReading, reaction: Reaction, settings: Settings) -> None:
    affect = mind.affect
    holding = mind.risk.holding(reading.asset, reaction.exposure, settings.advice)
    revised = holding.read(reading, settings.advice)
    mind.risk.weigh_leverage(reading.asset)
    weight = reaction.weight
    if weight is None:
        return
    half_life_ms = settings.mood.half_life_hours * HOUR_MS
    left = decay_factor(affect.at_ms - reading.at_ms, half_life_ms)
    if revised and holding.push:
        affect.own = affect.own.plus(holding.push, -left)
        # If the emotion held is that of the candle's last version, it goes too.
        last = mind.last
        is_same_candle = last and last.asset == reading.asset and last.ts == reading.at_ms
        if last and is_same_candle and last.intensity == affect.intensity:
            affect.intensity = 0.0
    covered = 1 - decay_factor(reading.covers_ms, half_life_ms)
    pad = reaction.feeling.pad
    holding.push = Pad(
        covered * weight * pad.pleasure,
        covered * weight * pad.arousal,
        covered * (weight * pad.dominance),
    )
    affect.own = affect.own.plus(holding.push, left)


def feel_vitals(
    mind: Mind, vitality: VitalityUpdated, reaction: Reaction, settings: Settings
) -> None:
    mind.vitality = vitality.value
    mind.phase = vitality.phase
    mind.hazard = vitality.hazard
    covered = 1 - decay_factor(vitality.covers_ms, settings.mood.half_life_hours * HOUR_MS)
    mind.affect.own = mind.affect.own.plus(reaction.feeling.pad, covered * (reaction.weight or 0))
