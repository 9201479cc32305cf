"""Appraisal's part in requests: gut feelings, briefings, proposals, and what has been learnt."""

from collections.abc import Callable, Iterator
from copy import deepcopy

from msgspec import Raw, json
from msgspec.structs import asdict, replace

from daimon.processors.appraisal import briefing
from daimon.processors.appraisal.big_integers import msgpack_safe
from daimon.processors.appraisal.calls.appraiser import Calls
from daimon.processors.appraisal.corrections import UndoLog
from daimon.processors.appraisal.golem_events import check_vector
from daimon.processors.appraisal.learning.beliefs import MAX_BIAS, Beliefs, joint_effects
from daimon.processors.appraisal.learning.markers import MarkerEstimate, Markers, Situation
from daimon.processors.appraisal.learning.proposals import Proposals
from daimon.processors.appraisal.market.markets import Markets
from daimon.processors.appraisal.refusals import RecentRefusals
from daimon.processors.appraisal.roster import Roster
from daimon.processors.fold.dedup import DedupCache, id_hash
from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables
from daimon.schemas import requests
from daimon.schemas.briefing import BriefingParts
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import partition_key_of_golem
from daimon.schemas.experience import (
    VERDICT_THRESHOLD,
    Gut,
    Learned,
    Lessons,
    Playbook,
    unknown_gut,
    verdict_of,
)
from daimon.schemas.log import ProposalRow
from daimon.schemas.moves import MovedState
from daimon.schemas.pad import clamp
from daimon.schemas.records import AffectRecord, JournalEntry, PendingRequest
from daimon.schemas.requests import Request
from daimon.schemas.settings import MarkerSettings
from daimon.schemas.views import View, market_view_names

_SHOWN = 5
_BELIEFS_TAUGHT = 10


