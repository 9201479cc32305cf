"""Turns a log of fills, which has no profit column, into the outcomes that they realised."""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

from daimon.importers import columns
from daimon.importers.fees import read_fees
from daimon.importers.ledger import Ledger
from daimon.importers.names import read_assets
from daimon.importers.numerals import read_numbers
from daimon.importers.options import ReadOptions
from daimon.importers.outcomes import (
    Closed,
    capital_of,
    direction_of,
    outcome_lines,
    refused_outcome,
)
from daimon.importers.reading import Line, count, lines_text, some
from daimon.importers.stamps import read_stamps, time_order
from daimon.importers.table import Table, oldest_first

_LARGEST = 1e30


class _Fill(NamedTuple):
    at_ms: int
    id: str
    asset: str
    direction: int
    units: float
    price: float
    fee: float
    number: int


def read_fills(table: Table, golem: str, options: ReadOptions, notes: list[str]) -> list[Line]:
    """One outcome for each fill that reduces a position."""
    fills, refused = _parse(table, golem, options, notes)
    fills = _in_sequence(fills, notes)
    notes.append(
        f"matched {count(len(fills), 'fill')} first in, first out, from a flat start; "
        "a sale with nothing held opens a short"
    )
    capital = capital_of(table, options, notes)

    ledgers: dict[str, Ledger] = defaultdict(Ledger)
    closed = []
    realised = open_cost = peak = Decimal(0)
    for fill in fills:
        ledger = ledgers[fill.asset]
        before = ledger.cost
        amounts = (Decimal(repr(value)) for value in (fill.units, fill.price, fill.fee))
        profit = ledger.fill(fill.direction, *amounts)
        open_cost += ledger.cost - before
        # The peak so far, not overall, so that a log that grows keeps its earlier outcomes.
        peak = max(peak, open_cost)
        if profit is not None:
            realised += profit
            percent = 100 * float(profit) / (capital or float(peak))
            facts = (fill.direction * fill.units, fill.price)
            closed.append(
                Closed(fill.at_ms, fill.asset, facts, percent, -fill.direction, "", fill.number)
            )

    if not capital:
        notes.append(
            "the file gives no capital, so the most held until each fill stands for it, "
            f"{float(peak):.6g} by the end (--capital)"
        )
    held = [f"{float(n):,.8g} {asset}" for asset, book in ledgers.items() if (n := book.held)]
    notes.append(
        f"realised {float(realised):.6g} after fees; still open: {some(held) or 'nothing'}"
    )
    return oldest_first(outcome_lines(closed, golem, notes) + refused)


def _parse(
    table: Table, golem: str, options: ReadOptions, notes: list[str]
) -> tuple[list[_Fill], list[Line]]:
    names = columns.chosen(options.time_column, columns.TIME + columns.CLOSE_TIME)
    stamps = read_stamps(table, names, options, notes)
    assets = read_assets(table, options, notes)
    price_column, size_column = table.find(columns.PRICE), table.find(columns.SIZE)
    prices = read_numbers(table, price_column, options, notes)
    sizes = read_numbers(table, size_column, options, notes)
    sides = max(
        (table.cells(column) for column in columns.find_all(table.header, columns.SIDE)),
        key=lambda cells: sum(direction_of(cell) != 0 for cell in cells[:100]),
    )
    fees = read_fees(table, options, notes)
    ids = table.cells(table.find(columns.FILL_ID))
    symbols = table.cells(table.find(columns.SYMBOL))
    price_texts, size_texts = table.cells(price_column), table.cells(size_column)

    fills, refused = [], []
    foreign: set[str] = set()
    for i in time_order(stamps, notes):
        asset, at_ms, fee = assets[i], stamps.at_ms[i], fees[i]
        price, units, direction = prices[i] or 0, abs(sizes[i] or 0), direction_of(sides[i])
        if asset is None:
            continue
        if not 1 / _LARGEST <= price <= _LARGEST:
            fault = f"price {price_texts[i]}"
        elif not 1 / _LARGEST <= units <= _LARGEST:
            fault = f"amount {size_texts[i]}"
        elif not direction:
            fault = f"side {sides[i]}"
        elif at_ms is None or fee is None or i in table.ragged:
            fault = table.original(i)
        else:
            paid = fee.paid(symbols[i].upper(), units, price, foreign)
            fills.append(
                _Fill(at_ms, ids[i], asset, direction, units, price, paid, table.numbers[i])
            )
            continue
        refused.append(refused_outcome(table, i, stamps, golem, fault))
    if foreign:
        notes.append(
            f"left out fees paid in {some(sorted(foreign))}: the file has no rate for them"
        )
    return fills, refused


def _in_sequence(fills: list[_Fill], notes: list[str]) -> list[_Fill]:
    """Order fills that share a time by the exchange's numbering, and count each id once."""
    if all(fill.id.isdecimal() for fill in fills):
        fills = sorted(fills, key=lambda fill: (fill.at_ms, len(fill.id), fill.id))
    seen, kept, repeats = set(), [], []
    for fill in fills:
        # A spreadsheet rounds long ids to such as 1.7E+15, which no longer tell fills apart.
        identified = fill.id and "E+" not in fill.id.upper()
        identity = (fill.id, fill.asset, fill.direction, fill.units, fill.price)
        if identified and identity in seen:
            repeats.append(fill.number)
        else:
            seen.add(identity)
            kept.append(fill)
    if repeats:
        notes.append(f"left out {lines_text(repeats)}: the same fill and trade id came earlier")
    return kept
