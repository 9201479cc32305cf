"""Appraisal's part in a move, which `schemas/moves.py` describes."""

from collections.abc import Iterator

from msgspec import json

from daimon.processors.appraisal.learning.beliefs import BeliefSet
from daimon.processors.appraisal.state import AppraisalState
from daimon.processors.fold.stage import FORMER_NAMES_TABLE
from daimon.processors.fold.tables import Tables
from daimon.schemas import causes
from daimon.schemas.emotions import NO_FEELING
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import clade_of, default_event_id, partition_key_of_golem
from daimon.schemas.log import AcceptedEvent
from daimon.schemas.moves import MOVED, MovedState, MoveStep
from daimon.schemas.records import AffectRecord, AppraisedEvent, JournalEntry, Reaction
from daimon.schemas.views import FORMER, FormerNames


class Arrivals:
    def __init__(self, tables: Tables, state: AppraisalState) -> None:
        self._state = state
        self._former_names = tables.open(FORMER_NAMES_TABLE, list[str])
        #: For each golem still arriving: the number of the last replayed event, and whether any
        #: replayed event was the golem's own.
        self._cursors = tables.open("arrivals", tuple[int, bool])

    def start(self, name: str, move_step: MoveStep, at_ms: int) -> None:
        """Reserve the name, or raise `InvalidInput`. Nothing later in the move is refused."""
        old_name = move_step.former_names[0]
        if self.is_expected(name, move_step):
            return
        if name in self._state.roster.golems:
            raise InvalidInput(f"{name!r} is another golem's name; choose a name that is new")
        if move_step.is_retired:
            raise InvalidInput(
                f"{old_name!r} is retired, or has moved already; revive it to move it"
            )
        if clade_of(name) != clade_of(old_name):
            self._state.roster.check_room(name)
        self._state.roster.reserve(name, at_ms)
        self._former_names.put(name, move_step.former_names)
        self._cursors.put(name, (-1, False))

    def is_expected(self, name: str, move_step: MoveStep) -> bool:
        return name in self._cursors and self._former_names[name] == move_step.former_names

    def is_new(self, name: str, move_step: MoveStep, at_ms: int) -> bool:
        """Advance the cursor. Return False for an event that an interrupted move had replayed."""
        cursor, is_born = self._cursors[name]
        if move_step.place <= cursor:
            return False
        if move_step.step == "event" and not is_born:
            self._state.roster.golems.edit(name).born_ms = at_ms
        self._cursors.put(name, (move_step.place, is_born or move_step.step == "event"))
        return True

    def complete(
        self, name: str, entry: JournalEntry, move_step: MoveStep, moved_state: MovedState
    ) -> list[AffectRecord]:
        """Install the state that was carried as data, and make the golem visible."""
        state, old_name, clade = self._state, move_step.former_names[0], clade_of(name)
        state.roster.readmit(name)
        self._cursors.drop(name)
        self._former_names.edit(name)
        state.markers.replace_all(name, moved_state.markers)
        beliefs = {belief.id: belief for belief in moved_state.beliefs}
        state.beliefs.replace(name, BeliefSet(beliefs, moved_state.notes))
        state.undo_log.drop_texts(name)
        golem = state.roster.golems.edit(name)
        golem.vector_size = moved_state.vector_size
        state.markets.adopt_alarms(name, moved_state.alarms)
        if clade != clade_of(old_name):
            hidden = list(state.markets.hidden_clade_alarms(name, moved_state.at_ms))
            state.markets.adopt_alarms(name, hidden)
        revival = state.undo_log.catch_up(name)
        event_id = default_event_id(MOVED, entry.at_ms)
        payload = json.encode({"type": MOVED, "golem": name, "from": old_name}).decode()
        moved = AppraisedEvent(
            origin=entry.origin,
            event_id=event_id,
            trigger=MOVED,
            at_ms=entry.at_ms,
            clade=clade,
            cause=causes.MOVED(old=old_name),
            asset=None,
            reactions=[Reaction(name, NO_FEELING, state.markets.regime_of(name, golem))],
            detail=revival,
            alarms=state.undo_log.missed_alarms(name),
            move_step=move_step,
        )
        accepted = AcceptedEvent(name, clade, event_id, entry.at_ms, MOVED, payload)
        return [accepted, state.beliefs.update_record(name), moved]

    def view_names(self, *, changed_only: bool) -> Iterator[str]:
        golems = self._former_names.changed if changed_only else self._former_names
        yield from {FORMER + partition_key_of_golem(golem) for golem in golems}

    def view(self, name: str) -> FormerNames | None:
        partition_key = name.removeprefix(FORMER)
        arrived = (g for g in self._former_names if g not in self._cursors)
        golems = sorted(g for g in arrived if partition_key_of_golem(g) == partition_key)
        names = {golem: self._former_names[golem] for golem in golems}
        return FormerNames(names) if names else None
