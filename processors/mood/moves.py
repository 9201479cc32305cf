"""Mood's part of the estate that a golem takes to another name. See `schemas/moves.py`."""

from msgspec.structs import replace

from daimon.processors.mood.life.biographer import Biographer
from daimon.processors.mood.mind import Mind
from daimon.schemas.moves import Carried, Estate
from daimon.schemas.settings import Settings


def add_to_estate(estate: Estate, name: str, mind: Mind, biographer: Biographer) -> None:
    estate.tick = mind.next_tick - 1
    estate.at_ms = mind.affect.at_ms
    estate.active_ms = mind.clock.active_ms
    estate.baseline = mind.affect.baseline
    estate.mood = mind.affect.own
    estate.gut_scale = mind.risk.gut_scale
    estate.gut_reason = mind.risk.gut_reason
    biographer.add_to_estate(name, estate)


def prepare(
    name: str, mind: Mind, carried: Carried, biographer: Biographer, settings: Settings
) -> None:
    """Make the mind ready for a carried item: give it the item's old tick, or the estate."""
    estate = carried.estate
    mind.is_arriving = estate is None
    tick = estate.tick + 1 if estate else carried.tick
    if tick and mind.last:
        mind.last = replace(mind.last, tick=tick - 1)
    if estate:
        affect = mind.affect
        affect.relax(estate.at_ms, settings.mood)
        affect.baseline = estate.baseline
        affect.own = affect.reported = estate.mood
        mind.clock.active_ms = estate.active_ms
        mind.risk.gut_scale = estate.gut_scale
        mind.risk.gut_reason = estate.gut_reason
        biographer.take_estate(name, estate)
