"""A model's proposals, ruled on piece by piece: one that is wrong spoils no other."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from daimon.processors.appraisal.learning.beliefs import MAX_BIAS, Beliefs, approach, weigh
from daimon.processors.appraisal.learning.markers import Markers, Situation
from daimon.processors.fold.dedup import DedupCache, id_hash
from daimon.processors.fold.tables import Tables, by_name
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
#: Of a belief's filters, of the words in each, and of its effects.
_DETAILS = 8
_APPEND_LENGTH = 300
_TEXT_A_DAY = 3_000
#: One valence change may stand at the top level.
_LONE_CHANGE = ("target", "valence_delta", "reason")

_Words = Annotated[list[Name], Meta(max_length=_DETAILS)]
Evidence = Annotated[list[Name | int], Meta(max_length=20)]


class _ValenceChange(Struct):
    target: Text
    valence_delta: Number


class _ProposedBelief(Struct):
    text: Name
    id: Name | None = None
    evidence_event_ids: Evidence = []
    counter_event_ids: Evidence = []
    traits: Traits = []
    bias: Number = 0.0
    trait_filters: Annotated[dict[Name, _Words], Meta(max_length=_DETAILS)] = {}
    behavioral_effect: Annotated[dict[Name, Number], Meta(max_length=_DETAILS)] = {}

    def claim(self) -> Belief:
        """As proposed, before any bound. Without a `bias`, its effects say which way it leans."""
        claim = Belief(self.id or self.text, self.text, self.traits, self.bias)
        claim.trait_filters = {
            group: sorted(set(words))
            for group, words in sorted(self.trait_filters.items())
            if words
        }
        claim.behavioral_effect = dict(sorted(self.behavioral_effect.items()))
        claim.bias = self.bias or _bounded(approach(self.behavioral_effect))
        return claim


def _bounded(bias: float) -> float:
    return clamp(bias, -MAX_BIAS, MAX_BIAS)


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
    def __init__(self, tables: Tables, markers: Markers, beliefs: Beliefs, ids: DedupCache) -> None:
        self._allowances = tables.open("allowances", Allowance, by_name)
        self._markers = markers
        self._beliefs = beliefs
        self._ids = ids

    def rule(
        self, golem: str, proposal: dict[str, Any], at_ms: int, settings: MarkerSettings
    ) -> Iterator[Ruling]:
        if len(proposal) > _PIECES:
            yield Ruling("proposal", "", "refused", reason=f"more than {_PIECES} fields")
            return
        used = self._allowances.get(golem)
        if used is None or used.day < at_ms // DAY_MS:
            used = Allowance(at_ms // DAY_MS)
        self._allowances.put(golem, used)
        if "valence_delta" in proposal:
            rest = {kind: pieces for kind, pieces in proposal.items() if kind not in _LONE_CHANGE}
            lone = {name: proposal[name] for name in _LONE_CHANGE if name in proposal}
            yield from self._pieces(golem, {"valence_changes": lone}, used, settings)
            proposal = rest
        yield from self._pieces(golem, proposal, used, settings)

    def _pieces(
        self, golem: str, proposal: dict[str, Any], used: Allowance, settings: MarkerSettings
    ) -> Iterator[Ruling]:
        for kind, pieces in proposal.items():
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
            proposed = _read(piece, _ProposedBelief)
            return self._belief(golem, proposed, piece.keys() - proposed.__struct_fields__, used)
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
        key = Situation(name.split("|")).exact[0] if kind == "signature" else None
        if not self._markers.nudge(golem, key or change.target, applied):
            raise InvalidInput("the golem has no such marker; a proposal cannot invent one")
        used.valence += abs(applied)
        exact = applied == change.valence_delta
        return Ruling("valence_changes", change.target, "accepted" if exact else "clamped", applied)

    def _belief(
        self, golem: str, proposed: _ProposedBelief, ignored: set[str], used: Allowance
    ) -> Ruling:
        supporting = [str(event_id) for event_id in proposed.evidence_event_ids]
        opposing = [str(event_id) for event_id in proposed.counter_event_ids]
        for event_id in (*supporting, *opposing):
            if not self._ids.has(golem, id_hash(event_id)):
                raise InvalidInput(
                    f"{event_id!r} is not the id of one of the golem's recent events"
                )
        claim = proposed.claim()
        bias = _bounded(claim.bias)
        effects = {name: _bounded(size) for name, size in claim.behavioral_effect.items()}
        belief = self._beliefs.of(golem).beliefs.get(claim.id)
        if belief is None or belief.text != proposed.text:
            if not supporting:
                raise InvalidInput("a belief needs `evidence_event_ids`")
            # Reworded, it is a new belief: it cannot borrow the old one's evidence.
            belief = replace(claim, bias=bias, behavioral_effect=effects)
        if used.beliefs >= _BELIEFS_A_DAY:
            raise InvalidInput("today's limit on beliefs is used up")
        used.beliefs += 1
        weigh(belief, supporting, opposing)
        self._beliefs.hold(golem, belief)
        # A belief that is held keeps the claim that its evidence was gathered for.
        if proposed.traits and set(proposed.traits) != set(belief.traits):
            ignored.add("traits")
        if bias and bias != belief.bias:
            ignored.add("bias")
        if claim.trait_filters and claim.trait_filters != belief.trait_filters:
            ignored.add("trait_filters")
        if effects and effects != belief.behavioral_effect:
            ignored.add("behavioral_effect")
        reason = f"ignored: {', '.join(sorted(ignored)):.200}" if ignored else ""
        whole = not ignored and bias == claim.bias and effects == claim.behavioral_effect
        return Ruling("beliefs", claim.id, "accepted" if whole else "clamped", belief.bias, reason)

    def _text(self, golem: str, text: str, used: Allowance) -> Ruling:
        if used.text >= _TEXT_A_DAY:
            raise InvalidInput("today's limit on text is used up")
        kept = text[: min(_APPEND_LENGTH, _TEXT_A_DAY - used.text)]
        used.text += len(kept)
        self._beliefs.append(golem, kept)
        return Ruling("memory_append", kept, "accepted" if kept == text else "clamped")
