"""The outcomes that a trade log yields, and the account of its rows that ends a reading."""

from collections import Counter, defaultdict
from hashlib import blake2b
from math import isfinite
from typing import NamedTuple

import msgspec

from daimon.importers.options import ReadOptions
from daimon.importers.reading import Line, TradeEntry, TradeLine, abridged, lines_text, plural
from daimon.importers.tables.table import Table, oldest_first, ts_field
from daimon.importers.tables.timestamps import TimeColumn
from daimon.schemas import limits
from daimon.schemas.errors import UnreadableFile
from daimon.schemas.events import Outcome
from daimon.schemas.times import to_iso

_REASONS_SHOWN = 10


class ClosedTrade(NamedTuple):
    """A realised profit. `facts` are what tell it from another of the same time and asset."""

    at_ms: int
    asset: str
    facts: tuple[float, ...]
    pnl_pct: float
    direction: int
    tag: str
    number: int
    #: In money, if the log has it.
    profit: float | None
    #: The time of `facts`. An order that fills further keeps its id, and so is not felt twice.
    first_ms: int
    lots: tuple[TradeEntry, ...]


class Tally:
    """What became of each row of a trade log."""

    def __init__(
        self, table: Table, times: TimeColumn, golem: str, left_out: dict[int, str]
    ) -> None:
        self._table = table
        self._stamps = times
        self._golem = golem
        self._refused: list[Line] = []
        self._causes: dict[str, list[int]] = defaultdict(list)
        #: Why each row is left out, by its index.
        self.left_out = left_out

    def refuse(self, row: int, what: str, fault: str) -> None:
        """Pass on a row whose `what` cannot be read, with `fault` where the profit should be."""
        table = self._table
        at_ms = self._stamps.at_ms[row]
        cause = f"the {'time' if at_ms is None else what} cannot be read"
        if row in table.ragged:
            fault = table.original(row)
            cause = "too many or too few cells"
        event: dict[str, object] = {
            "type": "strategy.outcome",
            "ts": ts_field(at_ms, self._stamps.text[row]),
            "golem": self._golem,
            # With no time, the time is the field to blame.
            "pnl_pct": 0.0 if at_ms is None else fault,
            "cause": cause,
        }
        self._refused.append(table.refused(row, at_ms, event))
        self._causes[cause].append(table.numbers[row])

    def finish(
        self,
        closed: list[ClosedTrade],
        currency: str | None,
        capital: float | None,
        notes: list[str],
    ) -> list[Line]:
        """The events, oldest first. The last note is the line to check against the broker.

        `currency` is None if the profits are in several, and so have no sum.
        """
        by_reason: dict[str, list[int]] = defaultdict(list)
        for row, reason in sorted(self.left_out.items()):
            by_reason[reason].append(self._table.numbers[row])
        for reason, numbers in list(by_reason.items())[:_REASONS_SHOWN]:
            notes.append(f"left out {lines_text(numbers)}: {reason}")
        for cause, numbers in self._causes.items():
            notes.append(f"warning: refused {lines_text(numbers)}: {cause}")

        reasons = [f"{reason}: {len(numbers):,}" for reason, numbers in by_reason.items()]
        if self._refused:
            reasons.insert(0, f"refused: {len(self._refused):,}")
        unused = len(self.left_out) + len(self._refused)
        why = f" ({abridged(reasons, _REASONS_SHOWN, '; ', 100)})" if reasons else ""
        winners = sum(trade.pnl_pct > 0 for trade in closed)
        notes.append(
            f"read {plural(len(closed), 'trade')}, {plural(winners, 'winner')}, "
            f"{_net_profit(closed, currency)}; left out {plural(unused, 'row')}{why}"
        )
        return oldest_first(_outcome_lines(closed, self._golem, capital) + self._refused)


def _net_profit(closed: list[ClosedTrade], currency: str | None) -> str:
    if currency is None or any(trade.profit is None for trade in closed):
        return f"returns that sum to {sum(trade.pnl_pct for trade in closed):.6g}%"
    total = sum(trade.profit or 0 for trade in closed)
    digits = f"{total:,.2f}" if abs(total) >= 100 else f"{round(total, 8) + 0.0:.8f}".rstrip("0")
    return f"net profit {digits.rstrip('.')} {currency}".rstrip()


def capital_of(table: Table, options: ReadOptions, notes: list[str]) -> float | None:
    capital = table.capital if options.capital is None else options.capital
    if capital is None:
        return None
    if not (isfinite(capital) and capital > 0):
        raise UnreadableFile(f"--capital is {capital}; expected an amount above zero")
    source = "the starting balance, " if options.capital is None else ""
    notes.append(f"profits are in percent of {source}{capital:,.10g} (--capital)")
    return capital


def _outcome_lines(closed: list[ClosedTrade], golem: str, capital: float | None) -> list[Line]:
    """Ids hash a trade's own facts, so they survive a re-export, a re-sort or another capital."""
    seen: Counter[tuple[object, ...]] = Counter()
    lines: list[Line] = []
    for trade in closed:
        identity = (trade.first_ms, trade.asset, *(f"{fact + 0.0:.13g}" for fact in trade.facts))
        seen[identity] += 1  # Identical trades in one file all count.
        digest = blake2b(repr((*identity, seen[identity])).encode(), digest_size=8)
        event = Outcome(
            id=f"trade-{digest.hexdigest()}",
            ts=to_iso(trade.at_ms),
            golem=golem,
            pnl_pct=float(f"{trade.pnl_pct:.10g}") + 0.0,
            asset=trade.asset or None,
            situation=_situation(trade) or None,
        )
        line = TradeLine(trade.at_ms, msgspec.json.encode(event), trade.number)
        line.lots = trade.lots
        line.of_starting_capital = bool(capital)
        lines.append(line)
    return lines


def _situation(trade: ClosedTrade) -> list[str]:
    # Only what was known on entry: an exit reason would give the outcome away.
    traits = {
        "asset": trade.asset,
        "side": {1: "long", -1: "short"}.get(trade.direction),
        "tag": " ".join(trade.tag.split()),
    }
    return [f"{name}:{value}"[: limits.NAME_LENGTH] for name, value in traits.items() if value]
