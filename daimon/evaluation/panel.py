"""Many series as one result: averaged within each group, and then over the groups equally.

Twenty coins that move together are little more evidence than one, so they must not outvote two
currencies. For the same reason the averages have no intervals; each series has its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import astuple

from daimon.evaluation.price_report import PriceReport
from daimon.evaluation.sizing import MIN_DAYS


class PanelMetrics(Struct, frozen=True):
    """Sizing against constant exposure of the same mean size; attention against volatility."""

    tail_ratio: float | None
    drawdown_ratio: float | None
    sharpe_gain: float | None
    turnover: float | None
    mean_exposure: float | None
    #: Percentage points of the worst bars caught.
    attention_points: float | None
    #: The share of bars with a tier above 0.
    tier_spend: float | None


class Series(Struct, frozen=True):
    file: str
    group: str
    report: PriceReport


class Panel(Struct, frozen=True):
    overall: PanelMetrics
    groups: dict[str, PanelMetrics]
    series: list[Series]
    #: Why each file that gave no series was left out.
    left_out: dict[str, str]


def metrics_of(report: PriceReport) -> PanelMetrics:
    sizing = report.sizing
    caught = report.routing.gains["attention"].value
    return PanelMetrics(
        tail_ratio=sizing.tail_ratio.value,
        drawdown_ratio=sizing.drawdown_ratio.value,
        sharpe_gain=sizing.gains["constant_exposure"].sharpe.value,
        turnover=sizing.rules["daimon"].turnover,
        mean_exposure=sizing.rules["daimon"].mean_exposure,
        attention_points=None if caught is None else 100 * caught,
        tier_spend=1 - report.routing.routes["tier"].spend_saved,
    )


def is_short(series: Series) -> bool:
    return series.report.sizing.days < MIN_DAYS


def averaged(series: list[Series]) -> list[Series]:
    """A few days can give any ratio, so short series count only if there are no others."""
    return [one for one in series if not is_short(one)] or series


def summarise(series: list[Series], left_out: dict[str, str]) -> Panel:
    members = defaultdict(list)
    for one in averaged(series):
        members[one.group].append(metrics_of(one.report))
    groups = {group: _mean(figures) for group, figures in members.items()}
    return Panel(_mean(list(groups.values())), groups, series, left_out)


def _mean(figures: Sequence[PanelMetrics]) -> PanelMetrics:
    """Each figure over those that have it: a price that never fell has no drawdown ratio."""
    columns = zip(*map(astuple, figures), strict=True)
    known = ([value for value in column if value is not None] for column in columns)
    return PanelMetrics(*(fmean(values) if values else None for values in known))
