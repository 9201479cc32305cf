"""Finds the table in JSON that is an export rather than events."""

import json
import re
from typing import Any

from daimon.importers import columns
from daimon.importers.event_files import read_events
from daimon.importers.headerless import looks_like_data, name_columns
from daimon.importers.numerals import parse_number
from daimon.importers.options import ReadOptions
from daimon.importers.reading import some
from daimon.importers.table import Table
from daimon.importers.unpack import is_utf8
from daimon.schemas.errors import UnreadableFile

_EVENT_TYPE = re.compile(rb'"type"\s*:\s*"(?:market|strategy|mortality|memory)\.')
#: What `type` means in an export. With any other value a record is an event, if a mistyped one.
_TRADE_WORDS = re.compile(r"none|.*(buy|sell|long|short|limit|maker|stop).*|market|spot|trade")
_ENVELOPES = ("data", "result", "results", "candles", "bars", "klines", "list", "trades", "values")
_DEEPEST_ENVELOPE = 3
#: Comment lines, code fences and trailing commas.
_LENIENCIES = re.compile(rb"^[ \t]*+(?://|```).*|,(?=\s*+[\]}])", re.MULTILINE)
_EXPORT = re.compile(rb'\A\s*+\[\s*+\[\s*+"?\d{9}|"strategy"\s*+:\s*+\{')


def read_json_table(data: bytes, options: ReadOptions, notes: list[str]) -> Table | None:
    """The export in `data`; None if it is events, or anything else to be treated as such."""
    if _EVENT_TYPE.search(data):
        return None
    document = _parse(data) or _parse(_LENIENCIES.sub(b"", data))
    if document is None and _EXPORT.search(data):
        raise UnreadableFile("this export is not valid JSON, and may be cut short; save it again")
    if document is None:
        return _from_lines(data, options, notes)
    if isinstance(document, dict) and isinstance(document.get("strategy"), dict):
        return _from_backtest(document["strategy"], options)
    return _from_document(document, options, notes, _DEEPEST_ENVELOPE)


def _parse(data: bytes) -> Any:
    # Not msgspec: Python and pandas write NaN, which should spoil one row and not the file.
    try:
        return json.loads(data.decode("utf-8" if is_utf8(data) else "cp1252", "replace"))
    except (ValueError, RecursionError):
        return None


def _from_lines(data: bytes, options: ReadOptions, notes: list[str]) -> Table | None:
    lines = read_events(data, [])
    records = [_parse(line.payload) or line.payload.decode(errors="replace") for line in lines]
    table = _from_list(records, options, notes)
    if table:
        table.numbers = [line.number for line in lines]
    return table


def _from_backtest(strategies: dict[str, Any], options: ReadOptions) -> Table | None:
    """freqtrade's results, which hold each strategy's trades beside its starting balance."""
    names = [
        name
        for name, result in strategies.items()
        if isinstance(result, dict) and isinstance(result.get("trades"), list)
    ]
    if not names:
        return None
    name = options.strategy or (names[0] if len(names) == 1 else None)
    if name not in names:
        raise UnreadableFile(f"the backtest holds {some(names)}; choose one with --strategy")
    result = strategies[name]
    table = _from_records(result["trades"])
    table.strategy = name
    balance = parse_number(str(result.get("starting_balance")), "point")
    table.capital = balance if balance and balance > 0 else None
    return table


def _from_document(
    document: Any, options: ReadOptions, notes: list[str], depth: int
) -> Table | None:
    if isinstance(document, list):
        return _from_list(document, options, notes)
    if not isinstance(document, dict) or not depth or "golem" in document:
        return None
    if table := _from_frame(document, options):
        return table
    # An API's answer, saved whole.
    for name, inner in document.items():
        wraps = depth < _DEEPEST_ENVELOPE or name.lower() in _ENVELOPES or "Series" in name
        if wraps and (table := _from_document(inner, options, notes, depth - 1)):
            return table
    return None


def _from_list(items: list[Any], options: ReadOptions, notes: list[str]) -> Table | None:
    records = [item for item in items if isinstance(item, dict)]
    if records:
        if any(_is_event(record) for record in records):
            return None
        table = _from_records(items)
        return table if columns.kind_of(table.header, options) else None

    table = Table.of_values([], [])
    table.rows = [Table.texts(item if isinstance(item, list) else [item]) for item in items]
    table.numbers = list(range(1, len(items) + 1))
    if not any(looks_like_data(row) for row in table.rows[:20]):
        return None
    if columns.kind_of(table.rows[0], options):
        table.header = table.rows.pop(0)
        del table.numbers[0]
        table.square()
    else:
        name_columns(table, options, notes)
    return table


def _is_event(record: dict[str, Any]) -> bool:
    return "golem" in record or not _TRADE_WORDS.fullmatch(str(record.get("type"))[:40].lower())


def _from_records(items: list[Any]) -> Table:
    header = list({name: None for item in items if isinstance(item, dict) for name in item})
    return Table.of_values(
        header,
        ([*map(item.get, header)] if isinstance(item, dict) else [item] for item in items),
    )


def _from_frame(document: dict[str, Any], options: ReadOptions) -> Table | None:
    """The shapes that pandas writes, and CoinGecko's lists of times and values."""
    values = list(document.values())
    if _are_lists(document.get("data")) and isinstance(document.get("columns"), list):
        header, rows = [str(name) for name in document["columns"]], document["data"]
        if isinstance(index := document.get("index"), list) and len(index) == len(rows):
            header, rows = ["", *header], [[at, *row] for at, row in zip(index, rows, strict=True)]
        table = Table.of_values(header, rows)
    elif _are_lists(document.get("prices")):
        table = Table.of_values(["time", "price"], document["prices"])
    elif values and all(isinstance(value, dict) for value in values):
        if columns.find(list(document), columns.CLOSE + columns.PRICE + columns.PNL) is None:
            table = _from_records([{"": at, **row} for at, row in document.items()])
        else:
            times = {at: None for column in values for at in column}
            rows = [[at, *(column.get(at) for column in values)] for at in times]
            table = Table.of_values(["", *document], rows)
    else:
        lists = {name: value for name, value in document.items() if isinstance(value, list)}
        if len({len(value) for value in lists.values()}) != 1:
            return None
        table = Table.of_values(list(lists), zip(*lists.values(), strict=True))
    return table if columns.kind_of(columns.with_index(table.header), options) else None


def _are_lists(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, list) for item in value)
