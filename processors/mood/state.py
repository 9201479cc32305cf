"""Everything that mood keeps for one golem, and the cortical state that shows it."""

from msgspec import Struct, field

from daimon.processors.mood.advice.budget import TierBudget
from daimon.processors.mood.advice.holding import ScaleFactor, validity_ms
from daimon.processors.mood.advice.reader import advice_of, sizing_settings
from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.affect import Affect
from daimon.processors.mood.alerts.statistics import AlertStatistics
from daimon.processors.mood.clock import Clock
from daimon.processors.mood.life.history import Segment
from daimon.schemas.emotions import Feeling, Phase
from daimon.schemas.log import Row
from daimon.schemas.outputs import AssetAdvice, Cortical, Effort, Sizing
from daimon.schemas.pad import Pad
from daimon.schemas.reasons import LATE_EVENTS
from daimon.schemas.records import AppraisedEvent, BeliefsUpdated, CaughtEmotion, NewMemory
from daimon.schemas.settings import AdviceSettings, Settings
from daimon.schemas.times import ERA_MS
from daimon.schemas.wording import codes_of, texts_of


class Ceiling(Struct, gc=False, array_like=True):
    """A golem's scales from before the late events that it has had since its last timely one."""

    golem_scale: float
    risk_scale: float
    #: Of the assets that those events were about.
    assets: dict[str, float] = {}


class LatestRun(Struct, frozen=True, gc=False, array_like=True):
    name: str
    attention: float
    streak: int
    stuck: str | None
    expires_ms: int


class MoodState(Struct, gc=False, array_like=True):
    affect: Affect
    risk: RiskState = field(default_factory=RiskState)
    alert_stats: AlertStatistics = field(default_factory=AlertStatistics)
    #: The unfinished stretch of its life.
    segment: Segment = field(default_factory=Segment)
    regime: str = "unknown"
    vitality: float = 1.0
    hazard: float = 0.0
    phase: Phase = "thriving"
    streak: int = 0
    clock: Clock = field(default_factory=Clock)
    ceiling: Ceiling | None = None
    dead: bool = False
    #: A move is still bringing it, so it has no cortical state yet.
    is_arriving: bool = False
    bereaved_until_tick: int = 0
    wandered_ms: int = 0
    #: The latest emotion by the rules, and its time, until a model has had its say on it.
    rule_feeling: tuple[Feeling, int] | None = None
    beliefs_update: BeliefsUpdated | None = None
    last_row: Row | None = None
    budget: TierBudget | None = None
    #: The run of its latest call, while that is open.
    run: LatestRun | None = None
    fresh_run: Effort | None = None

    @property
    def next_tick(self) -> int:
        return self.last_row.tick + 1 if self.last_row else 1

    def advance_time(self, item: AppraisedEvent, settings: Settings) -> None:
        """Move the golem's present to the event's time, if an event of that kind moves it."""
        at_ms = item.at_ms
        affect = self.affect
        has_started = self.clock.active_ms is not None
        if item.is_activity:
            if not has_started and at_ms < affect.at_ms:
                # Its present has come from memories alone, such as those that seed a backtest.
                affect.at_ms = affect.emotion_ms = at_ms
                self.budget = self.alert_stats.usual = None
            self.clock.note_activity(at_ms)
        elif type(item.detail) is NewMemory:
            self.clock.note_memory(at_ms)
            if has_started:
                return
        elif (has_started and at_ms - affect.at_ms > ERA_MS) or (
            has_started and item.is_external and at_ms > self.valid_until(settings.advice)
        ):
            return
        if at_ms > affect.at_ms:
            affect.relax(at_ms, settings.mood)
            if self.risk.alarms:
                self.risk.expire(at_ms)
            if self.run and self.run.expires_ms <= at_ms:
                self.run = None

    def time_of(self, item: AppraisedEvent | CaughtEmotion) -> int:
        """When the item is felt. What others send within its era is felt at the sender's time."""
        present_ms = self.affect.at_ms
        if 0 < item.at_ms - present_ms <= ERA_MS and (
            isinstance(item, CaughtEmotion) or item.is_external
        ):
            return item.at_ms
        return present_ms

    def note_lateness(self, is_late: bool, asset: str | None, settings: AdviceSettings) -> None:
        """Late events cannot raise the scale. They count in full from the next timely event."""
        if not (is_late and self.last_row):
            self.ceiling = None
            return
        self.ceiling = self.ceiling or Ceiling(self.last_row.golem_scale, self.last_row.risk_scale)
        if asset in self.risk.holdings:
            for leg in self.risk.legs_of(asset):
                self.ceiling.assets.setdefault(leg, self.asset_scale(leg, settings)[0])

    def asset_scale(self, asset: str, settings: AdviceSettings) -> ScaleFactor:
        scale, reasons = self.risk.asset_scale(asset, self.affect.at_ms, settings)
        if self.ceiling and scale > self.ceiling.assets.get(asset, scale):
            return self.ceiling.assets[asset], [*reasons, LATE_EVENTS()]
        return scale, reasons

    def valid_until(self, settings: AdviceSettings) -> int:
        """By the golem's own pace, for advice that rests on no price."""
        since_ms = self.affect.at_ms if self.clock.active_ms is None else self.clock.active_ms
        return since_ms + validity_ms(self.clock.typical_gap_ms, settings)

    def tier_budget(self, at_ms: int, settings: AdviceSettings) -> TierBudget:
        self.budget = self.budget or TierBudget.new(at_ms, settings)
        return self.budget

    def mood(self, at_ms: int, settings: Settings) -> Pad:
        return self.affect.mood(at_ms, settings.mood, settings.contagion)

    def cortical(self, settings: Settings) -> Cortical:
        assert self.last_row is not None
        advice = advice_of(self.last_row)
        _, general = self.risk.golem_scale(self.phase, settings.advice)
        assets = {}
        for asset, holding in self.risk.holdings.items():
            scale, reasons = self.asset_scale(asset, settings.advice)
            assets[asset] = AssetAdvice(
                exposure=holding.exposure,
                risk_scale=self.last_row.golem_scale * scale,
                reasons=texts_of(general + reasons),
                reason_codes=codes_of(general + reasons),
                valid_until=holding.valid_until(settings.advice),
            )
        return Cortical(
            golem=advice.golem,
            tick=advice.tick,
            mood=advice.mood,
            mood_since=self.alert_stats.label_tick,
            regime=self.regime,
            vitality=self.vitality,
            hazard=self.hazard,
            phase=self.phase,
            advice=advice,
            assets=assets,
            recent=list(self.affect.recent),
            beliefs=self.beliefs_update.beliefs if self.beliefs_update else [],
            notes=self.beliefs_update.text if self.beliefs_update else "",
            wants_reflection=settings.appraisal.mode == "llm"
            or (settings.appraisal.mode == "hybrid" and advice.tier > 0),
            sizing=Sizing(
                self.last_row.golem_scale,
                texts_of(general),
                sizing_settings(settings.advice),
                codes_of(general),
            ),
            fresh_run=self.fresh_run,
        )
