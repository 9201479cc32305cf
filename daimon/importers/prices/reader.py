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
from daimon.importers.reading import FirstPrice, Line, abridged, lines_text, plural, time_key
from daimon.importers.tables import columns
from daimon.importers.tables.numbers import LARGEST, Values, read_numbers
from daimon.importers.tables.symbols import read_assets
from daimon.importers.tables.table import Table, ts_field
from daimon.importers.tables.timestamps import TimeColumn, read_times, time_order
from daimon.schemas.errors import UnreadableFile
from daimon.schemas.events import Position, Price
from daimon.schemas.times import DAY_MS, span_text, to_iso

_AS_WRITTEN = BarSize(0)
_encode = msgspec.json.Encoder().encode


def read_prices(table: Table, file: Path | None) -> list[Line]:
    """Prices oldest first; with a golem, after a position in each asset."""
    names = columns.flag_or(
        table.options.time_column, columns.OPEN_TIME + columns.TIME + columns.CLOSE_TIME
    )
    times = read_times(table, names)
    column = _price_column(table)
    assets = read_assets(table)
    if assets and not any(assets):
        assets = [asset_from_name(file, table.options.files, table.notes)] * len(assets)
    source = table.name(column)
    if has_only_ticks(table):
        source = f"midway between {source} and the ask"
    table.note(f"the time is {table.name(times.column)} and the price is {source}")

    are_bars = _are_bars(table, column)
    bar = _AS_WRITTEN
    if not are_bars:
        table.note("prices are snapshots, stamped as written (--stamp open if they are bars)")
        _note_unknown_words(table)
    elif _marks_close(table, times):
        table.note("times are the close of each bar, so prices are stamped as written (--stamp)")
        times = _rounded(times)
    else:
        bar = _bar_size(table, times, assets)
        table.note(
            f"times are the open of {bar} bars, so each price is stamped at its close, "
            f"{bar} later (--bar, --stamp)"
        )

    series, bad = _parse_rows(table, column, times, assets)
    positions = []
    lines = []
    for asset, quotes in sorted(series.items()):
        if are_bars:
            quotes = drop_duplicates(quotes, table.notes)
            _note_gaps(asset, quotes, table.notes)
        prices = _events(asset, quotes, bar, table.options)
        prices = _finished(prices, table.notes) if are_bars else prices
        if table.options.golem and prices:
            positions.append(_position(table.options.golem, asset, prices[0], table.options))
        lines += [*map(FirstPrice._make, prices[:1]), *prices[1:]]
    if len(positions) > 1:
        table.note(
            f"the golem holds each asset at exposure {table.options.exposure:g} (--exposure)"
        )
    refused = f"; refused {lines_text([table.numbers[index] for index in bad])}" if bad else ""
    table.note(
        f"read {plural(len(lines), 'price')} of {abridged(sorted(series)) or 'no asset'}{refused}"
    )

    for index in bad:
        written = times.at_ms[index]
        at_ms = None if written is None else bar.close_of(written)
        price = table.original(index) if index in table.ragged else bad[index]
        event: dict[str, object] = {
            "type": "market.price",
            "ts": ts_field(at_ms, times.text[index]),
            "golem": table.options.golem,
            "asset": assets[index] or None,
            "price": price,
        }
        lines.append(table.refused(index, at_ms, event))
    return sorted(positions + lines, key=time_key)


def _price_column(table: Table) -> int:
    usual = columns.BID if has_only_ticks(table) else columns.CLOSE + columns.PRICE
    found = table.find_all(columns.flag_or(table.options.price_column, usual))
    if not found:
        raise UnreadableFile("no column holds the price; name it with --price-column")
    # Names that differ only in their unit have the same key, so the flag's spelling decides.
    exact = [at for at in found if table.header[at].strip() == table.options.price_column]
    twins = [at for at in found if table.keys[at] == table.keys[found[0]]]
    if not exact and any(table.cells(at) != table.cells(found[0]) for at in twins):
        raise UnreadableFile(
            f"the columns {abridged([table.name(at) for at in twins])} could each be the price; "
            "choose one with --price-column"
        )
    return (exact or found)[0]


def _are_bars(table: Table, column: int) -> bool:
    return bool(
        table.options.bar
        or table.options.stamp == "open"
        or table.keys[column] in columns.CLOSE
        or (table.has(columns.OPEN) and table.has(columns.HIGH))
    )


