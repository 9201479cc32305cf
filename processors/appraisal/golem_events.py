"""A golem's own events. One that is refused changes nothing: `_check` comes before any write."""

from typing import assert_never

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.appraisal import feelings, vitals
from daimon.processors.appraisal.big_integers import msgpack_safe
from daimon.processors.appraisal.calls.appraiser import Calls
from daimon.processors.appraisal.corrections import MemoryUndo, ResultUndo, ShareUndo, UndoLog
from daimon.processors.appraisal.learning.beliefs import Beliefs
from daimon.processors.appraisal.learning.markers import EventContext, Markers, Situation
from daimon.processors.appraisal.market.markets import Markets
from daimon.processors.appraisal.roster import GolemState, Roster
from daimon.processors.fold.dedup import id_hash
from daimon.processors.valence.sharing import valence_of_shared
from daimon.schemas import causes, events, limits, records
from daimon.schemas.emotions import NO_FEELING, Feeling, baseline
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import GolemEvent, clade_of
from daimon.schemas.masking import error_pattern, mask_error
from daimon.schemas.pad import clamp
from daimon.schemas.parsing import explain
from daimon.schemas.records import BeliefsUpdated, EventDetail
from daimon.schemas.settings import Settings
from daimon.schemas.texts import text_fingerprint
from daimon.schemas.trading import Hedges
from daimon.schemas.wording import Reason

#: Something that went well or badly, and so leaves markers.
Attempt = events.Outcome | events.Prediction | events.Failure | events.OwnEvent
PersonalEvent = (
    Attempt
    | events.Position
    | events.Interaction
    | events.Call
    | events.Run
    | events.Vitals
    | events.Knowledge
    | events.Reflection
    | events.Decision
    | events.Born
    | events.Died
    | events.Retired
    | events.Remember
    | events.DreamOutcome
)

#: The least fitness of a golem that makes money. Many a sound strategy is wrong most of the time.
_FITNESS_IN_PROFIT = 0.55


class Appraisal(Struct, frozen=True, gc=False):
    feeling: Feeling
    cause: Reason
    detail: EventDetail | None = None
    #: Set for a sample: its weight in the mood.
    weight: float | None = None
    noted: BeliefsUpdated | None = None


class _Context(Struct):
    """The fields by which a user's own event leaves markers."""

    situation: events.Traits | None = None
    object: events.Name | None = None


def check_vector(golem: GolemState | None, size: int) -> None:
    """`size` is 0 for a memory that leaves its vector to the model."""
    if golem and golem.vector_size not in (None, size):
        has = f"vectors of {golem.vector_size} dimensions" if golem.vector_size else "no vectors"
        raise InvalidInput(
            f"`vector` has {size} dimensions, but this golem's memories came with {has}; "
            "send the same, or `reembed` the golem to start afresh"
        )


