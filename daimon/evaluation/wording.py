"""A report in words and table cells. No gain is claimed unless its interval excludes zero."""

from daimon.evaluation.bootstrap import Estimate
from daimon.evaluation.report import Report
from daimon.evaluation.routing import MIN_WORST, TOP_SHARE, WORST_SHARE, Routing
from daimon.evaluation.sizing import MIN_DAYS, RULES, Sizing

#: A header and then rows.
TextTable = list[list[str]]

ROUTES = {
    "attention": f"attention, top {TOP_SHARE:.0%}",
    "volatility": f"volatility, top {TOP_SHARE:.0%}",
    "tier": "tier above 0, as advised",
    "volatility_same_spend": "volatility, same spend",
    "volatility_same_catch": "volatility, same catch",
}


def rule_names(report: Report) -> dict[str, str]:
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


def points(found: Estimate) -> str:
    """A difference between two shares."""
    return interval(found, "+z.1%").replace("%", "")


def title(report: Report) -> str:
    return (
        f"{report.asset}, exposure {report.exposure:g}, {report.cost_bps:g} bps: "
        f"{report.bars:,} bars from {report.start[:10]} to {report.end[:10]}"
    )


def tables(report: Report) -> list[TextTable]:
    names = rule_names(report)
    routing = report.routing
    rules = [["Sizing", "Sharpe", "drawdown", "Calmar", "return/y", "turnover/y", "exposure"]]
    rules += [
        [
            names[name],
            interval(rule.sharpe, "z.2f"),
            interval(rule.drawdown, "z.0%"),
            interval(rule.calmar, "z.2f"),
            number(rule.annual_return, "z.1%"),
            number(rule.turnover, ".1f"),
            number(rule.mean_exposure, "z.2f"),
        ]
        for name, rule in report.sizing.rules.items()
    ]
    gains = [["Daimon's gain over", "Sharpe", "drawdown avoided, points", "Calmar"]]
    gains += [
        [names[name], interval(g.sharpe, "+z.2f"), points(g.drawdown), interval(g.calmar, "+z.2f")]
        for name, g in report.sizing.gains.items()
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


def findings(report: Report) -> list[str]:
    return [*_sizing(report.sizing, rule_names(report)), *_routing(report.routing)]


def _sizing(sizing: Sizing, names: dict[str, str]) -> list[str]:
    if sizing.verdict == "too short to tell":
        return [f"Sizing: too short to tell; it takes {MIN_DAYS} days, not {sizing.days}."]
    gain = sizing.gains["constant_exposure"]
    said = [
        f"Sizing {sizing.verdict}: Sharpe {interval(gain.sharpe, '+z.2f')} against constant "
        f"exposure of the same size{_doubt(gain.sharpe)}."
    ]
    if gain.drawdown.is_gain or gain.drawdown.is_loss:
        side = "shallower" if gain.drawdown.is_gain else "deeper"
        said.append(f"Its drawdown was {side} than constant exposure's, beyond chance.")
    unbeaten = [names[name] for name, gain in sizing.gains.items() if not gain.sharpe.is_gain]
    if sizing.verdict == "helped" and unbeaten:
        said.append(f"Its Sharpe was not shown to beat: {', '.join(unbeaten)}.")
    return said


def _routing(routing: Routing) -> list[str]:
    if routing.verdict == "too short to tell":
        return [
            f"Routing: too short to tell; it takes {MIN_WORST} losing bars in the worst "
            f"{WORST_SHARE:.0%}, not {routing.worst_bars}."
        ]
    attention = routing.gains["attention"]
    tier = routing.gains["tier"]
    return [
        f"Routing by attention {routing.verdict}: {points(attention)} points of the worst bars "
        f"caught against plain volatility{_doubt(attention)}.",
        f"Routing by tier {'helped' if tier.is_gain else 'did not help'}: {points(tier)} points "
        f"against plain volatility at the same spend{_doubt(tier)}.",
    ]


def _doubt(gain: Estimate) -> str:
    if gain.low is None:
        return ", on too few episodes for an interval"
    return "" if gain.is_gain else ", a loss" if gain.is_loss else ", which could be chance"
