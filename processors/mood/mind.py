"""Everything that mood keeps for one golem, and the row and cortical state that show it."""

from msgspec import Struct, field

from daimon.processors.mood.advice import effort
from daimon.processors.mood.advice.effort import Budget
from daimon.processors.mood.advice.holdings import Combined
from daimon.processors.mood.advice.reader import advice_of
from daimon.processors.mood.advice.risk import RiskState, validity_ms
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts import Symptoms
from daimon.processors.mood.life.story import Stretch
from daimon.schemas.emotions import Feeling, Phase
from daimon.schemas.log import Row, Status
from daimon.schemas.outputs import AssetAdvice, Cortical, Recent
from daimon.schemas.pad import NEUTRAL, Pad, clamp
from daimon.schemas.records import Appraised, Caught, Noted, PriceReading
from daimon.schemas.settings import Settings

_HELPLESS = "it feels helpless: try something small, recall siblings' successes, tell its owner"


class Mind(Struct, gc=False, array_like=True):
    affect: Affect
    risk: RiskState = field(default_factory=RiskState)
    budget: Budget = field(default_factory=Budget)
    symptoms: Symptoms = field(default_factory=Symptoms)
    #: The unfinished stretch of its life.
    stretch: Stretch = field(default_factory=Stretch)
    regime: str = "unknown"
    vitality: float = 1.0
    hazard: float = 0.0
    phase: Phase = "thriving"
    streak: int = 0
    typical_gap_ms: float = 0.0
    dead: bool = False
    bereaved_until_tick: int = 0
    wandered_ms: int = 0
    #: The latest emotion by the rules, and its time, until a model has had its say on it.
    by_rules: tuple[Feeling, int] | None = None
    noted: Noted | None = None
    last: Row | None = None

    @property
    def next_tick(self) -> int:
        return self.last.tick + 1 if self.last else 1

    def pass_time(self, at_ms: int, settings: Settings) -> None:
        elapsed_ms = at_ms - self.affect.at_ms
        if elapsed_ms > 0:
            usual_ms = self.typical_gap_ms
            # Quick to lengthen: a golem that acts in bursts is not stale between them.
            rate = 0.5 if elapsed_ms > usual_ms else 0.02
            self.typical_gap_ms += rate * (elapsed_ms - usual_ms) if usual_ms else elapsed_ms
            self.budget.spend(elapsed_ms, settings.advice)
            self.affect.relax(at_ms, settings.mood)
            if self.risk.alarms:
                self.risk.expire(at_ms)

    def mood(self, at_ms: int, settings: Settings) -> Pad:
        return self.affect.mood(at_ms, settings.mood, settings.contagion)

    def close_tick(
        self,
        name: str,
        item: Appraised | Caught,
        feeling: Feeling,
        before: Pad,
        holdings: Combined,
        settings: Settings,
    ) -> Row:
        """The row for `item`. `before` is the mood as it would have been without it."""
        affect = self.affect
        tick = self.next_tick
        mood = self.mood(item.at_ms, settings)
        shifted_from = affect.update_emotion(feeling, item.cause, settings.mood)
        if feeling.intensity:
            affect.note(Recent(tick, item.at_ms, feeling.emotion, feeling.intensity, item.cause))

        advice = settings.advice
        golem_scale, reasons = self.risk.golem_scale(self.phase, advice)
        reasons += holdings.reasons
        if self.symptoms.helpless:
            reasons.append(_HELPLESS)
        if affect.reason:
            reasons.append(affect.reason)
        danger = holdings.attention
        if self.risk.alarms:
            danger = max(danger, self.risk.alarm_attention())
        # Alertness leaves out prices, which are in `danger`, and what was caught,
        # which is in the mood's arousal.
        attention = clamp(max(danger, affect.alertness, 0.8 * mood.arousal), 0.0, 1.0)
        tier = 0 if self.dead else self.budget.choose(attention, self.phase, advice)
        if tier and holdings.needs_watching and attention == danger:
            reasons.append(f"{holdings.needs_watching} needs watching")
        status: Status = "warming" if tick < advice.warmup_ticks else "ok"
        bereaved = tick <= self.bereaved_until_tick

        asset = price = asset_scale = sender = None
        if isinstance(item, Appraised):
            trigger = item.trigger
            asset = item.asset
            price = item.detail.price if type(item.detail) is PriceReading else None
            if asset in self.risk.holdings:
                asset_scale = self.risk.asset_scale(asset)[0]
        else:
            trigger = "contagion"
            sender = item.sender
        felt = feeling.pad if feeling.intensity else NEUTRAL
        valid_until = holdings.valid_until or affect.at_ms + validity_ms(
            self.typical_gap_ms, advice
        )
        self.last = Row(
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
            regime=self.regime,
            phase=self.phase,
            risk_scale=golem_scale * holdings.scale,
            attention=attention,
            tier=tier,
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
            vitality=self.vitality,
            held_emotion=affect.emotion,
            held_intensity=affect.intensity,
            shifted_from=shifted_from,
            mood_trend=affect.report(mood, settings.mood),
            status="dead" if self.dead else status,
            temperature=effort.temperature(mood, affect.curiosity, self.streak, advice),
            probe_sensitivity=effort.probe_sensitivity(mood, advice),
            reasons=reasons,
            as_of=max(item.at_ms, affect.at_ms),
            valid_until=valid_until,
            sharing_threshold=effort.sharing_threshold(
                mood, self.vitality, self.hazard, bereaved=bereaved
            ),
            moved=mood.distance(before),
        )
        return self.last

    def cortical(self, settings: Settings) -> Cortical:
        assert self.last is not None
        advice = advice_of(self.last)
        _, general = self.risk.golem_scale(self.phase, settings.advice)
        assets = {}
        for asset, holding in self.risk.holdings.items():
            scale, reasons = self.risk.asset_scale(asset)
            assets[asset] = AssetAdvice(
                exposure=holding.exposure,
                risk_scale=self.last.golem_scale * scale,
                reasons=general + reasons,
                valid_until=holding.valid_until(settings.advice),
            )
        return Cortical(
            golem=advice.golem,
            tick=advice.tick,
            mood=advice.mood,
            mood_since=self.symptoms.label_tick,
            regime=self.regime,
            vitality=self.vitality,
            hazard=self.hazard,
            phase=self.phase,
            advice=advice,
            assets=assets,
            recent=list(self.affect.recent),
            beliefs=self.noted.beliefs if self.noted else [],
            notes=self.noted.text if self.noted else "",
            wants_reflection=settings.appraisal.mode == "llm"
            or (settings.appraisal.mode == "hybrid" and advice.tier > 0),
        )
