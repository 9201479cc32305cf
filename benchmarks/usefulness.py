"""Daimon's advice on public price histories, against its targets.

    python -m benchmarks.usefulness FOLDER [--config FILE] [--json]

FOLDER holds the files named below. The settings are the defaults unless --config is given.
"""

import argparse
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from daimon import configuration, importers
from daimon.evaluation import sources
from daimon.evaluation.history import Bar, replay
from daimon.evaluation.report import after_warmup, evaluate
from daimon.evaluation.returns import earned
from daimon.evaluation.wording import interval, number, points
from daimon.schemas.settings import DEFAULTS
from daimon.schemas.times import HOUR_MS

FILES = {
    "BTC 1h": "btcusdt_1h_2019_2023.csv",
    "ETH 1h": "ethusdt_1h_2019_2023.csv",
    "BTC 1d": "btcusd_1d_2014_2023.csv",
    "ETH 1d": "ethusdt_1d_2017_2023.csv",
    "S&P 1d": "sp500_1d_1990_2022.csv",
    "LUNA 1h": "lunausdt_1h_2022_terra.csv",
}
MINUTES = "btcusd_1m_2023_03.csv"
HOURLY = ("BTC 1h", "ETH 1h")
LONG = (*HOURLY, "BTC 1d", "ETH 1d")
RIVALS = {"constant_exposure": "constant exposure", "volatility_target": "volatility target"}


class Target(NamedTuple):
    series: str
    measure: str
    value: float
    shown: str
    target: str
    met: bool
    #: Whether the interval excludes zero; None where the measure is not a gain.
    beyond_chance: bool | None = None


def read(path, settings):
    return sources.only_series(sources.read(path, importers.ReadOptions(), settings), None)


def study(path, settings):
    """Reports on the whole history and on each half. The engine runs through once."""
    history = replay(read(path, settings), 1.0, settings)
    returns = earned(history, settings.market.glitch_ratio, [])
    whole = after_warmup(history.at_ms)
    middle = (whole.start + len(returns)) // 2
    spans = {"all": whole, "first": slice(whole.start, middle + 1), "second": slice(middle, None)}
    return {name: evaluate(history, returns, span)[0] for name, span in spans.items()}


def by_the_hour(bars):
    for hour, group in groupby(bars, key=lambda bar: -(-bar.at_ms // HOUR_MS)):
        quotes = [bar.quote for bar in group]
        high, low = max(q.high for q in quotes), min(q.low for q in quotes)
        yield Bar(hour * HOUR_MS, msgspec.structs.replace(quotes[-1], high=high, low=low))


def mood_agreement(path, settings):
    """The correlation at each hour's end, for pleasure, arousal and dominance."""
    bars = read(path, settings)
    fine, coarse = replay(bars, 1.0, settings), replay(by_the_hour(bars), 1.0, settings)
    sampled = fine.mood[np.searchsorted(fine.at_ms, coarse.at_ms, side="right") - 1]
    return {
        axis: float(np.corrcoef(sampled[:, column], coarse.mood[:, column])[0, 1])
        for column, axis in enumerate(("pleasure", "arousal", "dominance"))
    }


def targets(reports, agreement):
    for series in LONG:
        sizing = reports[series]["all"].sizing
        for rival, name in RIVALS.items():
            gain = sizing.gains[rival].sharpe
            shown, met = interval(gain, "+z.2f"), gain.value >= 0.15
            measure = f"Sharpe over {name}"
            yield Target(series, measure, gain.value, shown, "≥ +0.15", met, gain.is_gain)
        for rival, name in RIVALS.items():
            gain = sizing.gains[rival].drawdown
            measure, met = f"points of drawdown under {name}", gain.value >= 0
            yield Target(series, measure, gain.value, points(gain), "≥ 0", met, gain.is_gain)
        turnover = sizing.rules["daimon"].turnover
        yield Target(series, "turnover a year", turnover, f"{turnover:.1f}", "< 25", turnover < 25)

    rules = reports["LUNA 1h"]["all"].sizing.rules
    ours, theirs = rules["daimon"].drawdown.value, rules["constant_exposure"].drawdown.value
    ratio, measure = ours / theirs, "drawdown over constant exposure's"
    shown = f"{ratio:.2f} ({ours:.0%} and {theirs:.0%})"
    yield Target("LUNA 1h", measure, ratio, shown, "≤ 0.5", ratio <= 0.5)

    for series in HOURLY:
        gain = reports[series]["all"].routing.gains["attention"]
        measure, met = "points of worst hours caught over volatility", gain.value >= 0.05
        yield Target(series, measure, gain.value, points(gain), "≥ +5", met, gain.is_gain)
    for axis, r in agreement.items():
        yield Target("BTC 1m", f"{axis}, minutes against hours", r, f"{r:.2f}", "≥ 0.8", r >= 0.8)


def tables(reports, found):
    chance = {True: "yes", False: "no", None: ""}
    yield [
        ["Series", "Measure", "Measured", "Target", "Result", "Gain beyond chance"],
        *(
            [*t[:2], t.shown, t.target, "met" if t.met else "**missed**", chance[t.beyond_chance]]
            for t in found
        ),
    ]
    whole = {series: spans["all"] for series, spans in reports.items()}
    yield [
        ["Sharpe / drawdown / turnover", "Daimon", "Buy and hold", "Constant exposure",
         "Volatility target", "Moving average"],
        *([series, *map(_brief, r.sizing.rules.values())] for series, r in whole.items()),
    ]  # fmt: skip
    yield [
        ["Worst bars caught / spend saved", "Attention, top 10%", "Volatility, top 10%",
         "Tier, as advised", "Volatility, same spend", "Volatility, same catch"],
        *([series, *map(_route, r.routing.routes.values())] for series, r in whole.items()),
    ]  # fmt: skip
    yield [
        ["Series", "Period", "Sharpe over constant exposure", "Sizing",
         "Points caught over volatility", "Routing"],
        *(_period(series, span, r) for series in reports for span, r in reports[series].items()),
    ]  # fmt: skip


def _brief(rule):
    return f"{rule.sharpe.value:.2f} / {rule.drawdown.value:.0%} / {rule.turnover:.0f}"


def _route(route):
    return f"{number(route.caught.value, '.0%')} / {route.spend_saved:.0%}"


def _period(series, span, report):
    return [
        series if span == "all" else f"{span} half",
        f"{report.start[:7]} to {report.end[:7]}",
        interval(report.sizing.gains["constant_exposure"].sharpe, "+z.2f"),
        report.sizing.verdict,
        points(report.routing.gains["attention"]),
        report.routing.verdict,
    ]


def markdown(table):
    header, *rows = (f"| {' | '.join(row)} |" for row in table)
    return "\n".join([header, "|---" * len(table[0]) + "|", *rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--config", help="a daimon.toml to use in place of the defaults")
    parser.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    args = parser.parse_args()
    if missing := [n for n in (*FILES.values(), MINUTES) if not (args.folder / n).is_file()]:
        parser.error(f"{args.folder} lacks {', '.join(missing)}")
    settings = configuration.load(args.config)[1] if args.config else DEFAULTS

    reports = {series: study(args.folder / name, settings) for series, name in FILES.items()}
    found = list(targets(reports, mood_agreement(args.folder / MINUTES, settings)))
    if args.json:
        result = {"targets": [target._asdict() for target in found], "reports": reports}
        print(msgspec.json.encode(result).decode())
    else:
        print(*map(markdown, tables(reports, found)), sep="\n\n")


if __name__ == "__main__":
    main()
