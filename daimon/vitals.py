"""Vitals from what bots really have."""

from math import isfinite

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Vitals
from daimon.schemas.pad import clamp
from daimon.schemas.times import TimeLike, to_iso, to_ms

#: A hit rate means little until there are about this many predictions.
_PRIOR_PREDICTIONS = 10
_PRIOR_FITNESS = 0.8


def vitals_from(
    golem: str,
    *,
    drawdown: float = 0.0,
    drawdown_limit: float | None = None,
    budget_left: float | None = None,
    budget: float | None = None,
    hits: int = 0,
    predictions: int = 0,
    chance: float = 0.5,
    ts: TimeLike | None = None,
) -> Vitals:
    """The event to publish.

    Funds are the lesser of the room left under `drawdown_limit` and the share of `budget` left;
    each pair has one unit, whichever it is. Fitness is 0.5 for a hit rate equal to `chance`,
    and 1 at 25 points above it.
    """
    funds = 1.0
    if drawdown or drawdown_limit is not None:
        funds = 1 - _share(abs(drawdown), drawdown_limit, "drawdown", "drawdown_limit")
    if budget_left is not None or budget is not None:
        funds = min(funds, _share(budget_left, budget, "budget_left", "budget"))
    if not 0 <= hits <= predictions:
        raise InvalidInput(f"`hits` is {hits}, but must be from 0 to `predictions` ({predictions})")
    if not 0 <= chance < 1:
        raise InvalidInput(f"`chance` is {chance}, but must be a hit rate from 0 to below 1")
    measured = clamp(0.5 + 2 * (hits / predictions - chance), 0.0, 1.0) if predictions else 0.0
    weight = predictions / (predictions + _PRIOR_PREDICTIONS)
    fitness = _PRIOR_FITNESS + weight * (measured - _PRIOR_FITNESS)
    when = None if ts is None else to_iso(to_ms(ts))
    return Vitals(golem=golem, economic=funds, epistemic=fitness, ts=when)


def _share(part: float | None, whole: float | None, part_name: str, whole_name: str) -> float:
    if part is None or whole is None or not isfinite(part) or not 0 < abs(whole) < float("inf"):
        raise InvalidInput(
            f"`{part_name}` is {part} and `{whole_name}` is {whole}; "
            "both must be finite numbers, and the latter not 0"
        )
    return clamp(part / abs(whole), 0.0, 1.0)
