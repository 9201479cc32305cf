"""Periods that a query counts back from now, such as "two days ago". Days are those of UTC."""

import re
from typing import NamedTuple

import numpy as np

from daimon.processors.retrieval.memory.storage.index import Floats, Mask
from daimon.schemas.times import DAY_MS, HOUR_MS

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
#: The range of numbers that each word can mean.
_COUNTS = {word: (n, n) for n, word in enumerate(re.findall(r"\w+", _NUMBERS), 1)} | {
    "a couple of": (2, 3),
    "couple of": (2, 3),
    "a few": (2, 5),
    "few": (2, 5),
    "an": (1, 1),
    "a": (1, 1),
}
_UNIT_MS = {"hour": HOUR_MS, "day": DAY_MS, "week": 7 * DAY_MS, "month": 30 * DAY_MS}
_COUNT = rf"\d{{1,3}}|{'|'.join(_COUNTS)}"
_UNIT = "|".join(_UNIT_MS)
_PERIOD = re.compile(
    rf"""\b(?:
        (?P<ago>{_COUNT.replace(" ", "[ ]")})[ ](?P<unit>{_UNIT})s?[ ]ago
        | (?:the[ ](?:last|past)|past|last(?=[ ](?:\w+[ ]){{1,2}}(?:{_UNIT})s))
          [ ](?:(?P<count>{_COUNT.replace(" ", "[ ]")})[ ])?(?P<span>{_UNIT})s?\b(?![ ]of)
        | (?P<which>this|last)[ ](?P<calendar>week|month|year)\b(?![ ]of)
        | last[ ](?P<weekday>{"|".join(_WEEKDAYS)})
        | (?P<day>day[ ]before[ ]yesterday|yesterday|last[ ]night|today
          |this[ ](?:morning|afternoon|evening))
    )\b""",
    re.I | re.A | re.X,
)


class Period(NamedTuple):
    """A half-open interval: `until_ms` is excluded."""

    since_ms: int
    until_ms: int


def periods_in(text: str, now_ms: int) -> tuple[set[Period], str]:
    """Return the periods that `text` names, and `text` with those phrases removed."""
    return {_period(match, now_ms) for match in _PERIOD.finditer(text)}, _PERIOD.sub(" ", text)


def within(periods: set[Period], times_ms: Floats) -> Mask:
    """Return which of the times fall in any of the periods."""
    if not periods:
        return np.zeros(len(times_ms), np.bool_)
    begun = np.searchsorted(sorted(period.since_ms for period in periods), times_ms, "right")
    ended = np.searchsorted(sorted(period.until_ms for period in periods), times_ms, "right")
    return begun > ended


def _period(match: re.Match[str], now_ms: int) -> Period:
    found = {name: text.lower() for name, text in match.groupdict().items() if text}
    today = now_ms // DAY_MS
    weekday = (today + 3) % 7  # The epoch began on a Thursday.
    if "ago" in found:
        least, most = _count(found["ago"])
        if found["unit"] == "day":
            return _days(today - most, today - least)
        # "Two weeks ago" is not meant to the day.
        unit_ms = _UNIT_MS[found["unit"]]
        return Period(
            now_ms - most * unit_ms - unit_ms // 2, now_ms - least * unit_ms + unit_ms // 2
        )
    if "span" in found:
        _, most = _count(found.get("count", "one"))
        return Period(now_ms - most * _UNIT_MS[found["span"]], now_ms + 1)
    if "calendar" in found:
        first = _first_day(found["calendar"], today)
        if found["which"] == "this":
            return _days(first, today)
        return _days(_first_day(found["calendar"], first - 1), first - 1)
    if "weekday" in found:
        day = today - 1 - (weekday - 1 - _WEEKDAYS.index(found["weekday"])) % 7
        return _days(day, day)
    if found["day"] == "last night":
        return Period(today * DAY_MS - 6 * HOUR_MS, today * DAY_MS + 6 * HOUR_MS)
    day = today - {"day before yesterday": 2, "yesterday": 1}.get(found["day"], 0)
    return _days(day, day)


def _count(text: str) -> tuple[int, int]:
    return _COUNTS.get(text) or (int(text), int(text))


def _days(first: int, last: int) -> Period:
    return Period(first * DAY_MS, (last + 1) * DAY_MS)


def _first_day(unit: str, epoch_day: int) -> int:
    """Return the first day of the week, month or year that contains `epoch_day`."""
    if unit == "week":
        return epoch_day - (epoch_day + 3) % 7
    day = np.datetime64(epoch_day, "D")
    start = day.astype("datetime64[M]" if unit == "month" else "datetime64[Y]")
    return int(start.astype("datetime64[D]").astype(np.int64))