def _note_unknown_words(table: Table) -> None:
    """Warn of unknown text columns, since this may be a trade log in another language."""
    unknown = [
        table.name(column)
        for column, key in enumerate(table.keys)
        if key and key not in columns.KNOWN and table.rows[0][column].strip().isalpha()
    ]
    if unknown and not table.layout_name:
        table.note(
            f"warning: did not understand or use {abridged(unknown)}; if these rows are trades, "
            "say what the columns hold in a [layouts.NAME] table of daimon.toml"
        )


def _marks_close(table: Table, times: TimeColumn) -> bool:
    if table.options.stamp:
        return table.options.stamp == "close"
    named = table.keys[times.column] in columns.CLOSE_TIME
    return named or _ends_just_before_boundary(times)


def _ends_just_before_boundary(times: TimeColumn) -> bool:
    sample = [at_ms for at_ms in times.at_ms if at_ms is not None][:100]
    return 2 * sum(round_close(at_ms) != at_ms for at_ms in sample) > max(len(sample), 1)


def _rounded(times: TimeColumn) -> TimeColumn:
    if not _ends_just_before_boundary(times):
        return times
    return times._replace(at_ms=[at and round_close(at) for at in times.at_ms])


def _bar_size(table: Table, times: TimeColumn, assets: list[str | None]) -> BarSize:
    if table.options.bar:
        return parse_bar(table.options.bar)
    if stated := _stated_bar(table, times):
        return stated
    by_asset = defaultdict(set)
    for asset, at_ms in zip(assets, times.at_ms, strict=True):
        if at_ms is not None:
            by_asset[asset].add(at_ms)
    steps = [step for series in by_asset.values() for step in _steps(sorted(series))]
    if size := infer_bar(steps):
        return size
    if not steps and all(at % DAY_MS == 0 for series in by_asset.values() for at in series):
        return BarSize(DAY_MS)
    raise UnreadableFile(
        f"the times from line {table.numbers[0]} ({times.text[0]:.40}) on are too few or too "
        "uneven to show how long a bar is; give --bar, such as --bar 1h, or --stamp close "
        "if each price was known at the time on its row"
    )


def _stated_bar(table: Table, opens: TimeColumn) -> BarSize | None:
    """The bar size of a file that gives both ends of each bar, which no gap can distort."""
    if not table.has(columns.CLOSE_TIME):
        return None
    try:
        closes = read_times(table.muted(), columns.CLOSE_TIME)
    except UnreadableFile:
        return None
    ends = zip(opens.at_ms, _rounded(closes).at_ms, strict=True)
    return infer_bar(close - start for start, close in ends if start and close)


def _steps(times: Iterable[int]) -> list[int]:
    return [later - earlier for earlier, later in pairwise(times)]


def _parse_rows(
    table: Table, column: int, times: TimeColumn, assets: list[str | None]
) -> tuple[dict[str, list[PriceRow]], dict[int, float | str]]:
    """Each asset's good rows, oldest first; and the bad rows, with the price that each gives."""
    order = time_order(times, table.notes)
    prices = mid_prices(table, order) if has_only_ticks(table) else read_numbers(table, column)
    opens = _optional(table, table.find(columns.OPEN), 1 / LARGEST)
    highs = _optional(table, table.find(columns.HIGH), 1 / LARGEST)
    lows = _optional(table, table.find(columns.LOW), 1 / LARGEST)
    volumes = _optional(table, _volume_column(table), 0)

    series: dict[str, list[PriceRow]] = defaultdict(list)
    bad: dict[int, float | str] = {}
    for i in order:
        asset = assets[i]
        at_ms = times.at_ms[i]
        price = prices[i]
        if asset is None:
            continue
        if price is None or not abs(price) <= LARGEST:
            bad[i] = table.rows[i][column].strip()
        elif price < 1 / LARGEST or at_ms is None or not asset or i in table.ragged:
            bad[i] = price
        else:
            series[asset].append(
                PriceRow(at_ms, price, opens[i], highs[i], lows[i], volumes[i], table.numbers[i], i)
            )
    return adjust_for_splits(table, column, series), bad


def _optional(table: Table, column: int | None, least: float) -> Values:
    values = [
        value if value is not None and least <= value <= LARGEST else None
        for value in read_numbers(table, column)
    ]
    if column is not None and None in values:
        lacking = [n for n, value in zip(table.numbers, values, strict=True) if value is None]
        table.note(f"left out {table.name(column)} on {lines_text(lacking)}: no usable number")
    return values


def _volume_column(table: Table) -> int | None:
    """Volume in the asset itself, where a file gives it in both currencies of a pair."""
    symbol = columns.key(mode(table.cells_of(columns.SYMBOL)))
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