class AppraisalRequests:
    def __init__(
        self,
        tables: Tables,
        roster: Roster,
        markers: Markers,
        beliefs: Beliefs,
        calls: Calls,
        corrections: UndoLog,
        markets: Markets,
        view: Callable[[str], View | None],
    ) -> None:
        self._calls = calls
        self._markets = markets
        self._view = view
        self._roster = roster
        self._markers = markers
        self._beliefs = beliefs
        self._corrections = corrections
        self.receipts = RecentRefusals(tables)
        self._ids = DedupCache(tables, "ids")
        self._proposals = Proposals(tables, markers, beliefs, self._ids)
        # A window of their own. In that of events, a thousand recalls would push out the id of a
        # fill, which would then count again if it were sent again.
        self._asked = DedupCache(tables, "requests")

    def answer(
        self, request: Request, entry: JournalEntry, settings: MarkerSettings
    ) -> Iterator[AffectRecord]:
        """The request with appraisal's part done, after whatever that adds to the log."""
        if request.id is None:
            raise InvalidInput("`id` is missing; a request needs one for its reply")
        golem = request.golem
        pending = PendingRequest(
            origin=entry.origin, at_ms=entry.at_ms, golem=golem, id=str(request.id), ask=request.ask
        )
        pending.text_key = entry.text_key
        if not request.ask.only_reads:
            pending.repeat = self._asked.has(golem, id_hash(request.id))
            if not pending.repeat:
                self._asked.add(golem, partition_key_of_golem(golem), id_hash(request.id))
        if not pending.repeat:
            try:
                yield from self._carry_out(pending, settings)
            except InvalidInput as error:
                pending.error = str(error)
        pending.ask = msgpack_safe(pending.ask)
        yield pending

    def _carry_out(
        self, pending: PendingRequest, settings: MarkerSettings
    ) -> Iterator[AffectRecord]:
        name = pending.golem
        if not isinstance(pending.ask, requests.Confirm | requests.Erase):
            self._roster.refuse_if_arriving(name)
        match ask := pending.ask:
            case requests.AskMovedState():
                held, golem = self._beliefs.of(name), self._roster.golems.get(name)
                moved_state = MovedState(
                    self._markers.of(name), deepcopy(list(held.beliefs.values())), held.text
                )
                if golem:
                    moved_state.vector_size = golem.vector_size
                    moved_state.alarms = self._markets.active_alarms(name, golem.active_ms)
                pending.draft = moved_state
            case requests.AskGut():
                situation = Situation(ask.situation, ask.object, ask.params)
                pending.draft = self._gut(pending, situation, settings)
            case requests.Brief():
                pending.draft = self._brief(pending, ask, settings)
            case requests.AskLearned():
                held = self._beliefs.of(name)
                learned = Learned(
                    self._markers.of(name), deepcopy(list(held.beliefs.values())), held.text
                )
                pending.draft = learned
            case requests.AskTestament():
                pending.draft = self._lessons(name)
            case requests.AskPlaybook():
                pending.draft = Playbook(name, self._lessons(name))
            case requests.Propose():
                self._roster.check(name)
                rulings = list(self._proposals.review(name, ask.proposal, pending.at_ms, settings))
                pending.draft = rulings
                for ruling in rulings:
                    yield ProposalRow(golem=name, ts=pending.at_ms, **asdict(ruling))
                yield self._beliefs.update_record(name)
            case requests.CheckMemory():
                if golem := self._roster.golems.get(name):
                    self._roster.check(name)
                    check_vector(golem, ask.size)
                pending.draft = ask.memory is not None and self._ids.has(name, id_hash(ask.memory))
            case requests.ReleaseId():
                self._ids.discard(name, id_hash(ask.memory))
                self._corrections.forget_memory(name, ask.memory)
            case requests.Forget() if name in self._roster.golems:
                if self._roster.golems[name].dead:
                    for untold in self._corrections.retract_share(name, ask.memory):
                        yield replace(untold, text_key=pending.text_key)
            case requests.Confirm():
                pending.error = self.receipts.reason_for(requests.AWAITED + pending.id)
            case requests.Dream():
                self._roster.check(name)
            case requests.Reembed() if name in self._roster.golems:
                self._roster.golems.edit(name).vector_size = None

    def _lessons(self, golem: str) -> Lessons:
        beliefs = deepcopy(self._beliefs.most_confident(golem, _BELIEFS_TAUGHT))
        notes = self._beliefs.of(golem).text
        return replace(self._markers.lessons(golem), beliefs=beliefs, notes=notes)

    def _brief(
        self, pending: PendingRequest, ask: requests.Brief, settings: MarkerSettings
    ) -> BriefingParts:
        golem = pending.golem
        traits = ask.situation or ask.named
        situation = Situation(traits, ask.tool or ask.asset)
        held = self._beliefs.of(golem)
        views = {name: self._view(name) for name in market_view_names(golem, ask.asset)}
        parts = BriefingParts(
            views={name: Raw(json.encode(view)) for name, view in views.items() if view},
            error=ask.error,
            gut=self._gut(pending, situation, settings),
            beliefs=deepcopy(briefing.relevant_beliefs(list(held.beliefs.values()), situation)),
            rolling_text=held.text,
        )
        if run := self._calls.run(golem, ask.run):
            parts.run_error, parts.run_error_key = run.error or "", run.error_key
        if ask.tool:
            parts.tool = ask.tool
            parts.vetted = self._calls.vet(golem, ask.tool, ask.run)
        # Where the whole has gone well, a part that went badly elsewhere is no cause to warn.
        if settings.enabled and parts.gut.verdict != "confident":
            parts.warnings = briefing.warnings(self._markers, golem, situation)
        return parts

    def _hunch(self, golem: str, situation: Situation) -> MarkerEstimate:
        """Its own, but never better than the clade's experience of the tool."""
        own = self._markers.estimate(golem, situation)
        shared = self._calls.marker(golem, situation.object_name) if situation.object_name else None
        if shared is None or (own.confidence and own.valence <= shared.valence):
            return own
        markers = [*own.markers, shared] if shared.valence >= 0 else [shared, *own.markers]
        return MarkerEstimate(shared.valence, max(own.confidence, shared.confidence), markers)

    def _gut(self, pending: PendingRequest, situation: Situation, settings: MarkerSettings) -> Gut:
        """From what the golem has met. Contagion, which keeps trust, adds what it has heard."""
        if not settings.enabled:
            return unknown_gut()
        golem = pending.golem
        if situation.traits:
            pending.firsthand = self._markers.firsthand(golem, situation.traits)
        estimate = self._hunch(golem, situation)
        confidence = estimate.confidence
        markers = estimate.markers
        beliefs = self._beliefs.about(golem, situation)
        bias = clamp(
            add_up(belief.bias * belief.confidence for belief in beliefs), -MAX_BIAS, MAX_BIAS
        )
        # A belief comes from a model, so it may deepen a warning from experience but not lift it.
        valence = clamp(
            estimate.valence + (min(0.0, bias) if estimate.valence < -VERDICT_THRESHOLD else bias)
        )
        verdict = verdict_of(valence, confidence)
        episodes = dict.fromkeys(event_id for marker in markers for event_id, _ in marker.episodes)
        keys = [marker.key for marker in markers]
        texts = [belief.text for belief in beliefs]
        return Gut(
            valence=valence,
            confidence=confidence,
            verdict=verdict,
            episodes=list(episodes)[:_SHOWN],
            markers=keys[:_SHOWN],
            beliefs=texts,
            effects=joint_effects(beliefs, warned=verdict == "warning"),
        )