class GolemEventAppraiser:
    def __init__(
        self,
        roster: Roster,
        markets: Markets,
        markers: Markers,
        beliefs: Beliefs,
        calls: Calls,
        corrections: UndoLog,
    ) -> None:
        self._calls = calls
        self._corrections = corrections
        self._roster = roster
        self._markets = markets
        self._markers = markers
        self._beliefs = beliefs

    def appraise(
        self, event: PersonalEvent, context: EventContext, settings: Settings
    ) -> Appraisal:
        name = event.golem
        event_id, at_ms = context.event_id, context.at_ms
        self._check(event, context, settings)
        if isinstance(event, Attempt):
            return self._attempt(event, context, settings)
        golem = self._roster.get_or_create(name, at_ms)
        match event:
            case events.Position():
                return self._position(event, golem, at_ms)
            case events.Interaction():
                return self._interaction(event, golem, context, settings)
            case events.Call():
                return Appraisal(*self._calls.call(event, context, settings))
            case events.Run():
                return Appraisal(*self._calls.end(event, context))
            case events.Vitals():
                return _vitals(event, golem, at_ms, settings)
            case events.Knowledge():
                self._corrections.add(name, _spoke(event, context), settings)
                return _knowledge(event, context)
            case events.Reflection(reply=reply):
                return _reflection(reply)
            case events.Decision(with_advice=advised, without_advice=unadvised):
                cause = causes.DECISION(advised=advised, unadvised=unadvised)
                return Appraisal(NO_FEELING, cause, records.DecisionMade(advised != unadvised))
            case events.Born():
                return self._birth(event, golem, at_ms, settings)
            case events.Died(cause=given):
                self._end_life(name)
                self._markers.mark_fatal(name)
                cause = causes.DIED(cause=given[:200] if given else None)
                return Appraisal(feelings.ACCEPTANCE, cause, records.Death((given or "")[:200]))
            case events.Retired():
                self._end_life(name)
                return Appraisal(
                    NO_FEELING, causes.RETIRED(), records.Death("retired", retired=True)
                )
            case events.Remember():
                if event.id is not None:
                    self._corrections.add(name, MemoryUndo(id_hash(event_id)), settings)
                golem.vector_size = _vector_size(event, context)
                return Appraisal(
                    NO_FEELING, causes.REMEMBERED(), records.NewMemory(msgpack_safe(event))
                )
            case events.DreamOutcome():
                return Appraisal(*feelings.of_dream(event))
            case _:
                assert_never(event)

    def _end_life(self, name: str) -> None:
        self._corrections.before_death(name)
        self._roster.mark_dead(name)
        self._calls.after_death(name)

    def _check(self, event: GolemEvent, context: EventContext, settings: Settings) -> None:
        taken_up = event.asset if type(event) is events.Position and event.watch else None
        self._roster.check(event.golem, taken_up)
        match event:
            case events.Retired() if event.golem not in self._roster.golems:
                raise InvalidInput(f"`golem`: no golem {event.golem!r} has ever had an event")
            case events.Position(underlying=str(underlying)):
                golem = self._roster.golems.get(event.golem)
                legs = golem.hedges.legs.get(underlying, []) if golem and golem.hedges else []
                if len(legs) >= limits.LEGS and event.asset not in legs:
                    raise InvalidInput(
                        f"`underlying`: {underlying!r} is at the limit of {limits.LEGS} holdings"
                    )
            case events.Born(parent=str(parent)):
                _check_sibling(event.golem, parent, "parent")
                if parent not in self._roster.golems:
                    raise InvalidInput(f"`parent`: no golem {parent!r} has ever had an event")
            case events.Knowledge(to=str(to)):
                _check_sibling(event.golem, to, "to")
            case events.Remember(vector=vector):
                check_vector(self._roster.golems.get(event.golem), _vector_size(event, context))
                if vector and not any(vector):
                    raise InvalidInput("`vector` is all zeros, so it points nowhere")
            case events.Interaction(effects=dict(effects)):
                if unknown := effects.keys() - settings.markers.weights.keys():
                    known = ", ".join(settings.markers.weights)
                    raise InvalidInput(
                        f"`effects`: {min(unknown)!r} is not in [markers.weights]: {known}"
                    )

    def _position(self, event: events.Position, golem: GolemState, at_ms: int) -> Appraisal:
        asset = event.asset
        if at_ms < golem.reported_ms.get(asset, at_ms):
            return Appraisal(NO_FEELING, causes.LATE_POSITION(asset=asset))
        golem.reported_ms[asset] = at_ms
        if not event.watch:
            self._roster.unfollow(event.golem, asset)
            _forget_old_reports(golem)
            return Appraisal(NO_FEELING, causes.LET_GO(asset=asset), records.PositionRemoved(asset))
        self._roster.set_exposure(event.golem, asset, event.exposure)
        if event.underlying:
            golem.hedges = golem.hedges or Hedges()
            golem.hedges.link(asset, event.underlying)
        template = causes.HOLDS if event.exposure else causes.WATCHES
        cause = template(asset=asset, exposure=event.exposure)
        held = self._markets.position_snapshot(event.golem, asset, at_ms)
        held.underlying = event.underlying
        return Appraisal(NO_FEELING, cause, held)

    def _birth(
        self, event: events.Born, golem: GolemState, at_ms: int, settings: Settings
    ) -> Appraisal:
        parent = event.parent
        birth = records.Birth(baseline(event.personality) if event.personality else None, parent)
        noted = None
        if parent:
            self._markers.inherit(parent, event.golem, settings.markers)
            noted = self._beliefs.inherit(parent, event.golem)
            birth.alarms = self._markets.adopt_alarms(
                event.golem, self._markets.active_alarms(parent, at_ms)
            )
            if golem.vector_size is None:
                golem.vector_size = self._roster.golems[parent].vector_size
        return Appraisal(feelings.BIRTH, causes.BORN(parent=parent), birth, noted=noted)

    def _feel_attempt(
        self, event: Attempt, settings: Settings
    ) -> tuple[Feeling, Reason, Situation]:
        """Its feeling, its cause in words and its situation. Changes nothing, and may refuse it."""
        match event:
            case events.Outcome():
                situation = Situation(event.situation or [], event.asset, event.params)
                usual = self._markers.outcome_scale(event.golem)
                feeling = feelings.of_outcome(event, usual, settings.advice.drawdown_limit)
                cause = causes.OUTCOME(
                    pnl_pct=event.pnl_pct, asset=event.asset, expected_pct=event.expected_pct
                )
                return feeling, cause, situation
            case events.Prediction():
                return *feelings.of_prediction(event), Situation([])
            case events.Failure():
                golem = self._roster.golems.get(event.golem)
                situation = Situation(event.situation or [], event.action)
                return *feelings.of_failure(event, golem.streak if golem else 0), situation
            case events.OwnEvent():
                try:
                    context = msgspec.convert(event.fields, _Context)
                except msgspec.ValidationError as error:
                    raise InvalidInput(explain(str(error))) from None
                situation = Situation(context.situation or [], context.object)
                return *feelings.of_custom(event, settings.rules), situation
            case _:
                assert_never(event)

    def _attempt(self, event: Attempt, context: EventContext, settings: Settings) -> Appraisal:
        name = event.golem
        feeling, cause, situation = self._feel_attempt(event, settings)
        golem = self._roster.get_or_create(name, context.at_ms)
        counted = None
        if type(event) is events.Failure and (call := _as_call(event)):
            _, counted = self._calls.count(call, None, context, settings.markers)
        pleasure = feeling.pad.pleasure if feeling.intensity else 0.0
        pnl_pct = event.pnl_pct if type(event) is events.Outcome else None
        usual = self._markers.outcome_scale(name)
        if pnl_pct is not None:
            signal = self._markers.signal(name, pnl_pct, settings.markers)
            golem.profit_pct += pnl_pct
        elif pleasure:
            signal = feeling.intensity if pleasure > 0 else -feeling.intensity
        else:
            return Appraisal(feeling, cause)
        estimate = self._markers.estimate(name, situation)
        before = self._markers.snapshots(name, situation.all_keys())
        learnt = ResultUndo(
            event_hash=id_hash(context.event_id),
            signal=signal,
            is_increment=False,
            feeling_sign=_sign(feeling),
            streak=golem.streak,
            markers=before,
            pnl_pct=pnl_pct,
            outcome_scale=usual,
            call=counted,
        )
        self._corrections.add(name, learnt, settings)
        self._markers.learn(name, situation, signal, context, settings.markers)
        if estimate.confidence:
            feeling = feelings.biased_by_memory(feeling, estimate.valence * estimate.confidence)
        result = records.ActionResult(
            streak=0,
            signal=clamp(signal),
            traits=situation.traits,
            pnl_pct=pnl_pct,
            source=event.source if type(event) is events.Prediction else None,
            memory_ids=tuple(event.memory_ids or ()) if type(event) is events.Outcome else (),
        )
        return self._counted(name, golem, feeling, cause, result, situation, context.event_id)

    def _interaction(
        self,
        event: events.Interaction,
        golem: GolemState,
        context: EventContext,
        settings: Settings,
    ) -> Appraisal:
        name = event.golem
        situation = Situation(event.traits or [], event.object)
        estimate = self._markers.estimate(name, situation)
        before = self._markers.snapshots(name, situation.all_keys())
        change = self._markers.interact(
            name, situation, event.action, event.effects or {}, context, settings.markers
        )
        feeling = feelings.of_interaction(change, estimate.valence * estimate.confidence)
        cause = causes.INTERACTION(action=event.action, object=event.object)
        counted = None
        if call := _as_call(event):
            _, counted = self._calls.count(call, None, context, settings.markers)
            # Unless it also did harm, which is felt as that.
            if not call.ok and change < 0 and feeling.emotion != "fear":
                failure = events.Failure(golem=name, action=event.object)
                feeling, cause = feelings.of_failure(failure, golem.streak)
        if not change:
            return Appraisal(feeling, cause)
        learnt = ResultUndo(
            event_hash=id_hash(context.event_id),
            signal=change,
            is_increment=True,
            feeling_sign=_sign(feeling),
            streak=golem.streak,
            markers=before,
            call=counted,
        )
        self._corrections.add(name, learnt, settings)
        result = records.ActionResult(streak=0, signal=clamp(change), traits=situation.traits)
        return self._counted(name, golem, feeling, cause, result, situation, context.event_id)

    def _counted(
        self,
        name: str,
        golem: GolemState,
        feeling: Feeling,
        cause: Reason,
        result: records.ActionResult,
        situation: Situation,
        event_id: str,
    ) -> Appraisal:
        """Count a result into the run of setbacks, and as evidence."""
        if feeling.intensity and feeling.pad.pleasure > 0:
            golem.streak = 0
        elif feeling.intensity:
            feeling = feelings.after_setbacks(feeling, golem.streak)
            golem.streak += 1
        result.streak = golem.streak
        noted = self._beliefs.add_result(name, situation, result.signal, event_id)
        return Appraisal(feeling, cause, result, noted=noted)


