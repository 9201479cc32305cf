"""Appraisal's part in a move, which `schemas/moves.py` describes."""

from collections.abc import Iterator

from msgspec import json

from daimon.processors.appraisal.corrections import UndoLog
from daimon.processors.appraisal.learning.beliefs import Beliefs, BeliefSet
from daimon.processors.appraisal.learning.markers import Markers
from daimon.processors.appraisal.market.markets import Markets
from daimon.processors.appraisal.roster import Roster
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
    def __init__(
        self,
        tables: Tables,
        roster: Roster,
        markets: Markets,
        markers: Markers,
        beliefs: Beliefs,
        corrections: UndoLog,
    ) -> None:
        self._roster = roster
        self._markets = markets
        self._markers = markers
        self._beliefs = beliefs
        self._corrections = corrections
        self._former_names = tables.open(FORMER_NAMES_TABLE, list[str])
        #: By golem that is still arriving: the place of the last event that was folded, and
        #: whether any was its own.
        self._places = tables.open("arrivals", tuple[int, bool])

    def start(self, name: str, move_step: MoveStep, at_ms: int) -> None:
        """Reserve the name, or raise `InvalidInput`. Nothing later in the move is refused."""
        old = move_step.former_names[0]
        if self.is_expected(name, move_step):
            return
        if name in self._roster.golems:
            raise InvalidInput(f"{name!r} is another golem's name; choose a name that is new")
        if move_step.is_retired:
            raise InvalidInput(f"{old!r} is retired, or has moved already; revive it to move it")
        if clade_of(name) != clade_of(old):
            self._roster.check_room(name)
        self._roster.reserve(name, at_ms)
        self._former_names.put(name, move_step.former_names)
        self._places.put(name, (-1, False))

    def is_expected(self, name: str, move_step: MoveStep) -> bool:
        return name in self._places and self._former_names[name] == move_step.former_names

    def is_new(self, name: str, move_step: MoveStep, at_ms: int) -> bool:
        """False for an event that an interrupted move has brought already."""
        place, is_born = self._places[name]
        if move_step.place <= place:
            return False
        if move_step.step == "event" and not is_born:
            self._roster.golems.edit(name).born_ms = at_ms
        self._places.put(name, (move_step.place, is_born or move_step.step == "event"))
        return True

    def complete(
        self, name: str, entry: JournalEntry, move_step: MoveStep, moved_state: MovedState
    ) -> list[AffectRecord]:
        self._roster.readmit(name)
        self._places.drop(name)
        self._former_names.edit(name)
        self._markers.replace_all(name, moved_state.markers)
        self._beliefs.replace(
            name, BeliefSet({b.id: b for b in moved_state.beliefs}, moved_state.notes)
        )
        self._corrections.drop_texts(name)
        golem = self._roster.golems.edit(name)
        golem.vector_size = moved_state.vector_size
        self._markets.adopt_alarms(name, moved_state.alarms)
        if clade_of(name) != clade_of(move_step.former_names[0]):
            self._markets.adopt_alarms(
                name, list(self._markets.hidden_clade_alarms(name, moved_state.at_ms))
            )
        revival = self._corrections.catch_up(name, entry.at_ms)
        old, clade, event_id = (
            move_step.former_names[0],
            clade_of(name),
            default_event_id(MOVED, entry.at_ms),
        )
        payload = json.encode({"type": MOVED, "golem": name, "from": old}).decode()
        moved = AppraisedEvent(
            origin=entry.origin,
            event_id=event_id,
            trigger=MOVED,
            at_ms=entry.at_ms,
            clade=clade,
            cause=causes.MOVED(old=old),
            asset=None,
            reactions=[Reaction(name, NO_FEELING, self._markets.regime_of(name, golem))],
            detail=revival,
            alarms=self._corrections.missed_alarms(name, entry.at_ms),
            move_step=move_step,
        )
        accepted = AcceptedEvent(name, clade, event_id, entry.at_ms, MOVED, payload)
        return [accepted, self._beliefs.update_record(name), moved]

    def view_names(self, *, changed_only: bool) -> Iterator[str]:
        golems = self._former_names.changed if changed_only else self._former_names
        yield from {FORMER + partition_key_of_golem(golem) for golem in golems}

    def view(self, name: str) -> FormerNames | None:
        partition_key = name.removeprefix(FORMER)
        golems = sorted(
            each for each in self._former_names if partition_key_of_golem(each) == partition_key
        )
        names = {golem: self._former_names[golem] for golem in golems if golem not in self._places}
        return FormerNames(names) if names else None
