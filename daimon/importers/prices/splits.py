"""Takes share splits out of a price history, so that one is not felt as a crash.

A split is known from a column of the file or from `--split`. Prices alone cannot tell one from a
crash, so a jump that looks like a split is never adjusted on a guess: reading stops and asks.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise
from math import log
from typing import NamedTuple

from daimon.importers.options import Split
from daimon.importers.prices.duplicates import PriceRow
from daimon.importers.reading import SMALLEST_SPLIT, abridged, lines_text
from daimon.importers.tables import columns
from daimon.importers.tables.numbers import Values, read_numbers
from daimon.importers.tables.table import Table
from daimon.schemas.errors import UnreadableFile
from daimon.schemas.times import DAY_MS, to_iso

Series = dict[str, list[PriceRow]]

_RATIO_MARK = re.compile(r"/|[- ]?(?:for|to)[- ]?", re.IGNORECASE)
_ADJUSTING = re.compile(r"split|adj.*(?:factor|ratio)")

_LARGEST_SPLIT = log(1_000)
#: The most that a price is taken to move of itself on the day of a split.
_LARGEST_OWN_MOVE = log(1.3)
#: A split stands out: its bar stays within this share of the jump from the price that the ratio
#: gives, and the steps on either side are below twice that. A crash has wide bars and aftershocks.
_NOISE_SHARE = 1 / 8
_STEPS_AROUND = 3
#: Below this, one tick can double a price, and shares are not split.
_LOWEST_SHARE_PRICE = 0.1
_EPOCH = date(1970, 1, 1)


class _Jump(NamedTuple):
    """A step that looks like a split of `ratio`, such as `4:1`."""

    asset: str
    before: PriceRow
    after: PriceRow
    ratio: str

    @property
    def day(self) -> str:
        return to_iso(self.after.at_ms)[:10]


def adjust_for_splits(table: Table, price_column: int, series: Series) -> Series:
    """Each asset's rows, oldest first, in today's shares. A series with no split is unchanged.

    Raises `UnreadableFile` for what looks like a split, if neither a column nor a flag says.
    """
    declared = table.options.splits or ()
    series = _adjusted_by_columns(table, price_column, series)
    series = _adjusted_by_flags(series, declared, table.notes)
    says = any(any(table.cells(at)) for at in table.find_all(columns.ADJUSTED + columns.SPLIT))
    if not says and table.options.peg is None:
        _refuse_unexplained(series, declared)
    return series


def _adjusted_by_columns(table: Table, price_column: int, series: Series) -> Series:
    raw_names = tuple(name for name in columns.CLOSE if name not in columns.ADJUSTED)
    if table.keys[price_column] in columns.ADJUSTED:
        closes = read_numbers(table, table.find(raw_names))
        return {asset: _with_ranges_scaled(rows, closes) for asset, rows in series.items()}
    if table.options.price_column:
        return series
    if not table.has(columns.ADJUSTED + columns.SPLIT):
        _warn_of_unused_factors(table)
        return series

    adjusted_column = table.find(columns.ADJUSTED)
    split_column = table.find(columns.SPLIT)
    adjusted = read_numbers(table, adjusted_column)
    ratios = _split_ratios(table, split_column)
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
        table.note(
            f"{asset} splits on {lines_text(shown or list(splits))}; adjusted its prices, highs "
            f"and lows by {source} (--price-column takes a column as written)"
        )
    return result


def _adjusted_by_flags(series: Series, declared: Sequence[Split], notes: list[str]) -> Series:
    """A flag names no asset: it applies to each that jumps by about its ratio on its day."""
    unused = dict.fromkeys(split for split in declared if split.ratio != 1)
    if not unused:
        return series
    result = {}
    for asset, rows in series.items():
        splits = {}
        for before, after in pairwise(rows):
            if split := _best_fit(declared, before, after):
                splits[after.number] = split.ratio
                unused.pop(split, None)
        result[asset] = _divided_by_splits(rows, splits)
        if splits:
            notes.append(
                f"{asset} splits on {lines_text(list(splits))}; adjusted its prices, highs and "
                "lows (--split)"
            )
    notes += [
        f"warning: did not use --split for {split.day}: no price jumps by that ratio then"
        for split in unused
    ]
    return result


def _best_fit(declared: Sequence[Split], before: PriceRow, after: PriceRow) -> Split | None:
    """The declared split that explains this step, and does so better than no split would."""
    fall = log(before.price / after.price)
    best, least_error = None, min(abs(fall), 2 * _LARGEST_OWN_MOVE)
    for split in declared:
        if _is_on_day(split, after) and (error := abs(fall - log(split.ratio))) < least_error:
            best, least_error = split, error
    return best


def _is_on_day(split: Split, row: PriceRow) -> bool:
    """From a day before, since the exchange's day can begin before that of UTC."""
    return split.day is None or -DAY_MS < row.at_ms - (split.day - _EPOCH).days * DAY_MS < DAY_MS


