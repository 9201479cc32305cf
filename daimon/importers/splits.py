"""Takes share splits out of a price history, so that one is not felt as a crash."""

import re
from itertools import pairwise
from math import log

from daimon.importers import columns
from daimon.importers.numerals import Values, read_numbers
from daimon.importers.options import ReadOptions
from daimon.importers.reading import lines_text
from daimon.importers.repeats import PriceRow
from daimon.importers.table import Table

Series = dict[str, list[PriceRow]]

#: Adjusted prices part from the raw ones at each dividend too, but by less than at a split of 6:5.
_SMALLEST_SPLIT = log(1.15)
_RATIO_MARK = re.compile(r"/|[- ]?(?:for|to)[- ]?", re.IGNORECASE)
_ADJUSTING = re.compile(r"split|adj.*(?:factor|ratio)")


def adjust_for_splits(
    table: Table, price_column: int, series: Series, options: ReadOptions, notes: list[str]
) -> Series:
    """Each asset's rows, oldest first, in today's shares. A series with no split is unchanged."""
    raw_names = tuple(name for name in columns.CLOSE if name not in columns.ADJUSTED)
    if table.keys[price_column] in columns.ADJUSTED:
        closes = read_numbers(table, table.find(raw_names), options, notes)
        return {asset: _with_ranges_scaled(rows, closes) for asset, rows in series.items()}
    if options.price_column:
        return series
    if not table.has(columns.ADJUSTED + columns.SPLIT):
        _warn_of_unused_factors(table, notes)
        return series

    adjusted_column = table.find(columns.ADJUSTED)
    split_column = table.find(columns.SPLIT)
    adjusted = read_numbers(table, adjusted_column, options, notes)
    ratios = _split_ratios(table, split_column, options, notes)
    result = dict(series)
    for asset, rows in series.items():
        splits = _stated_splits(rows, ratios)
        shown = _splits_shown(rows, adjusted)
        if adjusted_column is not None and shown:
            result[asset] = _at_adjusted_prices(rows, adjusted)
            source = table.name(adjusted_column)
        elif split_column is not None and splits:
            result[asset] = _divided_by_splits(rows, splits)
            source = table.name(split_column)
        else:
            continue
        notes.append(
            f"{asset} splits on {lines_text(shown or list(splits))}; adjusted its prices, highs "
            f"and lows by {source} (--price-column takes a column as written)"
        )
    return result


def _warn_of_unused_factors(table: Table, notes: list[str]) -> None:
    """Sources differ on whether a factor is for its own day or for all the days before."""
    for column, key in enumerate(table.keys):
        if _ADJUSTING.search(key) and len(set(table.cells(column))) > 1:
            notes.append(
                f"warning: did not use {table.name(column)}, so a split would be felt as a move; "
                "export adjusted prices instead"
            )


def _split_ratios(
    table: Table, column: int | None, options: ReadOptions, notes: list[str]
) -> Values:
    """New shares for each old one, from such as `4`, `4:1`, `4-for-1` or `1/10`."""
    parts = [_RATIO_MARK.sub(":", cell[:40]).partition(":") for cell in table.cells(column)]
    new = read_numbers(table, column, options, notes, [part[0] for part in parts])
    old = read_numbers(table, column, options, notes, [part[2] or "1" for part in parts])
    return [a / b if a and b and a / b > 0 else None for a, b in zip(new, old, strict=True)]


def _stated_splits(rows: list[PriceRow], ratios: Values) -> dict[int, float]:
    """By line. Some sources list a split beside prices that they have adjusted already."""
    splits = {}
    for before, after in pairwise(rows):
        if ratio := ratios[after.row]:
            fall = log(before.price / after.price)
            if abs(fall - log(ratio)) < abs(fall):
                splits[after.number] = ratio
            elif abs(fall) > _SMALLEST_SPLIT and abs(fall + log(ratio)) < abs(fall) / 4:
                # The source writes old shares for new, as 1:4 or 0.25.
                splits[after.number] = 1 / ratio
    return splits


def _splits_shown(rows: list[PriceRow], adjusted: Values) -> list[int]:
    """The lines where the raw price jumps and the adjusted one does not."""
    both = [(row, value) for row in rows if (value := adjusted[row.row]) and value > 0]
    lines = []
    for (before, adjusted_before), (after, adjusted_after) in pairwise(both):
        raw_move = log(after.price / before.price)
        adjusted_move = log(adjusted_after) - log(adjusted_before)
        if abs(raw_move - adjusted_move) > _SMALLEST_SPLIT and abs(raw_move) > abs(adjusted_move):
            lines.append(after.number)
    return lines


def _at_adjusted_prices(rows: list[PriceRow], adjusted: Values) -> list[PriceRow]:
    """A row that lacks an adjusted price is scaled as the row before it was."""
    factors = [value / row.price if (value := adjusted[row.row] or 0) > 0 else 0 for row in rows]
    latest = next(filter(None, factors))
    result = []
    for row, factor in zip(rows, factors, strict=True):
        latest = factor or latest
        scaled = _scaled(row, latest)
        result.append(scaled._replace(price=adjusted[row.row] or 0) if factor else scaled)
    return result


def _divided_by_splits(rows: list[PriceRow], splits: dict[int, float]) -> list[PriceRow]:
    factor = 1.0
    result = []
    for row in reversed(rows):
        result.append(_scaled(row, factor))
        factor /= splits.get(row.number, 1)
    return result[::-1]


def _with_ranges_scaled(rows: list[PriceRow], closes: Values) -> list[PriceRow]:
    """The price is an adjusted one, but the open, high and low beside it are as traded."""
    return [
        _scaled(row, row.price / close)._replace(price=row.price)
        if (close := closes[row.row] or 0) > 0
        else row
        for row in rows
    ]


def _scaled(row: PriceRow, factor: float) -> PriceRow:
    if factor == 1:
        return row

    def scale(value: float) -> float:
        return float(f"{value * factor:.12g}")

    return row._replace(
        price=scale(row.price),
        open=row.open and scale(row.open),
        high=row.high and scale(row.high),
        low=row.low and scale(row.low),
    )
