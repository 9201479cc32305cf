"""The mood stage: appraisals and catches in, one row of the log for each out."""

from collections.abc import Container
from typing import Any

from msgspec import json
from msgspec.structs import replace

from daimon.processors.appraisal.feelings import of_gut
from daimon.processors.mood import v1, variants
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts import HELPLESSNESS, Alerts
from daimon.processors.mood.biographer import Biographer
from daimon.processors.mood.grounding import objection
from daimon.processors.mood.mind import Mind
from daimon.processors.stage import Stage
from daimon.processors.tables import Tables
from daimon.schemas import records, requests
from daimon.schemas.emotions import UNMOVED, Feeling, baseline, name_mood, nearest_emotion
from daimon.schemas.events import clade_of
from daimon.schemas.experience import Gut, Lessons
from daimon.schemas.log import Grounding, Row
from daimon.schemas.outputs import Cortical
from daimon.schemas.pad import Pad, clamp, kept
from daimon.schemas.records import AffectItem, Appraised, Asked, Caught, Reaction, Reading
from daimon.schemas.times import HOUR_MS, MINUTE_MS

#: How much dominance a clear outlook lends to, or takes from, a fully invested golem.
_CONTROL = 0.15
_BEREAVED_TICKS = 100
#: What a helpless golem adds to any success, so that small wins can lead it out.
_ENCOURAGEMENT = Pad(0.0, 0.2, 0.4)
_VARIANTS_BY_RULES_VERSION = {1: v1.VARIANTS, 2: variants.CURRENT}


