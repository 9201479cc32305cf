"""Turns a table of bars or snapshots into prices, each stamped when it became known."""

import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from statistics import mode

import msgspec

from daimon.importers.options import ReadOptions
from daimon.importers.prices.bars import BarSize, infer_bar, parse_bar, round_close
from daimon.importers.prices.duplicates import PriceRow, drop_duplicates
from daimon.importers.prices.file_names import asset_from_name
from daimon.importers.prices.splits import adjust_for_splits
from daimon.importers.prices.ticks import has_only_ticks, mid_prices
from daimon.importers.reading import FirstPrice, Line, abridged, lines_text, plural
from daimon.importers.tables import columns
from daimon.importers.tables.numbers import Values, read_numbers
from daimon.importers.tables.symbols import read_assets
from daimon.importers.tables.table import Table, oldest_first, ts_field
from daimon.importers.tables.timestamps import TimeColumn, read_times, time_order
from daimon.schemas.errors import UnreadableFile
from daimon.schemas.events import Position, Price
from daimon.schemas.times import DAY_MS, span_text, to_iso

_LARGEST = 1e30
_AS_WRITTEN = BarSize(0)
_encode = msgspec.json.Encoder().encode


def read_prices(
    table: Table, file: Path | None, options: ReadOptions, notes: list[str]
) -> list[Line]:
    """Prices oldest first; with a golem, after a position in each asset."""
    names = columns.flag_or(
        options.time_column, columns.OPEN_TIME + columns.TIME + columns.CLOSE_TIME
    )
    stamps = read_times(table, names, options, notes)
    column = _price_column(table, options)
    assets = read_assets(table, options, notes)
    if assets and not any(assets):
        assets = [asset_from_name(file, options.files, notes)] * len(assets)
    source = table.name(column)
    if has_only_ticks(table, options):
        source = f"midway between {source} and the ask"
    notes.append(f"the time is {table.name(stamps.column)} and the price is {source}")

    are_bars = _are_bars(table, column, options)
    bar = _AS_WRITTEN
    if not are_bars:
        notes.append("prices are snapshots, stamped as written (--stamp open if they are bars)")
        _note_unknown_words(table, notes)
    elif _marks_close(table, stamps, options):
        notes.append("times are the close of each bar, so prices are stamped as written (--stamp)")
        stamps = _rounded(stamps)
    else:
        bar = _bar_size(table, stamps, assets, options)
        notes.append(
            f"times are the open of {bar} bars, so each price is stamped at its close, "
            f"{bar} later (--bar, --stamp)"
        )

    series, bad = _parse_rows(table, column, stamps, assets, options, notes)
    positions = []
    lines = []
    for asset, quotes in sorted(series.items()):
        if are_bars:
            quotes = drop_duplicates(quotes, notes)
            _note_gaps(asset, quotes, notes)
        prices = _events(asset, quotes, bar, options)
        prices = _finished(prices, notes) if are_bars else prices
        if options.golem and prices:
            positions.append(_position(options.golem, asset, prices[0], options))
        lines += [*map(FirstPrice._make, prices[:1]), *prices[1:]]
    if len(positions) > 1:
        notes.append(f"the golem holds each asset at exposure {options.exposure:g} (--exposure)")
    refused = f"; refused {lines_text([table.numbers[index] for index in bad])}" if bad else ""
    notes.append(
        f"read {plural(len(lines), 'price')} of {abridged(sorted(series)) or 'no asset'}{refused}"
    )

    for index in bad:
        written = stamps.at_ms[index]
        at_ms = None if written is None else bar.close_of(written)
        price = table.original(index) if index in table.ragged else bad[index]
        event: dict[str, object] = {
            "type": "market.price",
            "ts": ts_field(at_ms, stamps.text[index]),
            "golem": options.golem,
            "asset": assets[index] or None,
            "price": price,
        }
        lines.append(table.refused(index, at_ms, event))
    return oldest_first(positions + lines)


