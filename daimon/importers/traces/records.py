"""Cuts a file of traces into JSON values.

Unlike events, these may be of any size, and what is not JSON must not be passed on as it is.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from daimon.importers.tables.json_exports import parse_leniently
from daimon.importers.traces.events import Location, Malformed

#: Where a record may begin, however the one before it ended.
_RECORD_START = re.compile(r"^(?=[\ufeff\x1e]?[{\[])", re.MULTILINE)
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]|(?://|```).*+)*+")

_decode = json.JSONDecoder(strict=False).raw_decode


class JsonRecord(NamedTuple):
    location: Location
    #: A `Malformed` if it is not JSON.
    value: Any


def entries_in(text: str) -> list[JsonRecord]:
    """The items of an array, one document, or JSON Lines and documents one after another."""
    try:
        document = parse_leniently(text)
    except (ValueError, RecursionError):
        return list(_one_by_one(text.replace("\r\n", "\n").replace("\r", "\n")))
    if not isinstance(document, list):
        return [JsonRecord(Location(1, "line 1"), document)]
    return [JsonRecord(Location(n, f"item {n}"), item) for n, item in enumerate(document, 1)]


def _one_by_one(text: str) -> Iterator[JsonRecord]:
    number = 1
    for piece in _RECORD_START.split(text):
        at = 0
        counted = 0
        while (between := _BETWEEN.match(piece, at)) and (at := between.end()) < len(piece):
            number += piece.count("\n", counted, at)
            counted = at
            try:
                value, at = _decode(piece, at)
            except (ValueError, RecursionError):
                value = _leniently(piece[at:])
                at = len(piece)
            yield JsonRecord(Location(number, f"line {number}"), value)
        number += piece.count("\n", counted)


def _leniently(text: str) -> Any:
    try:
        return parse_leniently(text)
    except (ValueError, RecursionError):
        return Malformed("tool", "it is not JSON, and may be cut short")
