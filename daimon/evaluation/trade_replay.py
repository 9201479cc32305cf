"""Replays a bot's trades as if it had followed the advice.

At one instant, bars that close come first, then entries, and then exits. So an entry knows the
bar that has just closed, but no exit stamped with its own time, which may have come after it.

The golem is told each outcome at the advised size, since that is what it would have had. Told the
logged ones, it would stay cautious over losses that it never took.
"""

import heapq
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import NamedTuple

from msgspec import structs

from daimon.evaluation.price_matching import PriceSeries
from daimon.evaluation.simulator import Simulator, raise_if_refused
from daimon.evaluation.trades import Trade
from daimon.processors.mood.advice import reader
from daimon.schemas.events import Position
from daimon.schemas.settings import Settings
from daimon.schemas.views import MarketView, market_view_name, merge_markets, scopes_of

_BAR, _ENTRY, _EXIT = range(3)
_UNNAMED = "the asset"


class EntryAdvice(NamedTuple):
    """The advice for one lot."""

    scale: float
    reasons: list[str]
    priced: bool


class AdvisedTrade(NamedTuple):
    trade: Trade
    #: For each of its lots.
    advice: list[EntryAdvice]

    @property
    def scale(self) -> float:
        sizes = [lot.size for lot in self.trade.lots]
        return fmean([advice.scale for advice in self.advice], weights=sizes)

    @property
    def pnl_pct(self) -> float:
        lots = zip(self.trade.lots, self.advice, strict=True)
        return sum(lot.pnl_pct * advice.scale for lot, advice in lots)


def replay_trades(
    trades: list[Trade],
    prices: dict[str, PriceSeries],
    settings: Settings,
    count: Callable[[], object] = lambda: None,
) -> list[AdvisedTrade]:
    """`trades` are in the order of their exits. `count` is called at each exit."""
    unadvised = EntryAdvice(1.0, ["its entry time is unknown"], priced=False)
    advised = [AdvisedTrade(trade, [unadvised] * len(trade.lots)) for trade in trades]
    golem = trades[0].outcome.golem
    engine = Simulator(settings, raise_if_refused)
    assets = list(prices)
    for at_ms, kind, which, index in _timeline(trades, prices):
        if at_ms > trades[-1].closed_ms:
            break
        if kind == _BAR:
            asset = assets[which] or _UNNAMED
            if index == 0:
                engine.publish(at_ms, Position(golem=golem, asset=asset, exposure=0))
            quote = prices[assets[which]].bars[index].quote
            engine.publish(at_ms, structs.replace(quote, asset=asset, golem=golem, clade=None))
        elif kind == _ENTRY:
            trade = trades[which]
            priced = trade.asset in prices and prices[trade.asset].cover(at_ms)
            advised[which].advice[index] = _advise(engine, golem, trade, priced=priced)
        else:
            _exit(engine, advised[which])
            count()
    return advised


def _timeline(
    trades: list[Trade], prices: dict[str, PriceSeries]
) -> Iterator[tuple[int, int, int, int]]:
    """In order: a time, what happens, to which asset or trade, and at which bar or lot of it."""

    def bars(which: int, series: PriceSeries) -> Iterator[tuple[int, int, int, int]]:
        return ((bar.at_ms, _BAR, which, index) for index, bar in enumerate(series.bars))

    ends = [(trade.closed_ms, _EXIT, which, 0) for which, trade in enumerate(trades)]
    ends += [
        (lot.opened_ms, _ENTRY, which, index)
        for which, trade in enumerate(trades)
        for index, lot in enumerate(trade.lots)
        if lot.opened_ms is not None
    ]
    return heapq.merge(sorted(ends), *(bars(*item) for item in enumerate(prices.values())))


def _exit(engine: Simulator, advised: AdvisedTrade) -> None:
    """A trade at a size of 0 was never made, so it has no outcome."""
    if advised.scale:
        logged = advised.trade.outcome
        expected = logged.expected_pct and logged.expected_pct * advised.scale
        outcome = structs.replace(logged, id=None, pnl_pct=advised.pnl_pct, expected_pct=expected)
        engine.publish(advised.trade.closed_ms, outcome)


def _advise(engine: Simulator, golem: str, trade: Trade, *, priced: bool) -> EntryAdvice:
    """The advice that a client would give. With no prices, only the golem's own scale."""
    engine.flush()
    if not engine.published:
        return EntryAdvice(1.0, [], priced)
    cortical = engine.chain.mood.cortical(golem)
    sizing = cortical.sizing
    assert sizing is not None
    if not priced:
        return EntryAdvice(sizing.golem_scale, sizing.reasons, priced)
    asset = trade.asset or _UNNAMED
    if trade.side == "short":
        views = (engine.chain.view(market_view_name(scope, asset)) for scope in scopes_of(golem))
        market = merge_markets([view for view in views if isinstance(view, MarketView)])
        advice = reader.for_trade(cortical.advice, sizing, asset, "short", market)
    else:
        advice = reader.for_holding(cortical, asset)
    return EntryAdvice(advice.risk_scale, advice.reasons, priced)
