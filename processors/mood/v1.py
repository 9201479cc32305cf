"""The rules of mood in version 1, where later versions differ."""

import sys

from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.variants import Variants
from daimon.schemas.log import Row
from daimon.schemas.settings import AdviceSettings


def _keep_no_drawdown(risk: RiskState, pnl_pct: float, settings: AdviceSettings) -> None:
    """It stays at 0, as in that release's checkpoints, which a refold must agree with."""


def _mentions_a_regime(row: Row, regime_before: str) -> bool:
    return "regime" in row.cause


VARIANTS = Variants(
    count_profit=_keep_no_drawdown,
    is_regime_shift=_mentions_a_regime,
    holdings_per_group=sys.maxsize,
)
