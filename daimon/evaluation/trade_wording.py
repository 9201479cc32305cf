"""The report on a bot's trades in words and table cells."""

from daimon.evaluation.trade_report import MIN_TRADES, TAIL_SHARE, SizedTrade, TradeReport
from daimon.evaluation.wording import (
    TextTable,
    against_constant,
    doubt,
    interval,
    number,
    score_cells,
    share,
)
from daimon.importers.reading import plural

NAMES = {"daimon": "Daimon", "constant_size": "constant size", "as_traded": "as traded"}
_WORST_SHOWN = 10


def title(report: TradeReport) -> str:
    priced = sum(trade.priced for trade in report.trades)
    return (
        f"{report.golem}: {plural(len(report.trades), 'trade')} from {report.start[:10]} to "
        f"{report.end[:10]}, {priced:,} with prices"
    )


def tables(report: TradeReport, *, every_trade: bool) -> list[TextTable]:
    worst = f"worst {TAIL_SHARE:.0%} of {report.unit}s"
    rules = [["Sizing", "worst day", worst, "drawdown", "Sharpe", "return", "size"]]
    rules += [
        [
            NAMES[name],
            share(account.worst_day),
            *score_cells(account),
            number(account.total_return, "+z.2%"),
            number(account.mean_size, ".2f"),
        ]
        for name, account in report.rules.items()
    ]
    shown = report.trades
    if not every_trade:
        shown = sorted(shown, key=lambda trade: trade.pnl_pct["as_traded"])[:_WORST_SHOWN]
    label = "Trades" if len(shown) == len(report.trades) else "Worst trades"
    header = [f"{label}, entered", "asset", "side", "scale", *NAMES.values(), "reason"]
    return [[header, *map(_trade_cells, shown)], rules]


def _trade_cells(trade: SizedTrade) -> list[str]:
    return [
        trade.opened[:16].replace("T", " ") if trade.opened else "unknown",
        trade.asset or "",
        trade.side or "",
        f"{trade.risk_scale:.2f}",
        *(f"{pnl_pct:+z.3g}%" for pnl_pct in trade.pnl_pct.values()),
        "; ".join(trade.reasons) if trade.risk_scale < 1 else "",
    ]


def findings(report: TradeReport) -> list[str]:
    return [*_sizing(report), *_limits(report)]


def _sizing(report: TradeReport) -> list[str]:
    if report.verdict == "too few trades to tell":
        return [f"Sizing: {report.verdict}; it takes {MIN_TRADES}, not {len(report.trades)}."]
    scales = {round(trade.risk_scale, 9) for trade in report.trades}
    if len(scales) == 1:
        return [f"Sizing did not help: the scale was {scales.pop():.2f} at every entry."]
    gain = report.gains["constant_size"]
    tail, *drawdown = against_constant(report.tail_ratio, report.drawdown_ratio, gain)
    return [
        f"Sizing {report.verdict} on the worst {report.unit}s: {tail}",
        *drawdown,
        f"Sharpe differed by {interval(gain.sharpe, '+z.2f')}{doubt(gain.sharpe)}.",
    ]


def _limits(report: TradeReport) -> list[str]:
    said = ["Losses count when a trade closes. The golem was told each at the advised size."]
    if unpriced := sum(not trade.priced for trade in report.trades):
        said.append(f"With no prices, only its own results sized {plural(unpriced, 'trade')}.")
    if 0 < unpriced < len(report.trades):
        said.append("That favours them over the rest: give all the prices, or one --asset.")
    if report.entries_unknown:
        said.append(
            f"The log has no entry time for {plural(report.entries_unknown, 'trade')}, "
            "so this is only a rough guide."
        )
    return said
