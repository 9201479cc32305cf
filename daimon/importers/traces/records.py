"""Cuts a file of traces into JSON values.

Unlike events, these may be of any size, and what is not JSON must not be passed on as it is.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from daimon.importers.json_tables import parse_leniently
from daimon.importers.traces.lines import Malformed, Place

#: Where a record may begin, however the one before it ended.
_RECORD_START = re.compile(r"^(?=[\ufeff\x1e]?[{\[])", re.MULTILINE)
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]|(?://|```).*+)*+")

_decode = json.JSONDecoder(strict=False).raw_decode


class Entry(NamedTuple):
    place: Place
    #: A `Malformed` if it is not JSON.
    value: Any


def entries_in(text: str) -> list[Entry]:
    """The items of an array, one document, or JSON Lines and documents one after another."""
    try:
        document = parse_leniently(text)
    except (ValueError, RecursionError):
        return list(_one_by_one(text.replace("\r\n", "\n").replace("\r", "\n")))
    if not isinstance(document, list):
        return [Entry(Place(1, "line 1"), document)]
    return [Entry(Place(n, f"item {n}"), item) for n, item in enumerate(document, 1)]


def _one_by_one(text: str) -> Iterator[Entry]:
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
            yield Entry(Place(number, f"line {number}"), value)
        number += piece.count("\n", counted)


def _leniently(text: str) -> Any:
    try:
        return parse_leniently(text)
    except (ValueError, RecursionError):
        return Malformed("tool", "it is not JSON, and may be cut short")
