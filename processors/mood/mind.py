"""Everything that mood keeps for one golem, and the cortical state that shows it."""

from msgspec import Struct, field

from daimon.processors.mood.advice.budget import TierBudget
from daimon.processors.mood.advice.reader import advice_of, sizing_settings
from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts.symptoms import Symptoms
from daimon.processors.mood.life.story import Stretch
from daimon.schemas.emotions import Feeling, Phase
from daimon.schemas.log import Row
from daimon.schemas.outputs import AssetAdvice, Cortical, Effort, Sizing
from daimon.schemas.pad import Pad
from daimon.schemas.records import Noted
from daimon.schemas.settings import AdviceSettings, Settings


class LatestRun(Struct, frozen=True, gc=False, array_like=True):
    name: str
    attention: float
    streak: int
    stuck: str | None
    expires_ms: int


class Mind(Struct, gc=False, array_like=True):
    affect: Affect
    risk: RiskState = field(default_factory=RiskState)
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
    budget: TierBudget | None = None
    #: The run of its latest call, while that is open.
    run: LatestRun | None = None
    fresh_run: Effort | None = None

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
            self.affect.relax(at_ms, settings.mood)
            if self.risk.alarms:
                self.risk.expire(at_ms)
            if self.run and self.run.expires_ms <= at_ms:
                self.run = None

    def tier_budget(self, at_ms: int, settings: AdviceSettings) -> TierBudget:
        self.budget = self.budget or TierBudget.new(at_ms, settings)
        return self.budget

    def mood(self, at_ms: int, settings: Settings) -> Pad:
        return self.affect.mood(at_ms, settings.mood, settings.contagion)

    def cortical(self, settings: Settings) -> Cortical:
        assert self.last is not None
        advice = advice_of(self.last)
        _, general = self.risk.golem_scale(self.phase, settings.advice)
        assets = {}
        for asset, holding in self.risk.holdings.items():
            scale, reasons = self.risk.asset_scale(asset, self.affect.at_ms, settings.advice)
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
            sizing=Sizing(self.last.golem_scale, general, sizing_settings(settings.advice)),
            fresh_run=self.fresh_run,
        )
