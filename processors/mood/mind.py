"""Everything that mood keeps for one golem, and the row and cortical state that show it."""

from msgspec import Struct, field

from daimon.processors.mood import effort
from daimon.processors.mood.advice import advice_of
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts import Symptoms
from daimon.processors.mood.effort import Budget
from daimon.processors.mood.life import Stretch
from daimon.processors.mood.risk import Book, survey, validity_ms
from daimon.schemas.emotions import Feeling, Phase
from daimon.schemas.log import Row, Status
from daimon.schemas.outputs import AssetAdvice, Cortical, Recent
from daimon.schemas.pad import NEUTRAL, Pad, clamp
from daimon.schemas.records import Appraised, Caught, Noted, Reading
from daimon.schemas.settings import Settings

_HELPLESS = "it feels helpless: try something small, recall siblings' successes, tell its owner"


class Mind(Struct, gc=False, array_like=True):
    affect: Affect
    book: Book = field(default_factory=Book)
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
    ruled: tuple[Feeling, int] | None = None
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
            if self.book.alarms:
                self.book.expire(at_ms)

    def mood(self, at_ms: int, settings: Settings) -> Pad:
        return self.affect.mood(at_ms, settings.mood, settings.contagion)

    def log(
        self, name: str, item: Appraised | Caught, feeling: Feeling, before: Pad, settings: Settings
    ) -> Row:
        """Close a tick. `before` is the mood as it would have been without it."""
        affect, tick, mood = self.affect, self.next_tick, self.mood(item.at_ms, settings)
        shifted_from = affect.hold(feeling, item.cause, settings.mood)
        if feeling.intensity:
            affect.note(Recent(tick, item.at_ms, feeling.emotion, feeling.intensity, item.cause))

        advice = settings.advice
        golem_scale, reasons = self.book.golem_scale(self.phase, advice)
        holdings = survey(self.book, advice)
        reasons += holdings.reasons
        if self.symptoms.helpless:
            reasons.append(_HELPLESS)
        if affect.reason:
            reasons.append(affect.reason)
        # What was caught shows in the mood alone; a price is already in the holdings' danger.
        attention = clamp(max(holdings.attention, affect.alertness, 0.8 * mood.arousal), 0.0, 1.0)
        tier = 0 if self.dead else self.budget.choose(attention, self.phase, advice)
        if tier and holdings.restless and attention == holdings.attention:
            reasons.append(f"{holdings.restless} needs watching")
        status: Status = "warming" if tick < advice.warmup_ticks else "ok"
        bereaved = tick <= self.bereaved_until_tick

        asset = price = asset_scale = sender = None
        if isinstance(item, Appraised):
            trigger, asset = item.trigger, item.asset
            price = item.detail.price if type(item.detail) is Reading else None
            if asset in self.book.holdings:
                asset_scale = self.book.asset_scale(asset)[0]
        else:
            trigger, sender = "contagion", item.sender
        felt = feeling.pad if feeling.intensity else NEUTRAL
        # By position: forty keywords would cost as much as all the rest of this method.
        self.last = Row(
            name, item.clade, tick, item.at_ms, item.event_id, trigger,
            feeling.emotion, feeling.intensity,
            mood.pleasure, mood.arousal, mood.dominance,
            self.regime, self.phase,
            golem_scale * holdings.scale, attention, tier,
            item.cause, feeling.goal, feeling.relevance,
            felt.pleasure, felt.arousal, felt.dominance,
            sender, asset, price, asset_scale, golem_scale, self.vitality,
            affect.emotion, affect.intensity, shifted_from,
            affect.report(mood, settings.mood),
            "dead" if self.dead else status,
            effort.temperature(mood, affect.curiosity, self.streak, advice),
            effort.probe_sensitivity(mood, advice),
            reasons,
            max(item.at_ms, affect.at_ms),
            holdings.valid_until or affect.at_ms + validity_ms(self.typical_gap_ms, advice),
            effort.sharing_threshold(mood, self.vitality, self.hazard, bereaved=bereaved),
            mood.distance(before),
        )  # fmt: skip
        return self.last

    def cortical(self, settings: Settings) -> Cortical:
        assert self.last is not None
        advice = advice_of(self.last)
        _, general = self.book.golem_scale(self.phase, settings.advice)
        assets = {}
        for asset, holding in self.book.holdings.items():
            scale, reasons = self.book.asset_scale(asset)
            assets[asset] = AssetAdvice(
                holding.exposure,
                self.last.golem_scale * scale,
                general + reasons,
                holding.valid_until(settings.advice),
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
