"""A panel in words and table cells."""

from collections import Counter
from pathlib import Path

from daimon.evaluation.panel import Panel, PanelMetrics, averaged, is_short, metrics_of
from daimon.evaluation.routing import TOP_SHARE, WORST_SHARE
from daimon.evaluation.sizing import MIN_DAYS, TAIL_SHARE
from daimon.evaluation.wording import TextTable, number
from daimon.importers.reading import abridged, plural

_COLUMNS = ["tail", "drawdown", "Sharpe", "turnover/y", "exposure", "attention", "tier"]
LEGEND = f"""\
tail, drawdown: Daimon's loss on the worst {TAIL_SHARE:.0%} of days, and its deepest fall, over \
those of constant exposure of the same mean size. Below 1 is better.
Sharpe: Daimon's less constant exposure's.
attention: points of the worst {WORST_SHARE:.0%} of bars caught by its top {TOP_SHARE:.0%}, less \
plain volatility's.
tier: the share of bars above tier 0."""


def title(panel: Panel) -> str:
    first = panel.series[0].report
    return (
        f"{len(panel.series):,} series in {plural(len(panel.groups), 'group')}, "
        f"exposure {first.exposure:g}, {first.cost_bps:g} bps"
    )


def tables(panel: Panel) -> list[TextTable]:
    series = [["File", "asset", "group", "days", *_COLUMNS]]
    for one in panel.series:
        names = [Path(one.file).name, one.report.asset, one.group]
        series.append([*names, f"{one.report.sizing.days:,}", *_cells(metrics_of(one.report))])
    return [series, group_table(panel)]


def group_table(panel: Panel) -> TextTable:
    sizes = Counter(one.group for one in averaged(panel.series))
    return [
        ["Group", "series", *_COLUMNS],
        *([name, str(sizes[name]), *_cells(figures)] for name, figures in panel.groups.items()),
        ["overall", str(sizes.total()), *_cells(panel.overall)],
    ]


def _cells(figures: PanelMetrics) -> list[str]:
    return [
        number(figures.tail_ratio, "z.2f"),
        number(figures.drawdown_ratio, "z.2f"),
        number(figures.sharpe_gain, "+z.2f"),
        number(figures.turnover, ".1f"),
        number(figures.mean_exposure, "z.2f"),
        number(figures.attention_points, "+z.1f"),
        number(figures.tier_spend, ".1%"),
    ]


def findings(panel: Panel) -> list[str]:
    tail, drawdown, sharpe, _, _, attention, tier = _cells(panel.overall)
    reports = [one.report for one in averaged(panel.series)]
    gains = [report.sizing.gains["constant_exposure"] for report in reports]
    measures = (
        (f"The worst days lost {tail} times as much", [gain.tail for gain in gains]),
        (f"The drawdown was {drawdown} times as deep", [gain.drawdown for gain in gains]),
        (f"Sharpe differed by {sharpe}", [gain.sharpe for gain in gains]),
        (
            f"Attention differed by {attention} points",
            [report.routing.gains["attention"] for report in reports],
        ),
    )
    said = [
        f"{measure}: beyond chance, better in {sum(gain.is_gain for gain in found)} of "
        f"{len(found)} series and worse in {sum(gain.is_loss for gain in found)}."
        for measure, found in measures
    ]
    said.append(f"Tier was above 0 for {tier} of the time. Each group counts equally.")
    if short := [Path(one.file).name for one in panel.series if is_short(one)]:
        fate = "" if len(short) == len(panel.series) else ", and not averaged in"
        said.append(f"Too short to tell, at under {MIN_DAYS} days{fate}: {abridged(short)}.")
    if panel.left_out:
        said.append(f"Left out {plural(len(panel.left_out), 'file')}, as noted above.")
    return said
