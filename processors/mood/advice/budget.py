"""How hard to think: a budget, spent on the golem's own highest attention.

A step is a moment at which the golem had an event, however many came at once; or, for a golem
that calls tools, a call. Of the steps in any
window, at most `tier_budget` are above tier 0. The window is kept in parts. Spending is counted
over a little more than it and steps over a little less, so that the cap is never passed.
"""

from math import sqrt
from statistics import NormalDist

from msgspec import Struct

from daimon.processors.fold.sums import add_up
from daimon.schemas.emotions import Phase
from daimon.schemas.pad import clamp, decay_factor
from daimon.schemas.settings import AdviceSettings
from daimon.schemas.times import DAY_MS

CRISIS = 0.72
FRUGAL_PHASES = ("conservation", "declining", "terminal")

_BUCKETS = 24
#: A golem younger than the window may spend as if it had had this many steps.
_HEAD_START = 100
#: The share of the budget that only a crisis may spend.
_RESERVE = 0.1
#: Once this share is spent, the rest goes only to attention as rare as this.
_ORDINARY = 0.8
_RARE = 0.01
#: How fast it spends, as a multiple of the budget, for each unit of that share that is left.
_EAGERNESS = 10.0
#: Until it has had this many ticks, it knows too little of its own attention, and uses a fixed bar.
_LEARNING_TICKS = 20
_INITIAL_THRESHOLD = 0.4
#: Attention that is less than this above its mean is not high, however steady it has been.
_LEAST_RISE = 0.01

_normal_quantile = NormalDist().inv_cdf


class TierBudget(Struct, gc=False, array_like=True):
    since_ms: int
    step_ms: int
    bucket_end_ms: int
    #: By part of the window, oldest first: all steps, and those above tier 0.
    steps: list[int]
    spent: list[int]
    is_step_paid: bool = False
    #: Of its attention, with a quarter of the window as their half-life.
    weight: float = 0.0
    mean: float = 0.0
    variance: float = 0.0
    #: When it last made a call, and one with a cost.
    call_ms: int | None = None
    costed_ms: int | None = None
    #: By part, what calls above tier 0 have cost; and the most that one has lately.
    costs: list[float] = []
    max_call_cost: float = 0.0

    @classmethod
    def new(cls, at_ms: int, settings: AdviceSettings) -> "TierBudget":
        return cls(at_ms, at_ms, at_ms + _bucket_ms(settings), steps=[1], spent=[0])

    def advance_time(self, at_ms: int, settings: AdviceSettings) -> None:
        if at_ms <= self.step_ms:
            return
        bucket_ms = _bucket_ms(settings)
        kept = decay_factor(at_ms - self.step_ms, _BUCKETS * bucket_ms / 4)
        self.weight = max(self.weight * kept, min(self.weight, _LEARNING_TICKS))
        self.step_ms = at_ms
        if at_ms >= self.bucket_end_ms:
            passed = 1 + (at_ms - self.bucket_end_ms) // bucket_ms
            self.bucket_end_ms += passed * bucket_ms
            new = [0] * min(passed, _BUCKETS + 1)
            self.steps = (self.steps + new)[-_BUCKETS:]
            self.spent = (self.spent + new)[-_BUCKETS - 1 :]
            if self.costs:
                self.costs = [*self.costs, *map(float, new)][-_BUCKETS - 1 :]
                self.max_call_cost = min(self.max_call_cost, max(self.costs))
        if not self._is_recent(self.call_ms, settings):
            self._begin_step()

    def count_call(
        self, at_ms: int, cost: float | None, tier: int, settings: AdviceSettings
    ) -> None:
        """`tier` is what had been advised for it."""
        was_counting_calls = self._is_recent(self.call_ms, settings)
        is_new_moment = at_ms > self.step_ms
        self.call_ms = max(at_ms, self.step_ms)
        self.advance_time(at_ms, settings)
        if was_counting_calls or is_new_moment:
            self._begin_step()
        if cost is not None:
            self.costed_ms = self.call_ms
            self.costs = self.costs or [0.0]
            if tier:
                self.costs[-1] += cost
                self.max_call_cost = max(cost, 0.9 * self.max_call_cost)

    def _begin_step(self) -> None:
        self.steps[-1] += 1
        self.is_step_paid = False

    def _is_recent(self, at_ms: int | None, settings: AdviceSettings) -> bool:
        return at_ms is not None and self.step_ms - at_ms < settings.tier_window_days * DAY_MS

    def choose(self, attention: float, phase: Phase, settings: AdviceSettings) -> int:
        """The tier for this tick, which is paid for if it is the step's first above 0."""
        tier = self._tier(attention, phase, settings)
        if tier and not self.is_step_paid:
            self.is_step_paid = True
            self.spent[-1] += 1
        self.weight += 1
        rise = attention - self.mean
        self.mean += rise / self.weight
        self.variance += (rise * (attention - self.mean) - self.variance) / self.weight
        return tier

    def _tier(self, attention: float, phase: Phase, settings: AdviceSettings) -> int:
        rise = attention - self.mean
        is_learning = self.weight < _LEARNING_TICKS
        is_crisis = attention >= CRISIS and rise > -_LEAST_RISE
        if not is_crisis and (
            attention < _INITIAL_THRESHOLD if is_learning else rise < _LEAST_RISE
        ):
            return 0
        used = self._used(settings)
        if used is None:
            return 0
        if is_crisis:
            return 2
        if used >= 1 - _RESERVE:
            return 0
        if is_learning:
            return 1
        # The bar rises as the budget runs down, which keeps what is left for the worst moments.
        share = clamp(_EAGERNESS * settings.tier_budget * (_ORDINARY - used), _RARE, 0.999)
        deviation = sqrt(max(0.0, self.variance))
        above_threshold = rise + _normal_quantile(share) * deviation
        if above_threshold < 0:
            return 0
        return 2 if above_threshold > 2 * deviation and phase not in FRUGAL_PHASES else 1

    def _used(self, settings: AdviceSettings) -> float | None:
        """The share of the budget that is spent, or None if one more step would pass it."""
        money = settings.tier_budget_cost
        if money is not None and self._is_recent(self.costed_ms, settings):
            cost = add_up(self.costs)
            return cost / money if money and cost + self.max_call_cost <= money else None
        allowance = self._allowance(settings)
        spent = sum(self.spent) - self.is_step_paid
        if spent + 1 > allowance:
            return None
        # On daily bars the reserve is less than a step, and would otherwise keep nothing.
        is_last = spent + 2 > allowance
        return max(spent / allowance, 1 - _RESERVE) if is_last else spent / allowance

    def _allowance(self, settings: AdviceSettings) -> float:
        """How many steps of the window may be above tier 0."""
        steps = float(sum(self.steps))
        age_ms = self.step_ms - self.since_ms
        window_ms = settings.tier_window_days * DAY_MS
        if steps < _HEAD_START and age_ms < window_ms:
            # But never more than a whole window would have at this pace.
            whole = (steps - 1) * window_ms / age_ms if age_ms else _HEAD_START
            steps = max(steps, min(whole, _HEAD_START))
        return settings.tier_budget * steps + 1e-9


def _bucket_ms(settings: AdviceSettings) -> int:
    return round(settings.tier_window_days * DAY_MS / _BUCKETS)
