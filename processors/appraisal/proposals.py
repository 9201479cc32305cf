"""A model's proposals, ruled on piece by piece: one that is wrong spoils no other."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from daimon.processors.appraisal.beliefs import MAX_BIAS, Beliefs, weigh
from daimon.processors.appraisal.markers import Markers
from daimon.processors.repeats import Window, id_mark
from daimon.processors.tables import Tables
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Name, Number, Text, Traits
from daimon.schemas.experience import Belief, Ruling
from daimon.schemas.pad import clamp
from daimon.schemas.parsing import explain
from daimon.schemas.settings import MarkerSettings
from daimon.schemas.times import DAY_MS

T = TypeVar("T")

_PIECES = 32
_BELIEFS_A_DAY = 20
_APPEND_LENGTH = 300
_TEXT_A_DAY = 3_000

Evidence = Annotated[list[Name | int], Meta(max_length=20)]


class _ValenceChange(Struct):
    target: Text
    valence_delta: Number


class _Belief(Struct):
    text: Name
    id: Name | None = None
    evidence_event_ids: Evidence = []
    counter_event_ids: Evidence = []
    traits: Traits = []
    bias: Number = 0.0


class Allowance(Struct, gc=False, array_like=True):
    """What has been used of one day's limits."""

    day: int
    valence: float = 0.0
    beliefs: int = 0
    text: int = 0


def _read(piece: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(piece, kind)
    except msgspec.ValidationError as error:
        raise InvalidInput(explain(str(error))) from None


class Proposals:
    def __init__(self, tables: Tables, markers: Markers, beliefs: Beliefs, ids: Window) -> None:
        self._allowances = tables.open("allowances", Allowance)
        self._markers, self._beliefs, self._ids = markers, beliefs, ids

    def rule(
        self, golem: str, proposal: dict[str, Any], at_ms: int, settings: MarkerSettings
    ) -> Iterator[Ruling]:
        used = self._allowances.get(golem)
        if used is None or used.day < at_ms // DAY_MS:
            used = Allowance(at_ms // DAY_MS)
        self._allowances.put(golem, used)
        if "valence_delta" in proposal:
            proposal = {"valence_changes": proposal}
        for kind, pieces in list(proposal.items())[:_PIECES]:
            if isinstance(pieces, list) and len(pieces) > _PIECES:
                yield Ruling(kind[:100], "", "refused", reason=f"more than {_PIECES} at once")
                continue
            for piece in pieces if isinstance(pieces, list) else [pieces]:
                try:
                    yield self._piece(golem, kind, piece, used, settings)
                except InvalidInput as error:
                    yield Ruling(kind[:100], f"{piece!s:.200}", "refused", reason=str(error))

    def _piece(
        self, golem: str, kind: str, piece: Any, used: Allowance, settings: MarkerSettings
    ) -> Ruling:
        if kind == "valence_changes":
            return self._valence(golem, _read(piece, _ValenceChange), used, settings)
        if kind == "beliefs":
            return self._belief(golem, _read(piece, _Belief), used)
        if kind == "memory_append":
            return self._text(golem, _read(piece, str), used)
        raise InvalidInput("only valence_changes, beliefs and memory_append can be proposed")

    def _valence(
        self, golem: str, change: _ValenceChange, used: Allowance, settings: MarkerSettings
    ) -> Ruling:
        room = min(settings.proposal_limit, settings.daily_proposal_limit - used.valence)
        if room < 1e-9:
            raise InvalidInput("today's limit on valence changes is used up")
        applied = clamp(change.valence_delta, -room, room)
        kind, _, name = change.target.partition(":")
        key = f"signature:{'|'.join(sorted(name.split('|')))}" if kind == "signature" else None
        if not self._markers.nudge(golem, key or change.target, applied):
            raise InvalidInput("the golem has no such marker; a proposal cannot invent one")
        used.valence += abs(applied)
        exact = applied == change.valence_delta
        return Ruling("valence_changes", change.target, "accepted" if exact else "clamped", applied)

    def _belief(self, golem: str, proposed: _Belief, used: Allowance) -> Ruling:
        supporting = [str(event_id) for event_id in proposed.evidence_event_ids]
        opposing = [str(event_id) for event_id in proposed.counter_event_ids]
        for event_id in (*supporting, *opposing):
            if not self._ids.has(golem, id_mark(event_id)):
                raise InvalidInput(
                    f"{event_id!r} is not the id of one of the golem's recent events"
                )
        belief_id, bias = proposed.id or proposed.text, clamp(proposed.bias, -MAX_BIAS, MAX_BIAS)
        belief = self._beliefs.of(golem).beliefs.get(belief_id)
        if belief is None or belief.text != proposed.text:
            if not supporting:
                raise InvalidInput("a belief needs `evidence_event_ids`")
            # Reworded, it is a new belief: it cannot borrow the old one's evidence.
            belief = Belief(belief_id, proposed.text, proposed.traits, bias)
        if used.beliefs >= _BELIEFS_A_DAY:
            raise InvalidInput("today's limit on beliefs is used up")
        used.beliefs += 1
        weigh(belief, supporting, opposing)
        self._beliefs.hold(golem, belief)
        return Ruling(
            "beliefs", belief_id, "accepted" if bias == proposed.bias else "clamped", bias
        )

    def _text(self, golem: str, text: str, used: Allowance) -> Ruling:
        if used.text >= _TEXT_A_DAY:
            raise InvalidInput("today's limit on text is used up")
        kept = text[: min(_APPEND_LENGTH, _TEXT_A_DAY - used.text)]
        used.text += len(kept)
        self._beliefs.append(golem, kept)
        return Ruling("memory_append", kept, "accepted" if kept == text else "clamped")