def _refuse_unexplained(series: Series, declared: Sequence[Split]) -> None:
    jumps = [
        jump
        for asset, rows in series.items()
        for jump in _split_like_jumps(asset, rows)
        if not any(split.ratio == 1 and _is_on_day(split, jump.after) for split in declared)
    ]
    if not jumps:
        return
    found = [
        f"on line {jump.after.number} ({jump.day}), {jump.asset} goes from "
        f"{jump.before.price:g} to {jump.after.price:g}, as in a {jump.ratio} split"
        for jump in jumps
    ]
    raise UnreadableFile(
        f"{abridged(found, separator='; ', width=200)}. If it was a split, give --split "
        f"{jumps[0].day}={jumps[0].ratio}, or the true ratio; if it was a real move, give --split "
        f"{jumps[0].day}=none" + (". Give one --split for each" if jumps[1:] else "")
    )


def _split_like_jumps(asset: str, rows: list[PriceRow]) -> Iterator[_Jump]:
    falls = [log(before.price / after.price) for before, after in pairwise(rows)]
    for at, fall in enumerate(falls):
        if not _LARGEST_OWN_MOVE < abs(fall) < _LARGEST_SPLIT + _LARGEST_OWN_MOVE:
            continue
        before, after = rows[at : at + 2]
        around = falls[max(0, at - _STEPS_AROUND) : at] + falls[at + 1 : at + 1 + _STEPS_AROUND]
        noise = _NOISE_SHARE * abs(fall)
        if not around or max(map(abs, around)) > 2 * noise:
            continue
        if max(before.price, after.price) < _LOWEST_SHARE_PRICE:
            continue
        new, old = _likeliest_ratio(before, after)
        bar = filter(None, (after.open, after.high, after.low, after.price))
        own_move = max(abs(log(price * new / old / before.price)) for price in bar)
        if own_move <= min(noise, _LARGEST_OWN_MOVE):
            yield _Jump(asset, before, after, f"{new}:{old}")


def _likeliest_ratio(before: PriceRow, after: PriceRow) -> tuple[int, int]:
    """New shares and old. The open is the nearest price to the split itself."""
    ratio = before.price / (after.open or after.price)
    whole = max(2, round(max(ratio, 1 / ratio)))
    if ratio < 1:
        return 1, whole
    # Closes often fall by a third, so 3:2 needs a high and a low to show that the price gapped.
    return (3, 2) if ratio < 1.75 and after.high and after.low else (whole, 1)


def _warn_of_unused_factors(table: Table) -> None:
    """Sources differ on whether a factor is for its own day or for all the days before."""
    for column, key in enumerate(table.keys):
        if _ADJUSTING.search(key) and len(set(table.cells(column))) > 1:
            table.note(
                f"warning: did not use {table.name(column)}, so a small split would be felt as a "
                "move; export adjusted prices, or give --split"
            )


def _split_ratios(table: Table, column: int | None) -> Values:
    """New shares for each old one, from such as `4`, `4:1`, `4-for-1` or `1/10`."""
    parts = [_RATIO_MARK.sub(":", cell[:40]).partition(":") for cell in table.cells(column)]
    new = read_numbers(table, column, [part[0] for part in parts])
    old = read_numbers(table, column, [part[2] or "1" for part in parts])
    return [a / b if a and b and a / b > 0 else None for a, b in zip(new, old, strict=True)]


def _stated_splits(rows: list[PriceRow], ratios: Values) -> dict[int, float]:
    """By line. Some sources list a split beside prices that they have adjusted already."""
    splits = {}
    for before, after in pairwise(rows):
        if ratio := ratios[after.row]:
            fall = log(before.price / after.price)
            if abs(fall - log(ratio)) < abs(fall):
                splits[after.number] = ratio
            elif abs(fall) > SMALLEST_SPLIT and abs(fall + log(ratio)) < abs(fall) / 4:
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
        if abs(raw_move - adjusted_move) > SMALLEST_SPLIT and abs(raw_move) > abs(adjusted_move):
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
