"""Mood's part of the estate that a golem takes to another name. See `schemas/moves.py`."""

from msgspec.structs import replace

from daimon.processors.mood.life.biographer import Biographer
from daimon.processors.mood.mind import Mind
from daimon.schemas.moves import MovedState, MoveStep
from daimon.schemas.settings import Settings


def add_to_estate(moved_state: MovedState, name: str, mind: Mind, biographer: Biographer) -> None:
    moved_state.tick = mind.next_tick - 1
    moved_state.at_ms = mind.affect.at_ms
    moved_state.active_ms = mind.clock.active_ms
    moved_state.baseline = mind.affect.baseline
    moved_state.mood = mind.affect.own
    moved_state.gut_scale = mind.risk.gut_scale
    moved_state.gut_reason = mind.risk.gut_reason
    biographer.add_to_estate(name, moved_state)


def prepare(
    name: str, mind: Mind, move_step: MoveStep, biographer: Biographer, settings: Settings
) -> None:
    """Make the mind ready for a carried item: give it the item's old tick, or the estate."""
    moved_state = move_step.moved_state
    mind.is_arriving = moved_state is None
    tick = moved_state.tick + 1 if moved_state else move_step.tick
    if tick and mind.last:
        mind.last = replace(mind.last, tick=tick - 1)
    if moved_state:
        affect = mind.affect
        affect.relax(moved_state.at_ms, settings.mood)
        affect.baseline = moved_state.baseline
        affect.own = affect.reported = moved_state.mood
        mind.clock.active_ms = moved_state.active_ms
        mind.risk.gut_scale = moved_state.gut_scale
        mind.risk.gut_reason = moved_state.gut_reason
        biographer.take_estate(name, moved_state)