def _as_call(event: events.Failure | events.Interaction) -> events.Call | None:
    """The tool call that the event amounts to, if any."""
    if isinstance(event, events.Failure):
        error = event.reason and error_pattern(mask_error(event.reason))
        return events.Call(golem=event.golem, tool=event.action, ok=False, error=error)
    effects = event.effects or {}
    balance = effects.get("success", 0.0) - effects.get("failure", 0.0)
    return events.Call(golem=event.golem, tool=event.object, ok=balance > 0) if balance else None


def _sign(feeling: Feeling) -> int:
    if not feeling.intensity:
        return 0
    return 1 if feeling.pad.pleasure > 0 else -1


def _forget_old_reports(golem: GolemState) -> None:
    """The time of a letting go is kept against late positions, but not for every asset ever."""
    if len(golem.reported_ms) > 2 * limits.ASSETS_PER_GOLEM:
        reports = golem.reported_ms.items()
        golem.reported_ms = {asset: at_ms for asset, at_ms in reports if asset in golem.exposures}


def _vitals(event: events.Vitals, golem: GolemState, at_ms: int, settings: Settings) -> Appraisal:
    before = golem.vitals_state
    if before and at_ms < before.at_ms:
        return Appraisal(NO_FEELING, causes.LATE_VITALS())
    if golem.profit_pct > 0 and event.epistemic < _FITNESS_IN_PROFIT:
        event = replace(event, epistemic=_FITNESS_IN_PROFIT)
    age_ms = max(0, at_ms - golem.born_ms)
    vitals_state = golem.vitals_state = vitals.advance(
        before, event, at_ms, age_ms, settings.mortality
    )
    trend = event.epistemic - before.mean_fitness if before else 0.0
    has_changed = vitals_state.phase != (before.phase if before else "thriving")
    feeling, template = vitals.feel(event, vitals_state, trend)
    cause = template(
        funds=event.economic,
        fitness=event.epistemic,
        hazard=event.hazard or 0,
        vitality=vitals_state.vitality,
        phase=vitals_state.phase if has_changed else None,
    )
    covers_ms = at_ms - before.at_ms if before else 0
    detail = records.VitalityUpdated(
        vitals_state.vitality, vitals_state.phase, event.hazard or 0.0, covers_ms
    )
    if has_changed:
        # A change of phase pulls the mood as any event does. Other vitals count only for the
        # time that they cover, so that sending them more often changes nothing.
        return Appraisal(feeling, cause, detail)
    return Appraisal(feeling, cause, detail, weight=1.0)


