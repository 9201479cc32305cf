"""A freqtrade bot's candles and trades as events. Nothing here does I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from datetime import datetime
from math import isclose
from typing import Any

from daimon.schemas import limits
from daimon.schemas.events import Decision, Event, Outcome, Position, Price
from daimon.schemas.times import to_iso, to_ms

#: No more than Daimon recognises as repeats, since a restarted bot sends them again.
_HISTORY = limits.REPEAT_WINDOW


class Reporter:
    """Remembers what it has reported, so each method returns only what is new."""

    def __init__(self, golem: str, candle_ms: int) -> None:
        self.golem = golem
        self._candle_ms = candle_ms
        self._closes_ms: dict[str, int] = {}
        #: By pair: what the position cost, negative for a short.
        self._costs: dict[str, float] = {}

    def prices(self, frames: Mapping[str, Any], now: datetime) -> list[Event]:
        """The candles that had closed by `now`, stamped at their close, oldest first."""
        timed: list[tuple[int, Event]] = []
        for pair, frame in frames.items():
            if frame.empty:
                continue
            closes_ms = frame["date"].to_numpy("datetime64[ms]").astype("int64") + self._candle_ms
            seen, last = closes_ms.searchsorted([self._closes_ms.get(pair, 0), to_ms(now)], "right")
            if not (rows := range(max(seen, last - _HISTORY), last)):
                continue
            if pair not in self._closes_ms and pair not in self._costs:
                # A price is felt only by a golem that holds or watches the asset.
                first_ms = int(closes_ms[rows[0]])
                timed.append((first_ms, self._position(pair, 0.0, 1.0, first_ms)))
            close, high, low = (frame[name].to_numpy() for name in ("close", "high", "low"))
            for row in rows:
                at_ms = self._closes_ms[pair] = int(closes_ms[row])
                bar = {"price": close[row], "high": high[row], "low": low[row]}
                timed.append((at_ms, Price(ts=to_iso(at_ms), golem=self.golem, asset=pair, **bar)))
        return [event for _, event in sorted(timed, key=lambda entry: entry[0])]

    def positions(self, trades: Iterable[Any], capital: float, now: datetime) -> list[Event]:
        """Whatever differs from `trades`, which mends a restart and an entry that never filled."""
        costs: dict[str, float] = defaultdict(float, dict.fromkeys(self._costs, 0.0))
        for trade in trades:
            costs[trade.pair] += _held(trade) * trade.open_rate * (-1 if trade.is_short else 1)
        return [
            self._position(pair, cost, capital, to_ms(now))
            for pair, cost in costs.items()
            if cost != self._costs.get(pair)
        ]

    def intent(self, pair: str, cost: float, capital: float, now: datetime) -> list[Event]:
        """A position about to be taken, if Daimon would otherwise judge the wrong side."""
        if pair in self._costs and (cost < 0) == (self._costs[pair] < 0):
            return []
        return [self._position(pair, cost, capital, to_ms(now))]

    def decision(self, pair: str, side: str, own: float, advised: float, now: datetime) -> Event:
        """One for each candle, however often a live bot asks."""
        return Decision(
            id=f"stake:{pair}:{side}:{to_ms(now) // self._candle_ms}",
            ts=now.isoformat(),
            golem=self.golem,
            with_advice=float(f"{advised:.8g}"),
            without_advice=float(f"{own:.8g}"),
        )

    def outcome(self, trade: Any, capital: float, now: datetime) -> list[Event]:
        """The trade's whole profit, after fees, once nothing of it is held."""
        if _held(trade) or not trade.nr_of_successful_exits:
            return []
        if trade.is_open:  # A backtest reports the last fill before it closes the trade.
            trade = deepcopy(trade)
            trade.recalc_trade_from_orders(is_closing=True)
        # As the importer names them, so that an exported history and the bot teach one lesson.
        tag = " ".join((trade.enter_tag or "").split())
        traits = {"asset": trade.pair, "side": trade.trade_direction, "tag": tag}
        outcome = Outcome(
            id=f"trade:{trade.id}:{to_ms(trade.open_date_utc)}",
            ts=now.isoformat(),
            golem=self.golem,
            asset=trade.pair,
            pnl_pct=100 * trade.close_profit_abs / capital,
            situation=[f"{k}:{v}"[: limits.NAME_LENGTH] for k, v in traits.items() if v],
        )
        return [outcome]

    def _position(self, pair: str, cost: float, capital: float, at_ms: int) -> Position:
        exposure = cost / capital
        self._costs[pair] = cost
        return Position(ts=to_iso(at_ms), golem=self.golem, asset=pair, exposure=exposure)


def _held(trade: Any) -> float:
    """From the orders: at a fill, `trade.amount` is up to date live but not in a backtest."""
    entered = exited = 0.0
    for order in trade.select_filled_orders():
        if order.ft_order_side == trade.entry_side:
            entered += order.safe_amount_after_fee
        else:
            exited += order.safe_amount_after_fee
    return entered - exited if trade.is_open and not isclose(entered, exited) else 0.0
