"""The rules of mood that differ between rules versions, as they are now."""

from collections.abc import Callable
from typing import NamedTuple

from daimon.processors.mood.advice.risk import RiskState
from daimon.schemas.log import Row
from daimon.schemas.settings import AdviceSettings


class Variants(NamedTuple):
    #: Takes an outcome, in percent of capital, into the golem's drawdown.
    count_profit: Callable[[RiskState, float, AdviceSettings], None]
    #: Whether a row that follows a market event shows a change from the given regime.
    is_regime_shift: Callable[[Row, str], bool]
    #: It sets the order in which holdings are added up, and so the last bits of the scale.
    holdings_per_group: int


def _is_regime_shift(row: Row, regime_before: str) -> bool:
    return row.trigger == "market.regime" or regime_before not in ("unknown", row.regime)


CURRENT = Variants(
    count_profit=RiskState.count_profit, is_regime_shift=_is_regime_shift, holdings_per_group=16
)