def _price_column(table: Table, options: ReadOptions) -> int:
    usual = columns.BID if has_only_ticks(table, options) else columns.CLOSE + columns.PRICE
    found = table.find_all(columns.flag_or(options.price_column, usual))
    if not found:
        raise UnreadableFile("no column holds the price; name it with --price-column")
    # Names that differ only in their unit have the same key, so the flag's spelling decides.
    exact = [at for at in found if table.header[at].strip() == options.price_column]
    twins = [at for at in found if table.keys[at] == table.keys[found[0]]]
    if not exact and any(table.cells(at) != table.cells(found[0]) for at in twins):
        raise UnreadableFile(
            f"the columns {abridged([table.name(at) for at in twins])} could each be the price; "
            "choose one with --price-column"
        )
    return (exact or found)[0]


def _are_bars(table: Table, column: int, options: ReadOptions) -> bool:
    return bool(
        options.bar
        or options.stamp == "open"
        or table.keys[column] in columns.CLOSE
        or (table.find(columns.OPEN) is not None and table.find(columns.HIGH) is not None)
    )


def _note_unknown_words(table: Table, notes: list[str]) -> None:
    """A trade log in another language has a time and a price too, and words that say more."""
    unknown = [
        table.name(column)
        for column, key in enumerate(table.keys)
        if key and key not in columns.KNOWN and table.rows[0][column].strip().isalpha()
    ]
    if unknown and not table.layout_name:
        notes.append(
            f"warning: did not understand or use {abridged(unknown)}; if these rows are trades, "
            "say what the columns hold in a [layouts.NAME] table of daimon.toml"
        )


def _marks_close(table: Table, stamps: TimeColumn, options: ReadOptions) -> bool:
    if options.stamp:
        return options.stamp == "close"
    named = table.keys[stamps.column] in columns.CLOSE_TIME
    return named or _end_just_short(stamps)


def _end_just_short(stamps: TimeColumn) -> bool:
    times = [at_ms for at_ms in stamps.at_ms if at_ms is not None]
    return 2 * sum(round_close(at_ms) != at_ms for at_ms in times[:100]) > max(len(times[:100]), 1)


def _rounded(stamps: TimeColumn) -> TimeColumn:
    if not _end_just_short(stamps):
        return stamps
    return stamps._replace(at_ms=[at and round_close(at) for at in stamps.at_ms])


def _bar_size(
    table: Table, stamps: TimeColumn, assets: list[str | None], options: ReadOptions
) -> BarSize:
    if options.bar:
        return parse_bar(options.bar)
    if stated := _stated_bar(table, stamps, options):
        return stated
    times = defaultdict(set)
    for asset, at_ms in zip(assets, stamps.at_ms, strict=True):
        if at_ms is not None:
            times[asset].add(at_ms)
    steps = [step for series in times.values() for step in _steps(sorted(series))]
    if size := infer_bar(steps):
        return size
    if not steps and all(at % DAY_MS == 0 for series in times.values() for at in series):
        return BarSize(DAY_MS)
    raise UnreadableFile(
        f"the times from line {table.numbers[0]} ({stamps.text[0]:.40}) on are too few or too "
        "uneven to show how long a bar is; give --bar, such as --bar 1h, or --stamp close "
        "if each price was known at the time on its row"
    )


def _stated_bar(table: Table, opens: TimeColumn, options: ReadOptions) -> BarSize | None:
    """The bar size of a file that gives both ends of each bar, which no gap can distort."""
    if table.find(columns.CLOSE_TIME) is None:
        return None
    try:
        closes = read_times(table, columns.CLOSE_TIME, options, [])
    except UnreadableFile:
        return None
    ends = zip(opens.at_ms, _rounded(closes).at_ms, strict=True)
    return infer_bar(close - start for start, close in ends if start and close)


def _steps(times: Iterable[int]) -> list[int]:
    return [later - earlier for earlier, later in pairwise(times)]


