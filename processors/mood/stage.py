"""The mood stage: appraisals and catches in, one row of the log for each out."""

from collections.abc import Container
from typing import Any

from msgspec import Struct, field

from daimon.processors.mood import effort
from daimon.processors.mood.advice import advice_of
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts import Alerts, Symptoms
from daimon.processors.mood.effort import Budget
from daimon.processors.mood.risk import Book, survey, validity_ms
from daimon.processors.stage import Stage
from daimon.processors.tables import Tables
from daimon.schemas.emotions import Feeling, Phase, baseline, name_mood, nearest_emotion
from daimon.schemas.log import Row, Status
from daimon.schemas.outputs import AssetAdvice, Cortical, Recent
from daimon.schemas.pad import NEUTRAL, Pad, clamp, kept
from daimon.schemas.records import (
    AffectItem,
    Appraised,
    Birth,
    Caught,
    Death,
    Heartbeat,
    Held,
    Reaction,
    Reading,
    Result,
    Threat,
    Vitality,
)
from daimon.schemas.times import HOUR_MS

#: How much dominance a clear outlook lends to, or takes from, a fully invested golem.
_CONTROL = 0.15


class Mind(Struct, gc=False, array_like=True):
    affect: Affect
    book: Book = field(default_factory=Book)
    budget: Budget = field(default_factory=Budget)
    symptoms: Symptoms = field(default_factory=Symptoms)
    regime: str = "unknown"
    vitality: float = 1.0
    hazard: float = 0.0
    phase: Phase = "thriving"
    streak: int = 0
    typical_gap_ms: float = 0.0
    dead: bool = False
    last: Row | None = None


