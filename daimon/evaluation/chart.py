"""A report as one SVG image that needs no script, font or other file."""

from collections.abc import Callable, Iterator
from html import escape
from math import exp, log
from textwrap import wrap

import numpy as np

from daimon.evaluation import wording
from daimon.evaluation.price_replay import FloatSeries
from daimon.evaluation.price_report import PriceReport
from daimon.evaluation.sizing import RULES, Backtest
from daimon.schemas.times import DAY_MS, to_iso

_WIDTH = 960
_LEFT = 70
_RIGHT = 930
#: Okabe and Ito's, which the colour-blind can tell apart; in the order of `RULES`.
_COLOURS = ("#d55e00", "#999999", "#0072b2", "#009e73", "#cc79a7")
_COLUMNS = 430
_DATES = 6
_LINE_LENGTH = 125


def draw(report: PriceReport, test: Backtest) -> str:
    summary = wording.price_summary(report)
    parts = [_text(_LEFT, 32, summary.title, 'font-size="17" font-weight="bold"')]
    y = 38
    for finding in summary.findings:
        for line in wrap(finding, _LINE_LENGTH):
            y += 19
            parts.append(_text(_LEFT, y, line))
    y += 32
    for index, rule in enumerate(RULES):
        name = wording.label(rule, report.exposure)
        x = _LEFT + 172 * index
        parts += [_box(x, y - 6, 22, 4, _COLOURS[index]), _text(x + 28, y, name)]

    wealth = np.pad(test.growth.cumsum(axis=1), ((0, 0), (1, 0)))
    under = np.expm1(wealth - np.maximum.accumulate(wealth, axis=1))
    held = np.pad(test.held[:1], ((0, 0), (0, 1)), mode="edge")
    low = min(0, report.exposure)
    high = max(0, report.exposure)
    digits = 3 if np.ptp(wealth) > 0.1 else 5

    def growth(level: float) -> str:
        return f"{exp(min(level, 700)):.{digits}g}"

    panels: tuple[tuple[str, FloatSeries, int, FloatSeries, Callable[[float], str]], ...] = (
        ("Growth of 1 after costs, log scale", wealth, 230, _growth_ticks(wealth), growth),
        ("Drawdown", under, 130, np.linspace(min(under.min(), -1e-3), 0, 3), "{:z.1%}".format),
        ("Daimon's exposure", held, 70, np.linspace(low, high, 3), "{:zg}".format),
    )
    x_of = _LEFT + (_RIGHT - _LEFT) * (test.at_ms - test.at_ms[0]) / np.ptp(test.at_ms)
    for name, series, height, ticks, label in panels:
        parts.append(_text(_LEFT, y + 32, name, 'font-weight="bold"'))
        y += 44
        parts += _panel(x_of, series, y, height, ticks, label)
        y += height
    parts += _dates(test, y + 20)
    parts += _routes(report, y + 56)
    height = y + 80 + 22 * len(report.routing.routes)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="13" role="img">\n'
        + "\n".join([_box(0, 0, _WIDTH, height, "#ffffff"), *parts])
        + "\n</svg>\n"
    )


def _growth_ticks(wealth: FloatSeries) -> FloatSeries:
    """A total loss is drawn at the floor, or it would flatten every other line."""
    return np.linspace(max(min(wealth.min(), -1e-3), log(1e-4)), wealth.max(), 5)


def _panel(
    x: FloatSeries,
    series: FloatSeries,
    top: int,
    height: int,
    ticks: FloatSeries,
    label: Callable[[float], str],
) -> Iterator[str]:
    def y_of(values: FloatSeries) -> FloatSeries:
        return np.interp(values, ticks[[0, -1]], [top + height, top])

    for tick, y in zip(ticks, y_of(ticks), strict=True):
        yield _box(_LEFT, y, _RIGHT - _LEFT, 1, "#e5e5e5")
        yield _text(_LEFT - 8, y + 4, label(tick), 'text-anchor="end" font-size="11"')
    # Daimon's line comes last, so that it lies on top.
    for rule in reversed(range(len(series))):
        kept = _extremes(series[rule])
        points = " ".join(map("{:.1f},{:.1f}".format, x[kept], y_of(series[rule, kept])))
        yield (
            f'<polyline class="{RULES[rule]}" points="{points}" fill="none" '
            f'stroke="{_COLOURS[rule]}" stroke-width="{1 if rule else 1.6}"/>'
        )


def _extremes(values: FloatSeries) -> list[int]:
    """The indexes of each column's lowest and highest value, so that no crash is lost."""
    kept = {0, len(values) - 1}
    for run in np.array_split(np.arange(len(values)), min(_COLUMNS, len(values))):
        kept |= {int(run[values[run].argmin()]), int(run[values[run].argmax()])}
    return sorted(kept)


def _dates(test: Backtest, y: int) -> Iterator[str]:
    shown = slice(10) if np.ptp(test.at_ms) > _DATES * DAY_MS else slice(5, 16)
    for share in np.linspace(0, 1, _DATES):
        date = to_iso(int(test.at_ms[0] + share * np.ptp(test.at_ms)))[shown].replace("T", " ")
        x = _LEFT + share * (_RIGHT - _LEFT)
        anchor = "start" if share == 0 else "end" if share == 1 else "middle"
        yield _text(x, y, date, f'text-anchor="{anchor}" font-size="11"')


def _routes(report: PriceReport, y: int) -> Iterator[str]:
    left = _LEFT + 190
    width = 380
    yield _text(_LEFT, y, "Worst next bars caught, with 95% intervals", 'font-weight="bold"')
    for name, route in report.routing.routes.items():
        y += 22
        caught = route.caught
        colour = _COLOURS[name not in report.routing.gains]
        yield _text(_LEFT, y, wording.label(name))
        yield _box(left, y - 12, width, 15, "#f2f2f2")
        yield _box(left, y - 12, width * (caught.value or 0), 15, colour)
        if caught.low is not None and caught.high is not None:
            yield _box(left + width * caught.low, y - 5, width * (caught.high - caught.low), 1)
        said = f"{wording.number(caught.value, '.0%')} caught, {route.spend_saved:.0%} spend saved"
        yield _text(left + width + 12, y, said)


def _box(x: float, y: float, width: float, height: float, fill: str = "#000000") -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{fill}"/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    # XML cannot hold every character that a name can.
    text = escape("".join(filter(str.isprintable, text)))
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{text}</text>'
