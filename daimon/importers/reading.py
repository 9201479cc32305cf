"""What reading a file yields, and the wording that its notes share."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

#: Adjusted prices part from the raw ones at each dividend too, but by less than at a split of 6:5.
SMALLEST_SPLIT = log(1.15)


class TradeEntry(NamedTuple):
    """A part of a trade that was entered at one time, which is None if the log does not say."""

    opened_ms: int | None
    pnl_pct: float
    #: Against the other lots of the trade.
    size: float = 1.0


class Line(NamedTuple):
    """One event as JSON. `number` is its line or row in the file, from 1; 0 if it has none."""

    at_ms: int | None
    payload: bytes
    number: int


class TradeLine(Line):
    """An outcome from a trade log, with what the log says of it that the event cannot hold."""

    #: The entries whose profits add up to it.
    lots: tuple[TradeEntry, ...]
    #: Whether its percent is of one starting capital, so that outcomes add and do not compound.
    of_starting_capital: bool


class FirstPrice(Line):
    """An asset's earliest price in a price file. A later split changes it, as it does them all."""


class ReadResult(NamedTuple):
    """`notes` say what was assumed or noticed, for the user to check."""

    lines: list[Line]
    notes: list[str]


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def abridged(items: Sequence[object], most: int = 5, separator: str = ", ", width: int = 40) -> str:
    """The first few of `items`, so that a note stays one line long."""
    shown = separator.join(str(item)[:width] for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def lines_text(numbers: Sequence[int]) -> str:
    return f"line{'' if len(numbers) == 1 else 's'} {abridged(sorted(numbers))}"
