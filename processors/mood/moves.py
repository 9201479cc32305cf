"""Mood's part of the estate that a golem takes to another name. See `schemas/moves.py`."""

from msgspec.structs import replace

from daimon.processors.mood.life.recorder import LifeRecorder
from daimon.processors.mood.state import MoodState
from daimon.schemas.moves import MovedState, MoveStep
from daimon.schemas.settings import Settings


def export_moved_state(
    moved_state: MovedState, name: str, state: MoodState, life_recorder: LifeRecorder
) -> None:
    moved_state.tick = state.next_tick - 1
    moved_state.at_ms = state.affect.at_ms
    moved_state.active_ms = state.clock.active_ms
    moved_state.baseline = state.affect.baseline
    moved_state.mood = state.affect.own
    moved_state.gut_scale = state.risk.gut_scale
    moved_state.gut_reason = state.risk.gut_reason
    life_recorder.export_moved_state(name, moved_state)


def prepare(
    name: str,
    state: MoodState,
    move_step: MoveStep,
    life_recorder: LifeRecorder,
    settings: Settings,
) -> None:
    """Make the mind ready for a carried item: give it the item's old tick, or the estate."""
    moved_state = move_step.moved_state
    state.is_arriving = moved_state is None
    tick = moved_state.tick + 1 if moved_state else move_step.tick
    if tick and state.last_row:
        state.last_row = replace(state.last_row, tick=tick - 1)
    if moved_state:
        affect = state.affect
        affect.relax(moved_state.at_ms, settings.mood)
        affect.baseline = moved_state.baseline
        affect.own = affect.reported = moved_state.mood
        state.clock.active_ms = moved_state.active_ms
        state.risk.gut_scale = moved_state.gut_scale
        state.risk.gut_reason = moved_state.gut_reason
        life_recorder.restore_moved_state(name, moved_state)
