"""Tells from its content what a file is, and hands it to the reader for that."""

import re
from pathlib import Path

from daimon.importers.delimited import read_delimited
from daimon.importers.event_files import read_events
from daimon.importers.options import ReadOptions
from daimon.importers.prices import read_prices
from daimon.importers.reading import Reading
from daimon.importers.unpack import load, to_utf8
from daimon.schemas.errors import UnreadableFile

_JSON = re.compile(rb'\A\s*[{\[]|(?:\A|[\r\n])[ \t]*\{\s*"[^"]')


def read_file(path: str | Path, options: ReadOptions) -> Reading:
    notes: list[str] = []
    try:
        data = to_utf8(load(path), notes)
        if not data.strip() or _JSON.search(data):
            return Reading(read_events(data, notes), notes)
        table = read_delimited(data, options, notes)
        return Reading(
            read_prices(table, Path(path).stem, options, notes) if table.rows else [], notes
        )
    except UnreadableFile as error:
        raise UnreadableFile(f"{path}: {error}") from None
