"""A golem's own events. One that is refused changes nothing: `_check` comes before any write."""

from typing import NamedTuple

import msgspec

from daimon.processors.appraisal import feelings, vitals
from daimon.processors.appraisal.beliefs import Beliefs
from daimon.processors.appraisal.markers import Markers, Situation
from daimon.processors.appraisal.markets import Markets
from daimon.processors.appraisal.roster import Golem, Roster
from daimon.schemas import events, records
from daimon.schemas.emotions import UNMOVED, Feeling, baseline
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import GolemEvent, clade_of
from daimon.schemas.pad import clamp
from daimon.schemas.parsing import explain
from daimon.schemas.records import Detail, Noted
from daimon.schemas.settings import Settings


class Verdict(NamedTuple):
    feeling: Feeling
    cause: str
    detail: Detail | None = None
    #: Set for a sample: its weight in the mood.
    weight: float | None = None
    noted: Noted | None = None


class _Context(msgspec.Struct):
    """The fields by which a user's own event leaves markers."""

    situation: events.Traits | None = None
    object: events.Name | None = None


def check_vector(golem: Golem | None, size: int) -> None:
    """`size` is 0 for a memory that leaves its vector to the model."""
    if golem and golem.vector_size not in (None, size):
        has = f"vectors of {golem.vector_size} dimensions" if golem.vector_size else "no vectors"
        raise InvalidInput(
            f"`vector` has {size} dimensions, but this golem's memories came with {has}; "
            "send the same, or `reembed` the golem to start afresh"
        )


class Judge:
    def __init__(
        self, roster: Roster, markets: Markets, markers: Markers, beliefs: Beliefs
    ) -> None:
        self._roster, self._markets = roster, markets
        self._markers, self._beliefs = markers, beliefs

    def judge(self, event: GolemEvent, event_id: str, at_ms: int, settings: Settings) -> Verdict:
        name = event.golem
        self._check(event, settings)
        tried = self._attempt(event, settings)
        golem = self._roster.meet(name, at_ms)
        if tried:
            return self._result(event, golem, *tried, (event_id, at_ms), settings)
        match event:
            case events.Position(asset=asset, exposure=exposure):
                if at_ms < golem.reported_ms.get(asset, at_ms):
                    return Verdict(UNMOVED, f"a position in {asset} came after a newer one")
                golem.reported_ms[asset] = at_ms
                self._roster.hold(name, asset, exposure)
                cause = f"holds {exposure:+g} of {asset}" if exposure else f"watches {asset}"
                return Verdict(
                    UNMOVED, cause, records.Held(asset, self._markets.latest(name, asset))
                )
            case events.Interaction():
                return self._interaction(event, golem, (event_id, at_ms), settings)
            case events.Vitals():
                return _vitals(event, golem, at_ms, settings)
            case events.Knowledge(text=text):
                cause = f"shared: {text[:200]}" if text else "shared knowledge"
                shared = records.Shared(event.to, event.valence, event.situation or [])
                return Verdict(feelings.SHARING, cause, shared)
            case events.Reflection(reply=reply):
                return _reflection(reply)
            case events.Decision(with_advice=advised, without_advice=unadvised):
                cause = f"chose {advised}; without advice, {unadvised}"
                return Verdict(UNMOVED, cause, records.Decided(advised != unadvised))
            case events.Born(personality=personality, parent=parent):
                if parent:
                    self._markers.inherit(parent, name, settings.markers)
                    if golem.vector_size is None:
                        golem.vector_size = self._roster.golems[parent].vector_size
                birth = records.Birth(baseline(personality) if personality else None, parent)
                return Verdict(feelings.BIRTH, f"born of {parent}" if parent else "born", birth)
            case events.Died(cause=given):
                self._roster.bury(name)
                self._markers.brand(name)
                cause = f"died: {given[:200]}" if given else "died"
                return Verdict(feelings.ACCEPTANCE, cause, records.Death((given or "")[:200]))
            case events.Remember():
                golem.vector_size = len(event.vector or ())
                # Not its text, which would stay in the log after the memory was forgotten.
                return Verdict(UNMOVED, "remembered something", records.Remembered(event))
            case events.DreamOutcome():
                return Verdict(*feelings.of_dream(event))
        raise AssertionError(f"no rule for {event.type}")

    def _check(self, event: GolemEvent, settings: Settings) -> None:
        self._roster.check(event.golem, event.asset if type(event) is events.Position else None)
        match event:
            case events.Born(parent=str(parent)):
                _check_sibling(event.golem, parent, "parent")
                if parent not in self._roster.golems:
                    raise InvalidInput(f"`parent`: no golem {parent!r} has ever had an event")
            case events.Knowledge(to=str(to)):
                _check_sibling(event.golem, to, "to")
            case events.Remember(vector=vector):
                check_vector(self._roster.golems.get(event.golem), len(vector or ()))
                if vector and not any(vector):
                    raise InvalidInput("`vector` is all zeros, so it points nowhere")
            case events.Interaction(effects=dict(effects)):
                for effect in sorted(effects.keys() - settings.markers.weights.keys()):
                    known = ", ".join(settings.markers.weights)
                    raise InvalidInput(
                        f"`effects`: {effect!r} is not in [markers.weights]: {known}"
                    )

    def _attempt(
        self, event: GolemEvent, settings: Settings
    ) -> tuple[Feeling, str, Situation] | None:
        """The feeling and situation of something that went well or badly. Changes nothing."""
        match event:
            case events.Outcome():
                situation = Situation(event.situation or [], event.asset, event.params)
                return *feelings.of_outcome(event), situation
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
                return *feelings.of_own(event, settings.rules), situation
        return None

    def _result(
        self,
        event: GolemEvent,
        golem: Golem,
        feeling: Feeling,
        cause: str,
        situation: Situation,
        episode: tuple[str, int],
        settings: Settings,
    ) -> Verdict:
        name, pleasure = event.golem, feeling.pad.pleasure if feeling.intensity else 0.0
        pnl_pct = event.pnl_pct if type(event) is events.Outcome else None
        if pnl_pct is not None:
            signal = self._markers.signal(name, pnl_pct, settings.markers)
        elif pleasure:
            signal = feeling.intensity if pleasure > 0 else -feeling.intensity
        else:
            return Verdict(feeling, cause)
        hunch = self._markers.hunch(name, situation)
        self._markers.learn(name, situation, signal, episode, settings.markers)
        if hunch.confidence:
            feeling = feelings.coloured(feeling, hunch.valence * hunch.confidence)
        source = event.source if type(event) is events.Prediction else None
        result = records.Result(0, clamp(signal), situation.traits, pnl_pct, source)
        return self._counted(name, golem, feeling, cause, result, episode[0])

    def _interaction(
        self, event: events.Interaction, golem: Golem, episode: tuple[str, int], settings: Settings
    ) -> Verdict:
        name, situation = event.golem, Situation(event.traits or [], event.object)
        hunch = self._markers.hunch(name, situation)
        change = self._markers.interact(
            name, situation, event.action, event.effects or {}, episode, settings.markers
        )
        feeling = feelings.of_interaction(change, hunch.valence * hunch.confidence)
        cause = f"{event.action} {event.object}"
        if not change:
            return Verdict(feeling, cause)
        result = records.Result(0, clamp(change), situation.traits)
        return self._counted(name, golem, feeling, cause, result, episode[0])

    def _counted(
        self,
        name: str,
        golem: Golem,
        feeling: Feeling,
        cause: str,
        result: records.Result,
        id_: str,
    ) -> Verdict:
        """Count a result into the run of setbacks, and as evidence."""
        if feeling.intensity and feeling.pad.pleasure > 0:
            golem.streak = 0
        elif feeling.intensity:
            feeling = feelings.worn_down(feeling, golem.streak)
            golem.streak += 1
        result.streak = golem.streak
        noted = self._beliefs.test(name, result.traits, result.signal, id_)
        return Verdict(feeling, cause, result, None, noted)


