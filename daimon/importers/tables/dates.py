"""Calendar dates as people write them. Whether day or month comes first is never guessed."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from unicodedata import normalize

from daimon.importers.tables.layout import DateOrder
from daimon.schemas.errors import UnreadableFile

_PART = re.compile(r"\d+|[^\W\d_]+")
_NOISE = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=sep)t\b")
_WORDS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def read_dates(
    first_lines: Mapping[str, int],
    order: DateOrder | None,
    usual: DateOrder | None,
    notes: list[str],
) -> dict[str, date]:
    """Read a column's distinct dates, each given with its first line. Bad ones are left out.

    `order` comes from --date-order. `usual` is the layout's default, which the dates may overrule.
    """
    readings = {text: _readings(text, order) for text in first_lines}
    # A date such as 2024-02-01 or 1 Feb 2024 reads the same in every order and shows nothing.
    order_dependent = {
        text: found
        for text, found in readings.items()
        if found and (len(found) < len(_WORDS) or len(set(found.values())) > 1)
    }
    if order_dependent:
        if not order and usual and all(usual in found for found in order_dependent.values()):
            order = usual
        order = order or _settle(order_dependent, first_lines)
        notes.append(
            f"dates such as {next(iter(order_dependent))} are {_WORDS[order]} (--date-order)"
        )
    order = order or "ymd"
    return {text: found[order] for text, found in readings.items() if order in found}


def _settle(
    order_dependent: dict[str, dict[DateOrder, date]], lines: Mapping[str, int]
) -> DateOrder:
    def only(one: DateOrder, other: DateOrder) -> list[str]:
        return [
            text for text, found in order_dependent.items() if one in found and other not in found
        ]

    best, *rivals = sorted(
        _WORDS, key=lambda o: -sum(o in found for found in order_dependent.values())
    )
    for rival in rivals:
        ours = only(best, rival)
        theirs = only(rival, best)
        if len(ours) > 5 * len(theirs):
            continue  # The odd date that disagrees is a bad row.
        flags = f"say which with --date-order {best} or --date-order {rival}"
        if theirs:
            raise UnreadableFile(
                f"line {lines[ours[0]]}: {ours[0]!r} is {_WORDS[best]}, but on line "
                f"{lines[theirs[0]]} {theirs[0]!r} is {_WORDS[rival]}; {flags}"
            )
        for text, found in order_dependent.items():
            if found.get(best) != found.get(rival):
                raise UnreadableFile(
                    f"line {lines[text]}: the date {text!r} is ambiguous between day and month: "
                    f"it may be {found[best]} or {found[rival]}; {flags}"
                )
    return best


def _readings(text: str, asked: DateOrder | None) -> dict[DateOrder, date]:
    """The date that `text` is in each order that makes it one."""
    parts = _PART.findall(_NOISE.sub("", normalize("NFKC", text).lower()))
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) == 2 and any(len(part) == 4 and part.isdigit() for part in parts):
        parts = [*sorted(parts, key=lambda part: len(part) != 4 or not part.isdigit()), "1"]
    if len(parts) != 3:
        return {}
    a, b, c = parts
    layouts: dict[DateOrder, tuple[str, str, str]] = {
        "dmy": (c, b, a),
        "mdy": (c, a, b),
        "ymd": (a, b, c),
    }
    if len(a) == 4 and a.isdigit():
        layouts = dict.fromkeys(_WORDS, layouts["ymd"])
    elif not a.isdigit():
        layouts = dict.fromkeys(_WORDS, layouts["mdy"])
    elif not b.isdigit():
        layouts = dict.fromkeys(_WORDS, layouts["dmy"])
    elif "-" not in text and asked != "ymd":
        del layouts["ymd"]  # A two-digit year comes first only in shortened ISO dates.
    return {order: found for order, layout in layouts.items() if (found := _date(*layout))}


def _date(year: str, month: str, day: str) -> date | None:
    year_code = "%y" if len(year) == 2 else "%Y"
    month_code = "%m" if month.isdigit() else "%B" if len(month) > 3 else "%b"
    written = f"{year} {month} {day}"
    try:
        found = datetime.strptime(written, f"{year_code} {month_code} %d").replace(tzinfo=UTC)
    except ValueError:
        return None
    return found.date() if found.year >= 1800 else None
