"""The rules of mood in version 1, where later versions differ."""

from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.variants import Variants
from daimon.schemas.log import Row
from daimon.schemas.settings import AdviceSettings


def _keep_no_drawdown(risk: RiskState, pnl_pct: float, settings: AdviceSettings) -> None:
    """Not even unused: a refold must reach the state that the release's checkpoints hold."""


def _mentions_a_regime(row: Row, regime_before: str) -> bool:
    return "regime" in row.cause


VARIANTS = Variants(count_profit=_keep_no_drawdown, is_regime_shift=_mentions_a_regime)
