"""Chooses among rows that claim the same bar, by their values rather than their order."""

from itertools import groupby
from math import isclose
from typing import NamedTuple

from daimon.importers.reading import lines_text, plural
from daimon.schemas.times import to_iso

_CONFLICTS_SHOWN = 5


class PriceRow(NamedTuple):
    """A good row of a price file, at the time written on it."""

    at_ms: int
    price: float
    open: float | None
    high: float | None
    low: float | None
    volume: float | None
    number: int
    #: Its place in the table.
    row: int


def drop_duplicates(quotes: list[PriceRow], notes: list[str]) -> list[PriceRow]:
    """Keep one row for each time in `quotes`, which are one asset's, oldest first."""
    if len({quote.at_ms for quote in quotes}) == len(quotes):
        return quotes
    kept: list[PriceRow] = []
    conflicts = []
    for at_ms, group in groupby(quotes, key=lambda quote: quote.at_ms):
        rivals = list(group)
        best = _choose(rivals, kept[-1] if kept else None)
        kept.append(best)
        if others := sorted({quote.price for quote in rivals} - {best.price}):
            conflicts.append(
                f"conflict: {lines_text([quote.number for quote in rivals])} give "
                f"{to_iso(at_ms)} different closes; kept {best.price}, not {others[0]}"
            )
    notes.append(f"left out {plural(len(quotes) - len(kept), 'row')} with a repeated time")
    notes += conflicts[:_CONFLICTS_SHOWN]
    if len(conflicts) > _CONFLICTS_SHOWN:
        notes.append(f"{plural(len(conflicts), 'time')} in all have conflicting closes")
    return kept


def _choose(rivals: list[PriceRow], previous: PriceRow | None) -> PriceRow:
    # Rows that open apart are different bars, and the one that belongs here opens where the
    # bar before it closed.
    opens = [quote.open for quote in rivals if quote.open]
    if previous and len(opens) == len(rivals):
        nearest = min(opens, key=lambda price: abs(price - previous.price))
        rivals = [quote for quote in rivals if isclose(quote.open or 0, nearest, rel_tol=1e-3)]
    # The rest are one bar seen more than once: it is finished where it has traded most.
    most = max(quote.volume or 0 for quote in rivals)
    rivals = [quote for quote in rivals if isclose(quote.volume or 0, most, rel_tol=1e-4)]
    # Then the copy that was rounded least, and failing that the latest.
    return max(reversed(rivals), key=lambda quote: len(repr(quote.volume)))