def _parse_rows(
    table: Table,
    column: int,
    stamps: TimeColumn,
    assets: list[str | None],
    options: ReadOptions,
    notes: list[str],
) -> tuple[dict[str, list[PriceRow]], dict[int, float | str]]:
    """Each asset's good rows, oldest first; and the bad rows, with the price that each gives."""
    order = time_order(stamps, notes)
    if has_only_ticks(table, options):
        prices = mid_prices(table, order, options, notes)
    else:
        prices = read_numbers(table, column, options, notes)
    opens = _optional(table, table.find(columns.OPEN), 1 / _LARGEST, options, notes)
    highs = _optional(table, table.find(columns.HIGH), 1 / _LARGEST, options, notes)
    lows = _optional(table, table.find(columns.LOW), 1 / _LARGEST, options, notes)
    volumes = _optional(table, _volume_column(table), 0, options, notes)

    series: dict[str, list[PriceRow]] = defaultdict(list)
    bad: dict[int, float | str] = {}
    for i in order:
        asset = assets[i]
        at_ms = stamps.at_ms[i]
        price = prices[i]
        if asset is None:
            continue
        if price is None or not abs(price) <= _LARGEST:
            bad[i] = table.rows[i][column].strip()
        elif price < 1 / _LARGEST or at_ms is None or not asset or i in table.ragged:
            bad[i] = price
        else:
            series[asset].append(
                PriceRow(at_ms, price, opens[i], highs[i], lows[i], volumes[i], table.numbers[i], i)
            )
    return adjust_for_splits(table, column, series, options, notes), bad


def _optional(
    table: Table, column: int | None, least: float, options: ReadOptions, notes: list[str]
) -> Values:
    values = [
        value if value is not None and least <= value <= _LARGEST else None
        for value in read_numbers(table, column, options, notes)
    ]
    if column is not None and None in values:
        lacking = [n for n, value in zip(table.numbers, values, strict=True) if value is None]
        notes.append(f"left out {table.name(column)} on {lines_text(lacking)}: no usable number")
    return values


def _volume_column(table: Table) -> int | None:
    """Volume in the asset itself, where a file gives it in both currencies of a pair."""
    symbol = columns.key(mode(table.cells(table.find(columns.SYMBOL))))
    volumes = {
        at: key.removeprefix("volume")
        for at, name in enumerate(table.header)
        if (key := "".join(filter(str.isalnum, name.lower()))).startswith("volume")
    }
    base = [at for at, unit in volumes.items() if unit and symbol.startswith(unit)]
    return next(iter([*base, *table.find_all(columns.VOLUME), *volumes]), None)


def _note_gaps(asset: str, quotes: list[PriceRow], notes: list[str]) -> None:
    steps = _steps(quote.at_ms for quote in quotes)
    size = infer_bar(steps)
    if size and (gaps := [step for step in steps if step > 1.5 * size.span_ms]):
        after = quotes[steps.index(max(gaps))].at_ms
        notes.append(
            f"{asset} has {plural(len(gaps), 'gap')}, left unfilled; "
            f"the longest step is {span_text(max(gaps))}, from {to_iso(after)}"
        )


def _events(asset: str, quotes: list[PriceRow], bar: BarSize, options: ReadOptions) -> list[Line]:
    peg = None if options.peg is None else float(options.peg)
    lines = []
    for quote in quotes:
        at_ms = bar.close_of(quote.at_ms)
        event = Price(
            ts=to_iso(at_ms),
            golem=options.golem,
            asset=asset,
            price=quote.price,
            high=quote.high,
            low=quote.low,
            volume=quote.volume,
            peg=peg,
        )
        lines.append(Line(at_ms, _encode(event), quote.number))
    return lines


def _finished(prices: list[Line], notes: list[str]) -> list[Line]:
    now_ms = time.time() * 1_000
    if open_bars := [line.number for line in prices if (line.at_ms or 0) > now_ms]:
        notes.append(f"left out {lines_text(open_bars)}: unfinished, as the close is in the future")
    return prices[: len(prices) - len(open_bars)]


def _position(golem: str, asset: str, first: Line, options: ReadOptions) -> Line:
    ts = to_iso(first.at_ms or 0)
    event = Position(ts=ts, golem=golem, asset=asset, exposure=float(options.exposure))
    return Line(first.at_ms, _encode(event), 0)
