"""Tells from its content what a file is, and hands it to the reader for that."""

import re
from pathlib import Path

from daimon.importers import columns
from daimon.importers.columnar import read_columnar
from daimon.importers.delimited import read_delimited, unknown_columns
from daimon.importers.event_files import read_events
from daimon.importers.fills import read_fills
from daimon.importers.frames import flatten
from daimon.importers.json_tables import read_json_table
from daimon.importers.names import trader
from daimon.importers.options import ReadOptions
from daimon.importers.prices import read_prices
from daimon.importers.reading import Line, Reading, some
from daimon.importers.table import Table
from daimon.importers.trades import read_trades
from daimon.importers.unpack import load, to_utf8
from daimon.schemas.errors import UnreadableFile

_OPENS_AS_JSON = re.compile(rb"(?:\s*+(?://|```).*+)*+\s*+(?:\{|\[\s*+[\[\]{\"\d])")
_OBJECT_LINE = re.compile(rb'[\r\n][ \t]*+\{\s*+"[^"]')
_TYPE_FIELD = re.compile(rb'"type"\s*+:')


def read_file(path: str | Path, options: ReadOptions) -> Reading:
    piped = str(path) == "-"
    stem = None if piped else Path(path).name.partition(".")[0]
    notes: list[str] = []
    try:
        return Reading(_read(load(path), stem, options, notes), notes)
    except UnreadableFile as error:
        raise UnreadableFile(f"{'standard input' if piped else path}: {error}") from None


def _read(data: bytes, stem: str | None, options: ReadOptions, notes: list[str]) -> list[Line]:
    table = read_columnar(data)
    if table is None:
        data = to_utf8(data, notes)
        if not data.strip():
            return []
        if _is_json(data):
            table = read_json_table(data, options, notes)
        else:
            table = read_delimited(data, options, notes)
    if table is None:
        return read_events(data, notes)
    return _interpret(table, stem, options, notes)


def _is_json(data: bytes) -> bool:
    if _OPENS_AS_JSON.match(data):
        return True
    # The first line may be the bad one; but one stray object does not make a table JSON.
    objects = len(_OBJECT_LINE.findall(data))
    return objects > 0 and bool(_TYPE_FIELD.search(data) or 2 * objects >= data.count(b"\n"))


def _interpret(
    table: Table, stem: str | None, options: ReadOptions, notes: list[str]
) -> list[Line]:
    flatten(table)
    if not table.rows:
        notes.append("the table has no rows")
        return []
    match columns.kind_of(table.header, options):
        case "prices":
            return read_prices(table, stem, options, notes)
        case "trades":
            return read_trades(table, trader(table, stem, options, notes), options, notes)
        case "fills":
            return read_fills(table, trader(table, stem, options, notes), options, notes)
        case None:
            raise unknown_columns(f"the columns are {some(table.header, 20)}", options)
