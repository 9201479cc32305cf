"""A report in words and table cells. No gain is claimed unless its interval excludes zero."""

from daimon.evaluation.bootstrap import Estimate
from daimon.evaluation.price_report import PriceReport
from daimon.evaluation.routing import MIN_WORST, TOP_SHARE, WORST_SHARE, RoutingReport
from daimon.evaluation.scoring import Scores
from daimon.evaluation.sizing import MIN_DAYS, RULES, TAIL_SHARE, SizingReport

#: A header and then rows.
TextTable = list[list[str]]

ROUTES = {
    "attention": f"attention, top {TOP_SHARE:.0%}",
    "volatility": f"volatility, top {TOP_SHARE:.0%}",
    "tier": "tier above 0, as advised",
    "volatility_same_spend": "volatility, same spend",
    "volatility_same_catch": "volatility, same catch",
}


def rule_names(report: PriceReport) -> dict[str, str]:
    names = {rule: rule.replace("_", " ") for rule in RULES} | {"daimon": "Daimon"}
    return names if report.exposure == 1 else names | {"buy_and_hold": "full exposure"}


def number(value: float | None, form: str) -> str:
    if value is None:
        return "n/a"
    # A few lucky days compound to absurd yearly figures.
    return f"{value:.0e}" if abs(value) >= 1e6 else format(value, form)


def interval(found: Estimate, form: str) -> str:
    value = number(found.value, form)
    if found.low is None:
        return value
    return f"{value} [{number(found.low, form)}, {number(found.high, form)}]"


def points(found: Estimate, digits: int = 1) -> str:
    """A difference between two shares."""
    return interval(found, f"+z.{digits}%").replace("%", "")


def share(loss: float) -> str:
    return number(loss, _share_form(loss))


def _share_form(loss: float | None) -> str:
    """Small losses get the digits that tell them apart."""
    return "z.1%" if abs(loss or 0) >= 0.01 else "z.3%"


def score_cells(scores: Scores) -> list[str]:
    losses = [interval(loss, _share_form(loss.value)) for loss in (scores.tail, scores.drawdown)]
    return [*losses, interval(scores.sharpe, "z.2f")]


def against_constant(tail_ratio: Estimate, drawdown_ratio: Estimate, gain: Scores) -> list[str]:
    """What follows the verdict on the worst days, and then a sentence on the drawdown."""
    if tail_ratio.value is None:
        tail = "a constant size lost nothing on them."
    else:
        tail = (
            f"they lost {interval(tail_ratio, 'z.2f')} times as much as at a constant size "
            f"of the same mean{doubt(gain.tail)}."
        )
    if drawdown_ratio.value is None:
        return [tail]
    return [
        tail,
        f"Its drawdown was {interval(drawdown_ratio, 'z.2f')} times as deep{doubt(gain.drawdown)}.",
    ]


def title(report: PriceReport) -> str:
    return (
        f"{report.asset}, exposure {report.exposure:g}, {report.cost_bps:g} bps: "
        f"{report.bars:,} bars from {report.start[:10]} to {report.end[:10]}"
    )


def tables(report: PriceReport) -> list[TextTable]:
    names = rule_names(report)
    routing = report.routing
    worst = f"worst {TAIL_SHARE:.0%} of days"
    rules = [["Sizing", worst, "drawdown", "Sharpe", "return/y", "turnover/y", "exposure"]]
    rules += [
        [
            names[name],
            *score_cells(rule),
            number(rule.annual_return, "z.1%"),
            number(rule.turnover, ".1f"),
            number(rule.mean_exposure, "z.2f"),
        ]
        for name, rule in report.sizing.rules.items()
    ]
    gains = [["Daimon's gain over", "worst days, points", "drawdown, points", "Sharpe", "Calmar"]]
    gains += [
        [
            names[name],
            points(gain.tail, 2),
            points(gain.drawdown),
            interval(gain.sharpe, "+z.2f"),
            interval(gain.calmar, "+z.2f"),
        ]
        for name, gain in report.sizing.gains.items()
    ]
    routes = [["Routing", f"worst {WORST_SHARE:.0%} caught", "spend saved", "gain, points"]]
    routes += [
        [
            ROUTES[name],
            interval(route.caught, ".0%"),
            number(route.spend_saved, ".1%"),
            points(routing.gains[name]) if name in routing.gains else "",
        ]
        for name, route in routing.routes.items()
    ]
    return [rules, gains, routes]


def findings(report: PriceReport) -> list[str]:
    return [*_sizing(report.sizing, rule_names(report)), *_routing(report.routing)]


def _sizing(sizing: SizingReport, names: dict[str, str]) -> list[str]:
    if sizing.verdict == "too short to tell":
        return [f"Sizing: too short to tell; it takes {MIN_DAYS} days, not {sizing.days}."]
    gain = sizing.gains["constant_exposure"]
    tail, *drawdown = against_constant(sizing.tail_ratio, sizing.drawdown_ratio, gain)
    said = [
        f"Sizing {sizing.tail_verdict} on the worst days: {tail}",
        *drawdown,
        f"Sizing {sizing.sharpe_verdict} on Sharpe: {interval(gain.sharpe, '+z.2f')} against that "
        f"constant size{doubt(gain.sharpe)}.",
    ]
    unbeaten = [names[name] for name, gain in sizing.gains.items() if not gain.sharpe.is_gain]
    if sizing.sharpe_verdict == "helped" and unbeaten:
        said.append(f"Its Sharpe was not shown to beat: {', '.join(unbeaten)}.")
    return said


def _routing(routing: RoutingReport) -> list[str]:
    if routing.verdict == "too short to tell":
        return [
            f"Routing: too short to tell; it takes {MIN_WORST} losing bars in the worst "
            f"{WORST_SHARE:.0%}, not {routing.worst_bars}."
        ]
    attention = routing.gains["attention"]
    tier = routing.gains["tier"]
    return [
        f"Routing by attention {routing.verdict}: {points(attention)} points of the worst bars "
        f"caught against plain volatility{doubt(attention)}.",
        f"Routing by tier {'helped' if tier.is_gain else 'did not help'}: {points(tier)} points "
        f"against plain volatility at the same spend{doubt(tier)}.",
    ]


def doubt(gain: Estimate) -> str:
    if gain.low is None:
        return ", on too few episodes for an interval"
    return (
        ""
        if gain.is_gain
        else ", worse beyond chance"
        if gain.is_loss
        else ", which could be chance"
    )