def _vitals(event: events.Vitals, golem: Golem, at_ms: int, settings: Settings) -> Verdict:
    before = golem.clocks
    if before and at_ms < before.at_ms:
        return Verdict(UNMOVED, "vitals came late and were not felt")
    age_ms = max(0, at_ms - golem.born_ms)
    clocks = golem.clocks = vitals.wind(before, event, at_ms, age_ms, settings.mortality)
    trend = event.epistemic - before.usual_fitness if before else 0.0
    feeling, cause = vitals.feel(event, clocks, trend)
    covers_ms = at_ms - before.at_ms if before else 0
    detail = records.Vitality(clocks.vitality, clocks.phase, event.hazard or 0.0, covers_ms)
    if clocks.phase != (before.phase if before else "thriving"):
        # Entering a phase is an event; being in one is a sample.
        return Verdict(feeling, f"{cause}; now {clocks.phase}", detail)
    return Verdict(feeling, cause, detail, 1.0)


def _reflection(reply: str) -> Verdict:
    """Only read here. Mood, which knows the emotion that it speaks of, grounds it."""
    from daimon.processors.replies import read_reply

    try:
        claim = read_reply(reply)
    except InvalidInput as error:
        return Verdict(UNMOVED, str(error), records.Claimed(None, ""))
    relevance = 0.8 if claim.value is None else claim.value
    feeling = Feeling(claim.emotion, claim.pad, claim.intensity, relevance, "")
    return Verdict(UNMOVED, claim.trigger[:200], records.Claimed(feeling, claim.trigger[:200]))


def _check_sibling(golem: str, other: str, field: str) -> None:
    if other == golem or clade_of(golem) is None or clade_of(other) != clade_of(golem):
        raise InvalidInput(f"`{field}`: {other!r} is not another golem in the clade of {golem!r}")