def _vector_size(event: events.Remember, context: EventContext) -> int:
    return context.text_ref.vector_size if context.text_ref else len(event.vector or ())


def _spoke(event: events.Knowledge, context: EventContext) -> ShareUndo:
    source, traits = event.source or event.golem, sorted(set(event.situation or ()))
    wording = text_fingerprint(event.text) if event.text and not context.text_ref else None
    return ShareUndo(id_hash(context.event_id), context.at_ms, source, traits, wording)


def _knowledge(event: events.Knowledge, context: EventContext) -> Appraisal:
    """The cause names its situation and not its text, which can be erased."""
    text, traits = (event.text or "").strip(), event.situation or []
    valence = context.text_ref.valence if context.text_ref else valence_of_shared(text)
    shared = records.KnowledgeShared(event.to, event.valence, traits, text, event.source, valence)
    about = ", ".join(traits) or None
    if event.source:
        return Appraisal(NO_FEELING, causes.HEARD(source=event.source, traits=about), shared)
    return Appraisal(feelings.SHARING, causes.SHARED(traits=about), shared)


def _reflection(reply: str) -> Appraisal:
    """The reply is only parsed here. Mood checks it against the emotion that it speaks of."""
    from daimon.processors.appraisal.llm_reply import read_reply

    try:
        claim = read_reply(reply)
    except InvalidInput as error:
        return Appraisal(
            NO_FEELING,
            causes.UNREADABLE_REFLECTION(error=str(error)),
            records.EmotionClaimed(None, ""),
        )
    relevance = 0.8 if claim.value is None else claim.value
    feeling = Feeling(claim.emotion, claim.pad, claim.intensity, relevance, "")
    trigger = claim.trigger[:200]
    return Appraisal(
        NO_FEELING, causes.REFLECTION(trigger=trigger), records.EmotionClaimed(feeling, trigger)
    )


def _check_sibling(golem: str, other: str, field: str) -> None:
    if other == golem or clade_of(golem) is None or clade_of(other) != clade_of(golem):
        raise InvalidInput(f"`{field}`: {other!r} is not another golem in the clade of {golem!r}")