class Mood(Stage):
    name = "mood"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self.minds = tables.open("minds", Mind)
        #: What was proposed for a golem before its first event.
        self._early = tables.open("noted_early", records.Noted)
        self._alerts = Alerts(tables)
        self._biographer = Biographer(tables)
        self.configured()

    def configured(self) -> None:
        self._variants = _VARIANTS_BY_RULES_VERSION[self.settings.rules_version]

    def apply(self, item: AffectItem, out: list[Any]) -> None:
        match item:
            case Appraised():
                for reaction in item.reactions:
                    self._feel(item, reaction, out)
            case Caught():
                self._catch(item, out)
            case Asked():
                self._answer(item, out)
                out.append(item)
            case records.Noted(golem=name):
                if name in self.minds:
                    self.minds.edit(name).noted = item
                else:
                    self._early.put(name, item)
            case records.Heartbeat(wall_ms=wall_ms):
                stale = [
                    name
                    for name, mind in self.minds.items()
                    if mind.last and not mind.dead and mind.last.valid_until < wall_ms
                ]
                self._alerts.check_feeds(stale, wall_ms, out)
            case _:
                out.append(item)

    def cortical(self, golem: str) -> Cortical:
        return self.minds[golem].cortical(self.settings)

    def _feel(self, item: Appraised, reaction: Reaction, out: list[Any]) -> None:
        name, settings, detail = reaction.golem, self.settings, item.detail
        if name in self.minds:
            mind = self.minds.edit(name)
        else:
            rest = baseline(settings.mood.personality)
            mind = self.minds.put(name, Mind(Affect(rest, rest, item.at_ms, rest, item.at_ms)))
            mind.noted = self._early.get(name)
            self._early.drop(name)
        mind.pass_time(item.at_ms, settings)
        mind.regime = reaction.regime
        wandered_to = self._biographer.wander(name, mind, mind.next_tick, settings)
        before, feeling, grounding = mind.mood(item.at_ms, settings), reaction.feeling, None
        if type(detail) is Reading:
            self._sample_price(mind, detail, reaction)
        elif type(detail) is records.Claimed:
            grounding, feeling, cause = self._reflect(mind, detail, item.cause)
            item = replace(item, cause=cause)
        else:
            self._take_in(mind, item, reaction)
            if mind.symptoms.helpless and type(detail) is records.Result and not detail.streak:
                pad, intensity = feeling.pad.plus(_ENCOURAGEMENT), feeling.intensity**0.5
                feeling = replace(feeling, pad=pad, intensity=intensity)
            if reaction.weight is None and feeling.intensity:
                mind.affect.pull(feeling, settings.mood)
        if feeling.intensity and not grounding:
            mind.ruled = (feeling, item.at_ms)
        row = self._log(name, mind, item, feeling, before, out)
        row.grounding, row.wandered_to = grounding, wandered_to
        if type(detail) is records.Decided:
            row.reversed = detail.reversed

    def _sample_price(self, mind: Mind, reading: Reading, reaction: Reaction) -> None:
        affect, settings = mind.affect, self.settings
        holding = mind.book.holding(reading.asset, reaction.exposure, settings.advice)
        revised = holding.read(reading, settings.advice)
        if reaction.weight is None:
            return
        half_life_ms = settings.mood.half_life_hours * HOUR_MS
        left = kept(affect.at_ms - reading.at_ms, half_life_ms)
        if revised and holding.push:
            affect.own = affect.own.plus(holding.push, -left)
            # If the emotion held is that of the candle's last version, it goes too.
            last, stirred = mind.last, (reading.asset, reading.at_ms, affect.intensity)
            if last and (last.asset, last.ts, last.intensity) == stirred:
                affect.intensity = 0.0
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
            case records.Result(streak=streak, pnl_pct=pnl_pct):
                if pnl_pct:
                    self._variants.count_profit(book, pnl_pct, settings.advice)
                if reaction.feeling.intensity:
                    mind.streak = streak
                    book.score(reaction.feeling, settings.advice)
            case records.Held(asset=asset, reading=reading):
                holding = book.holding(asset, reaction.exposure, settings.advice)
                holding.hold(reaction.exposure, reading, settings.advice)
            case records.Threat() as threat:
                if threat.asset:
                    book.holding(threat.asset, reaction.exposure, settings.advice)
                book.sound(threat, item.at_ms, item.cause)
                book.expire(affect.at_ms)
            case records.Vitality() as vitality:
                mind.vitality, mind.phase = vitality.value, vitality.phase
                mind.hazard = vitality.hazard
                covered = 1 - kept(vitality.covers_ms, settings.mood.half_life_hours * HOUR_MS)
                affect.own = affect.own.plus(reaction.feeling.pad, covered * (reaction.weight or 0))
            case records.Birth(baseline=rest, parent=parent):
                if rest is None and parent and parent in self.minds:
                    rest = self.minds[parent].affect.own.scaled(0.5)
                if rest is not None:
                    affect.own = affect.own.plus(affect.baseline, -1).plus(rest)
                    affect.baseline = rest
                    affect.reported = affect.reported if mind.last else rest
            case records.Death():
                mind.dead, mind.vitality, mind.phase = True, 0.0, "terminal"

    def _reflect(
        self, mind: Mind, claimed: records.Claimed, cause: str
    ) -> tuple[Grounding, Feeling, str]:
        """The rules have been felt already, so to fall back on them is to do nothing."""
        settings, affect, claim = self.settings, mind.affect, claimed.feeling
        if settings.appraisal.mode == "rule_based":
            return "ignored", UNMOVED, "appraisal is by rules alone"
        if claim is None:
            return "unreadable", UNMOVED, cause
        recent_ms = 2 * settings.mood.emotion_half_life_minutes * MINUTE_MS
        ruled = mind.ruled[0] if mind.ruled and affect.at_ms - mind.ruled[1] <= recent_ms else None
        if reason := objection(claim, claimed.trigger, ruled, settings.appraisal):
            return "overridden", UNMOVED, f"the model's {claim.emotion} was overridden: {reason}"
        if ruled:  # The claim takes the place of the rules' emotion, and does not add to it.
            affect.own = affect.own.plus(ruled.pad, -settings.mood.pull * ruled.salience)
            affect.intensity, mind.ruled = 0.0, None
        feeling = UNMOVED if claim.emotion == "neutral" or not claim.intensity else claim
        feeling = replace(feeling, goal=ruled.goal if ruled else "task")
        affect.pull(feeling, settings.mood)
        return "accepted", feeling, cause

    def _answer(self, asked: Asked, out: list[Any]) -> None:
        name, settings, mind = asked.golem, self.settings, self.minds.get(asked.golem)
        if asked.repeat or asked.error:
            return
        if mind is None:
            if type(asked.ask) is requests.AskTestament:
                asked.error = f"no golem {name!r} has ever had an event"
            return
        asked.clock_ms = mind.affect.at_ms
        asked.mood = mind.mood(asked.clock_ms, settings)
        match asked.ask:
            case requests.AskGut(peek=False) if not mind.dead:
                self._heed(asked, json.decode(asked.answer, type=Gut), out)
            case requests.Forget(memory=memory_id):
                self._biographer.forget(name, memory_id)
            case requests.Dream(ids=ids):
                self._biographer.calm(name, ids, settings.memory.depotentiation)
                affect = self.minds.edit(name).affect
                excess = max(0.0, affect.own.arousal - affect.baseline.arousal)
                affect.own = affect.own.plus(
                    Pad(arousal=excess), settings.memory.depotentiation - 1
                )
                self._log_request(asked, "dream", "dreamt", UNMOVED, out)
            case requests.AskTestament() if settings.mortality.death_review:
                lessons = json.decode(asked.answer, type=Lessons)
                asked.answer = json.encode(self._biographer.testament(name, mind, lessons))
            case requests.AskTestament():
                asked.error = "`mortality.death_review` is off, so no life is recorded"

    def _heed(self, asked: Asked, gut: Gut, out: list[Any]) -> None:
        """A warning tightens advice until the next gut feeling or result."""
        fired = gut.verdict in ("warning", "confident")
        if not fired and self.minds[asked.golem].book.gut_scale == 1:
            return
        mind, strength = self.minds.edit(asked.golem), gut.valence * gut.confidence
        about = gut.markers[0].partition(":")[2][:200] if gut.markers else "something new"
        cause = f"{'a bad' if gut.verdict == 'warning' else 'no bad'} gut feeling about {about}"
        tightened = max(self.settings.advice.min_scale, 1 + strength)
        mind.book.gut_scale = tightened if gut.verdict == "warning" else 1.0
        mind.book.gut_reason = cause
        # Held as an emotion but not pulled into the mood: asking twice must not frighten twice.
        row = self._log_request(asked, "gut", cause, of_gut(strength) if fired else UNMOVED, out)
        if fired:
            row.marker, row.marker_valence = about, gut.valence

    def _log_request(
        self, asked: Asked, trigger: str, cause: str, feeling: Feeling, out: list[Any]
    ) -> Row:
        """At the golem's own time, so that asking during a backtest does not end it."""
        name, at_ms = asked.golem, asked.clock_ms
        event_id = f"{trigger}@{at_ms}"
        item = Appraised(asked.origin, event_id, trigger, at_ms, clade_of(name), cause, None, [])
        return self._log(name, self.minds[name], item, feeling, asked.mood, out)

    def _catch(self, item: Caught, out: list[Any]) -> None:
        contagion = self.settings.contagion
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
            now = mind.mood(at_ms, self.settings)
            affect.cool(at_ms, self.settings.mood)
            capped = affect.catch(now, target, weight, at_ms, contagion)
            intensity = min(1.0, weight * contagion.pleasure * source.intensity)
            felt = intensity > 0 and source.emotion != "neutral"
            feeling = Feeling(
                source.emotion if felt else "neutral", pad, intensity * felt, 0.5, "clade"
            )
            if item.bereaved:
                mind.bereaved_until_tick = mind.next_tick + _BEREAVED_TICKS
            self._log(name, mind, item, feeling, now, out)
            if capped and mind.symptoms.hit_cap(at_ms):
                self._alerts.see("contagion_cap", name, at_ms, "caught arousal is at its cap", out)

    def _log(
        self,
        name: str,
        mind: Mind,
        item: Appraised | Caught,
        feeling: Feeling,
        before: Pad,
        out: list[Any],
    ) -> Row:
        regime_before = mind.last.regime if mind.last else "unknown"
        row = mind.log(name, item, feeling, before, self.settings)
        out.append(row)
        mood = Pad(row.pleasure, row.arousal, row.dominance)
        self._watch(mind, row, name_mood(mood).mood, out)
        shifted = row.trigger.startswith("market.") and self._variants.is_regime_shift(
            row, regime_before
        )
        self._biographer.record(mind, row, mood, item, feeling, shifted, self.settings, out)
        return row

    def _watch(self, mind: Mind, row: Row, label: str, out: list[Any]) -> None:
        name, symptoms, was_helpless = row.golem, mind.symptoms, mind.symptoms.helpless
        symptoms.observe(row.tick, row.as_of, row.dominance, label)
        if symptoms.helpless:
            self._alerts.see("helplessness", name, row.as_of, "it has lost control", out)
            if not was_helpless:
                row.marker, row.marker_valence = HELPLESSNESS, -0.8
        if symptoms.is_stuck(row.tick, row.as_of):
            resting = ("neutral", name_mood(mind.affect.baseline).mood)
            if label not in resting:
                self._alerts.see("stuck_mood", name, row.as_of, f"it has long been {label}", out)
