"""How much to risk.

A size that followed every emotion would be traded so often that fees would outweigh any gain. So
it follows only slow things: how large each holding's moves are, and the golem's drawdown. Acute
danger alone cuts at once. Every factor is at most 1, and none changes between events.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from daimon.processors.fold.sums import add_up
from daimon.processors.mood.advice.holding import Holding, ScaleFactor, apply_alarm_caps
from daimon.schemas import reasons
from daimon.schemas.alarms import Alarm
from daimon.schemas.emotions import Phase
from daimon.schemas.pad import clamp
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import ERA_MS
from daimon.schemas.trading import Hedges
from daimon.schemas.wording import Reason

PHASE_SCALES: dict[Phase, float] = {
    "thriving": 1.0,
    "stable": 1.0,
    "conservation": 0.5,
    "declining": 0.25,
    "terminal": 0.0,
}


ResultsSnapshot = list[float]


def alarm_attention(alarms: Sequence[Alarm]) -> float:
    return max((max(0.4 * alarm.threat.severity, 1 - alarm.cap) for alarm in alarms), default=0.0)


def _drawdown_after(drawdown_pct: float, pnl_pct: float) -> float:
    left_pct = (100 - drawdown_pct) * (1 + pnl_pct / 100)
    return clamp(100 - left_pct, 0.0, 100.0)


class RiskState(Struct, gc=False, array_like=True):
    holdings: dict[str, Holding] = {}
    #: Those on everything. An alarm on one asset is with its holding.
    alarms: list[Alarm] = []
    #: A moving average of how results felt, from -1 to 1. It moves with each result and not with
    #: time, so that waiting does not restore it.
    recent_results: float = 0.0
    setback_scale: float = 1.0
    #: From a bad gut feeling, until the next gut feeling or result.
    gut_scale: float = 1.0
    gut_reason: str = ""
    #: How far its outcomes have taken it below its peak, in percent of that peak.
    drawdown_pct: float = 0.0
    #: The same, but never more than the limit, so that a golem at the floor can earn its way up
    #: without first making good all that it lost beyond the limit.
    counted_drawdown_pct: float = 0.0
    hedges: Hedges | None = None
    #: The time of its newest result.
    result_ms: int | None = None
    #: The drawdown of the outcomes that came an era late, taken by themselves.
    history_drawdown_pct: float = 0.0
    #: While there is such a drawdown: what `counted_drawdown_pct` would be without it.
    present_drawdown_pct: float = 0.0
    #: How its life ended.
    end: Reason | None = None
    #: Alarms of a later era than the golem's. They apply once its own events reach that era.
    deferred: list[Alarm] = []

    @property
    def snapshot(self) -> ResultsSnapshot:
        """All that results change, in a form that is small to keep."""
        snapshot = [self.drawdown_pct, self.counted_drawdown_pct, self.recent_results]
        snapshot.append(self.setback_scale)
        if self.history_drawdown_pct:
            snapshot += (self.history_drawdown_pct, self.present_drawdown_pct)
        return snapshot

    @snapshot.setter
    def snapshot(self, snapshot: ResultsSnapshot) -> None:
        self.drawdown_pct, self.counted_drawdown_pct, self.recent_results = snapshot[:3]
        self.setback_scale = snapshot[3]
        self.history_drawdown_pct, self.present_drawdown_pct = snapshot[4:] or (0.0, 0.0)

    def holding(self, asset: str, exposure: float, settings: AdviceSettings) -> Holding:
        if asset not in self.holdings:
            self.holdings[asset] = Holding.new(asset, exposure, settings)
        return self.holdings[asset]

    def remove_holding(self, asset: str) -> None:
        self.holdings.pop(asset, None)
        if self.hedges:
            self.hedges.unlink(asset)

    def legs_of(self, asset: str) -> list[str]:
        return self.hedges.legs_of(asset) if self.hedges else [asset]

    def update_leverage(self, asset: str) -> None:
        """After the price or the exposure of `asset` has changed."""
        holding = self.holdings[asset]
        if self.hedges:
            legs = [self.holdings[leg] for leg in self.hedges.legs_of(asset)]
            holding.update_leverage(add_up(leg.exposure for leg in legs))
        elif holding.levered_crash_level or abs(holding.exposure) > 1:
            holding.update_leverage(holding.exposure)

    def raise_alarm(self, alarm: Alarm, present_ms: int) -> None:
        """Apply it, even if it is of a later era: the golem may only have been silent for long."""
        if alarm.since_ms - present_ms > ERA_MS:
            self.deferred = alarm.added_to(self.deferred)
        self._change_alarms(alarm.threat.asset, alarm.added_to)

    def defer_alarms(self, present_ms: int) -> bool:
        """After an own event: lift alarms of a later era, apply those now due. True if any did."""
        waiting, self.deferred = self.deferred, []
        has_changed = False
        for alarm in waiting:
            if alarm.since_ms - present_ms > ERA_MS:
                self.deferred.append(alarm)
                has_changed |= self._change_alarms(alarm.threat.asset, alarm.removed_from)
            elif alarm.until_ms > present_ms:
                has_changed |= self._change_alarms(alarm.threat.asset, alarm.added_to)
        return has_changed

    def _change_alarms(
        self, asset: str | None, change: Callable[[Sequence[Alarm]], list[Alarm]]
    ) -> bool:
        if asset is None:
            before, self.alarms = self.alarms, change(self.alarms)
            return before != self.alarms
        if holding := self.holdings.get(asset):
            held, holding.alarms = holding.alarms, tuple(change(holding.alarms))
            return held != holding.alarms
        return False

    def alarms_on(self, asset: str, at_ms: int) -> list[Alarm]:
        return [alarm for alarm in self.holdings[asset].alarms if alarm.until_ms > at_ms]

    def expire(self, at_ms: int) -> None:
        self.alarms = [alarm for alarm in self.alarms if alarm.until_ms > at_ms]

    def count_result(self, pnl_pct: float | None, felt: float, settings: AdviceSettings) -> None:
        if pnl_pct:
            self._count_profit(pnl_pct, settings)
            if self.history_drawdown_pct:
                present_pct = _drawdown_after(self.present_drawdown_pct, pnl_pct)
                self.present_drawdown_pct = min(present_pct, self.counted_drawdown_pct)
        # A loss is in the drawdown. As a setback too, an unlucky run would cut a sound bot.
        if felt > 0 or (felt and pnl_pct is None):
            self._count_feeling(felt, settings)

    def count_history(self, pnl_pct: float, settings: AdviceSettings) -> None:
        """Count an outcome from an era before the newest result.

        Its loss counts. Its gain repays that history's losses and no more, so loading history
        cannot lift a present drawdown.
        """
        before_pct = self.history_drawdown_pct
        if not before_pct:
            self.present_drawdown_pct = self.counted_drawdown_pct
        self.history_drawdown_pct = _drawdown_after(before_pct, pnl_pct)
        if before_pct < 100:
            change = (before_pct - self.history_drawdown_pct) / (100 - before_pct)
            self._count_profit(100 * change, settings)
            self.counted_drawdown_pct = max(self.counted_drawdown_pct, self.present_drawdown_pct)

    def _count_feeling(self, result: float, settings: AdviceSettings) -> None:
        """Count one success or setback. Anger is a setback, so it cannot raise the scale."""
        self.recent_results += 0.15 * (result - self.recent_results)
        target = clamp(1 + 1.5 * (self.recent_results + 0.05), max(0.25, settings.min_scale), 1.0)
        # It jumps once the target is a step away. Rounding to a grid would trade far more.
        is_due = target == 1 or abs(target - self.setback_scale) > settings.step
        scale = target if is_due else self.setback_scale
        self.setback_scale = scale if result > 0 else min(scale, self.setback_scale)

    def _count_profit(self, pnl_pct: float, settings: AdviceSettings) -> None:
        """By the outcome itself: what was expected colours the feeling, and not the account."""
        self.drawdown_pct = _drawdown_after(self.drawdown_pct, pnl_pct)
        counted_pct = min(self.counted_drawdown_pct, settings.drawdown_limit)
        self.counted_drawdown_pct = min(
            _drawdown_after(counted_pct, pnl_pct), settings.drawdown_limit
        )

    def drawdown_scale(self, settings: AdviceSettings) -> float:
        """1 up to half of the limit, which leaves noise alone, and `min_scale` at the limit."""
        depth = 2 * self.counted_drawdown_pct / settings.drawdown_limit - 1
        return max(settings.min_scale, 1 - depth * (1 - settings.min_scale)) if depth > 0 else 1.0

    def golem_scale(self, phase: Phase, settings: AdviceSettings) -> ScaleFactor:
        """The factor on everything that the golem does."""
        if self.end:
            return 0.0, [self.end]
        drawdown_scale = self.drawdown_scale(settings)
        # The lesser and not both, since the same trouble may be behind the two.
        results_scale = (
            drawdown_scale if drawdown_scale < self.setback_scale else self.setback_scale
        )
        scale = PHASE_SCALES[phase] * results_scale * self.gut_scale
        why: list[Reason] = []
        if self.alarms:
            scale, why = apply_alarm_caps(scale, self.alarms)
        if drawdown_scale < 1:
            why.append(reasons.DRAWDOWN(drawdown_pct=self.drawdown_pct))
        if self.gut_scale < 1:
            why.append(reasons.GUT_WARNING(cause=self.gut_reason))
        if PHASE_SCALES[phase] < 1:
            why.append(reasons.LOW_VITALITY(phase=phase))
        if self.setback_scale < 1:
            why.append(reasons.SETBACKS())
        return scale, why

    def asset_scale(self, asset: str, at_ms: int, settings: AdviceSettings) -> ScaleFactor:
        """The further factor on one holding, as it is held."""
        if self.hedges and len(legs := self.hedges.legs_of(asset)) > 1:
            return self._netted_scale(legs, at_ms, settings)
        return self.trade_scale(asset, self.holdings[asset].short, at_ms, settings)

    def trade_scale(
        self, asset: str, short: bool, at_ms: int, settings: AdviceSettings
    ) -> ScaleFactor:
        """The further factor on a trade in a holding, with nothing to hedge it."""
        holding = self.holdings[asset]
        alarms = self.alarms_on(asset, at_ms) if holding.alarms else ()
        return holding.trade_scale(short, alarms, settings)

    def _netted_scale(self, legs: list[str], at_ms: int, settings: AdviceSettings) -> ScaleFactor:
        """One for all legs, since different ones would break the hedge."""
        exposures = [self.holdings[leg].exposure for leg in legs]
        net = add_up(exposures)
        gross = add_up(map(abs, exposures))
        hedged = 1 - abs(net) / gross if gross else 0.0
        each = [
            self.holdings[leg].trade_scale(net < 0, self.alarms_on(leg, at_ms), settings, hedged)
            for leg in legs
        ]
        return min(each, key=lambda allowed: allowed[0])
