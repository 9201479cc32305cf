"""What every kind of trade log has in common: sides, capital, and the outcomes it yields."""

from collections import Counter
from hashlib import blake2b
from math import isfinite
from typing import NamedTuple

import msgspec

from daimon.importers.options import ReadOptions
from daimon.importers.reading import Line, count
from daimon.importers.stamps import Stamps
from daimon.importers.table import Table, ts_field
from daimon.schemas import limits
from daimon.schemas.errors import UnreadableFile
from daimon.schemas.events import Outcome
from daimon.schemas.times import to_iso


class Closed(NamedTuple):
    """A realised profit. `facts` are what tell it from another of the same time and asset."""

    at_ms: int
    asset: str
    facts: tuple[float, ...]
    pnl_pct: float
    direction: int
    tag: str
    number: int


def direction_of(side: str) -> int:
    """1 for a buy or a long, -1 for a sale or a short, 0 for anything else."""
    # Enums are written as TradeType.BUY, and TradingView writes `Exit long`.
    word = side.lower().rpartition(".")[2].removeprefix("exit ")
    if word in ("b", "bid", "bot") or word.startswith(("buy", "long", "bought")):
        return 1
    return -(word in ("s", "ask", "sld") or word.startswith(("sell", "short", "sold")))


def capital_of(table: Table, options: ReadOptions, notes: list[str]) -> float | None:
    capital = table.capital if options.capital is None else options.capital
    if capital is None:
        return None
    if not (isfinite(capital) and capital > 0):
        raise UnreadableFile(f"--capital is {capital}; expected an amount above zero")
    source = "the starting balance, " if options.capital is None else ""
    notes.append(f"profits are in percent of {source}{capital:,.10g} (--capital)")
    return capital


def outcome_lines(closed: list[Closed], golem: str, notes: list[str]) -> list[Line]:
    """Ids hash a trade's own facts, so they survive a re-export, a re-sort or another capital."""
    seen: Counter[tuple[object, ...]] = Counter()
    lines = []
    for trade in closed:
        identity = (trade.at_ms, trade.asset, *(f"{fact + 0.0:.13g}" for fact in trade.facts))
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
        lines.append(Line(trade.at_ms, msgspec.json.encode(event), trade.number))
    gains = sum(trade.pnl_pct > 0 for trade in closed)
    losses = sum(trade.pnl_pct < 0 for trade in closed)
    notes.append(f"read {count(len(closed), 'outcome')}: {gains:,} above zero and {losses:,} below")
    return lines


def _situation(trade: Closed) -> list[str]:
    # Only what was known on entry: an exit reason would give the outcome away.
    traits = {
        "asset": trade.asset,
        "side": {1: "long", -1: "short"}.get(trade.direction),
        "tag": " ".join(trade.tag.split()),
    }
    return [f"{name}:{value}"[: limits.NAME_LENGTH] for name, value in traits.items() if value]


def refused_outcome(table: Table, index: int, stamps: Stamps, golem: str, fault: str) -> Line:
    """A row that gives no profit, with the text at `fault` where the profit should be."""
    at_ms = stamps.at_ms[index]
    if index in table.ragged:
        fault = table.original(index)
    event: dict[str, object] = {
        "type": "strategy.outcome",
        "ts": ts_field(at_ms, stamps.text[index]),
        "golem": golem,
        # With no time, the time is the field to blame.
        "pnl_pct": 0.0 if at_ms is None else fault,
    }
    return table.refused(index, at_ms, event)