class Mood(Stage):
    name = "mood"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self.minds = tables.open("minds", Mind)
        self._alerts = Alerts(tables)

    def apply(self, item: AffectItem, out: list[Any]) -> None:
        if type(item) is Appraised:
            for reaction in item.reactions:
                self._feel(item, reaction, out)
        elif type(item) is Caught:
            self._catch(item, out)
        elif type(item) is Heartbeat:
            stale = [
                name
                for name, mind in self.minds.items()
                if mind.last and not mind.dead and mind.last.valid_until < item.wall_ms
            ]
            self._alerts.check_feeds(stale, item.wall_ms, out)
        else:
            out.append(item)

    def cortical(self, golem: str) -> Cortical:
        mind, settings = self.minds[golem], self.settings.advice
        assert mind.last is not None
        advice = advice_of(mind.last)
        _, general = mind.book.golem_scale(mind.phase)
        assets = {}
        for asset, holding in mind.book.holdings.items():
            scale, reasons = mind.book.asset_scale(asset)
            assets[asset] = AssetAdvice(
                holding.exposure,
                mind.last.golem_scale * scale,
                general + reasons,
                holding.valid_until(settings),
            )
        return Cortical(
            golem=golem,
            tick=advice.tick,
            mood=advice.mood,
            mood_since=mind.symptoms.label_tick,
            regime=mind.regime,
            vitality=mind.vitality,
            hazard=mind.hazard,
            phase=mind.phase,
            advice=advice,
            assets=assets,
            recent=list(mind.affect.recent),
        )

    def _feel(self, item: Appraised, reaction: Reaction, out: list[Any]) -> None:
        if reaction.golem in self.minds:
            mind = self.minds.edit(reaction.golem)
        else:
            rest = baseline(self.settings.mood.personality)
            mind = self.minds.put(reaction.golem, Mind(Affect(rest, rest, item.at_ms, rest)))
        self._pass_time(mind, item.at_ms)
        mind.regime = reaction.regime
        if type(item.detail) is Reading:
            self._sample_price(mind, item.detail, reaction)
        else:
            self._take_in(mind, item, reaction)
            if reaction.weight is None and reaction.feeling.intensity:
                mind.affect.pull(reaction.feeling, self.settings.mood)
        self._log(reaction.golem, mind, item, reaction.feeling, out)

    def _pass_time(self, mind: Mind, at_ms: int) -> None:
        elapsed_ms = at_ms - mind.affect.at_ms
        if elapsed_ms > 0:
            usual_ms = mind.typical_gap_ms
            # Quick to lengthen: a golem that acts in bursts is not stale between them.
            rate = 0.5 if elapsed_ms > usual_ms else 0.02
            mind.typical_gap_ms += rate * (elapsed_ms - usual_ms) if usual_ms else elapsed_ms
            mind.budget.spend(elapsed_ms, self.settings.advice)
            mind.affect.relax(at_ms, self.settings.mood)
            if mind.book.alarms:
                mind.book.expire(at_ms)

    def _sample_price(self, mind: Mind, reading: Reading, reaction: Reaction) -> None:
        affect, settings = mind.affect, self.settings
        holding = mind.book.holding(reading.asset, reaction.exposure, settings.advice)
        revised = holding.reading is not None and holding.reading.at_ms == reading.at_ms
        holding.read(reading, settings.advice)
        if reaction.weight is None:
            return
        half_life_ms = settings.mood.half_life_hours * HOUR_MS
        left = kept(affect.at_ms - reading.at_ms, half_life_ms)
        if revised and holding.push:
            affect.own = affect.own.plus(holding.push, -left)
        covered = 1 - kept(reading.covers_ms, half_life_ms)
        control = _CONTROL * clamp(holding.outlook()) * min(1.0, abs(reaction.exposure))
        pad, weight = reaction.feeling.pad, reaction.weight
        holding.push = Pad(
            covered * weight * pad.pleasure,
            covered * weight * pad.arousal,
            covered * (weight * pad.dominance + control),
        )
        affect.own = affect.own.plus(holding.push, left)

    def _take_in(self, mind: Mind, item: Appraised, reaction: Reaction) -> None:
        affect, book, settings = mind.affect, mind.book, self.settings
        match item.detail:
            case Result(streak=streak):
                mind.streak = streak
                book.score(reaction.feeling, settings.advice)
            case Held(asset=asset, reading=reading):
                holding = book.holding(asset, reaction.exposure, settings.advice)
                holding.hold(reaction.exposure, reading, settings.advice)
            case Threat() as threat:
                if threat.asset:
                    book.holding(threat.asset, reaction.exposure, settings.advice)
                book.sound(threat, item.at_ms, item.cause)
                book.expire(affect.at_ms)
            case Vitality() as vitality:
                mind.vitality, mind.phase = vitality.value, vitality.phase
                mind.hazard = vitality.hazard
                covered = 1 - kept(vitality.covers_ms, settings.mood.half_life_hours * HOUR_MS)
                affect.own = affect.own.plus(reaction.feeling.pad, covered * (reaction.weight or 0))
            case Birth(baseline=Pad() as rest):
                affect.own = affect.own.plus(affect.baseline, -1).plus(rest)
                affect.baseline = rest
                if mind.last is None:
                    affect.reported = rest
            case Death():
                mind.dead, mind.vitality, mind.phase = True, 0.0, "terminal"
                book.holdings.clear()

    def _catch(self, item: Caught, out: list[Any]) -> None:
        mood, contagion = self.settings.mood, self.settings.contagion
        if item.sender not in self.minds:
            return
        if source := item.feeling:
            target = source.pad.scaled(source.intensity)
        else:
            target = self.minds[item.sender].affect.own
            source = Feeling(nearest_emotion(target), target, min(1.0, target.magnitude()), 0.5, "")
        pad = Pad(source.pad.pleasure, source.pad.arousal)
        for name, weight in item.receivers:
            mind = self.minds.get(name)
            if mind is None or mind.affect.at_ms - item.at_ms > contagion.half_life_hours * HOUR_MS:
                continue  # Old news to this one.
            affect = self.minds.edit(name).affect
            at_ms = max(item.at_ms, affect.at_ms)
            now = affect.mood(at_ms, mood, contagion)
            capped = affect.catch(now, target, weight, at_ms, contagion)
            intensity = min(1.0, weight * contagion.pleasure * source.intensity)
            felt = intensity > 0 and source.emotion != "neutral"
            feeling = Feeling(
                source.emotion if felt else "neutral", pad, intensity * felt, 0.5, "clade"
            )
            self._log(name, mind, item, feeling, out)
            if capped and mind.symptoms.hit_cap(at_ms):
                self._alerts.see("contagion_cap", name, at_ms, "caught arousal is at its cap", out)

    def _log(
        self, name: str, mind: Mind, item: Appraised | Caught, feeling: Feeling, out: list[Any]
    ) -> None:
        affect, settings = mind.affect, self.settings
        tick = mind.last.tick + 1 if mind.last else 1
        at_ms = max(item.at_ms, affect.at_ms)
        mood = affect.mood(at_ms, settings.mood, settings.contagion)
        shifted_from = affect.hold(feeling, item.cause, settings.mood)
        if feeling.intensity:
            affect.note(Recent(tick, item.at_ms, feeling.emotion, feeling.intensity, item.cause))

        golem_scale, reasons = mind.book.golem_scale(mind.phase)
        holdings = survey(mind.book, settings.advice)
        reasons += holdings.reasons
        if affect.reason:
            reasons.append(affect.reason)
        # What was caught shows in the mood alone; a price is already in the holdings' danger.
        attention = clamp(max(holdings.attention, affect.alertness, 0.8 * mood.arousal), 0.0, 1.0)
        valid_until = affect.at_ms + validity_ms(mind.typical_gap_ms, settings.advice)
        status: Status = (
            "dead" if mind.dead else "warming" if tick < settings.advice.warmup_ticks else "ok"
        )

        asset = price = asset_scale = sender = None
        if type(item) is Appraised:
            trigger, asset = item.trigger, item.asset
            price = item.detail.price if type(item.detail) is Reading else None
            if asset in mind.book.holdings:
                asset_scale = mind.book.asset_scale(asset)[0]
        elif type(item) is Caught:
            trigger, sender = "contagion", item.sender
        felt = feeling.pad if feeling.intensity else NEUTRAL
        mind.last = Row(
            golem=name,
            clade=item.clade,
            tick=tick,
            ts=item.at_ms,
            event_id=item.event_id,
            trigger=trigger,
            primary_emotion=feeling.emotion,
            intensity=feeling.intensity,
            pleasure=mood.pleasure,
            arousal=mood.arousal,
            dominance=mood.dominance,
            regime=mind.regime,
            phase=mind.phase,
            risk_scale=golem_scale * holdings.scale,
            attention=attention,
            tier=0 if mind.dead else mind.budget.choose(attention, mind.phase, settings.advice),
            cause=item.cause,
            goal=feeling.goal,
            relevance=feeling.relevance,
            felt_pleasure=felt.pleasure,
            felt_arousal=felt.arousal,
            felt_dominance=felt.dominance,
            caught_from=sender,
            asset=asset,
            price=price,
            asset_scale=asset_scale,
            golem_scale=golem_scale,
            vitality=mind.vitality,
            held_emotion=affect.emotion,
            held_intensity=affect.intensity,
            shifted_from=shifted_from,
            mood_trend=affect.report(mood, settings.mood),
            status=status,
            temperature=effort.temperature(mood, affect.curiosity, mind.streak, settings.advice),
            probe_sensitivity=effort.probe_sensitivity(mood, settings.advice),
            reasons=reasons,
            as_of=at_ms,
            valid_until=holdings.valid_until or valid_until,
        )
        out.append(mind.last)
        self._watch(name, mind, mood, tick, at_ms, out)

    def _watch(
        self, name: str, mind: Mind, mood: Pad, tick: int, at_ms: int, out: list[Any]
    ) -> None:
        symptoms = mind.symptoms
        symptoms.observe(tick, at_ms, mood.dominance, name_mood(mood).mood)
        if symptoms.helpless:
            self._alerts.see("helplessness", name, at_ms, "it has lost its sense of control", out)
        resting = ("neutral", name_mood(mind.affect.baseline).mood)
        if symptoms.is_stuck(tick, at_ms) and symptoms.label not in resting:
            self._alerts.see("stuck_mood", name, at_ms, f"it is stuck in {symptoms.label}", out)
