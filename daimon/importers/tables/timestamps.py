"""Reads a table's column of times: epochs, ISO 8601, and dates with a clock and zone."""

import re
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

from daimon.importers.tables import columns
from daimon.importers.tables.dates import read_dates
from daimon.importers.tables.table import Table
from daimon.importers.tables.timezones import fixed_zone, repeated_hour_rows, zone_of
from daimon.schemas.errors import InvalidInput, UnreadableFile
from daimon.schemas.times import to_ms

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+][\d:]+)?)?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(?:[T ;]?(\d{4}|\d{6})|[T ;](\d{9}))?(Z?)")
_DATE_AS_FLOAT = re.compile(r"\d{8}\.0+|\d\.\d{6,}E\+?0?7")
_EPOCH = re.compile(r"-?\d{9,19}(?:[.,]\d+)?|\d(?:[.,]\d+)?E\+?\d\d?")
_GROUPED = re.compile(r"(\d{1,3}([,.'\s])\d{3}(?:\2\d{3}){1,5})([.,]0+)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+?\d\d?", re.IGNORECASE)
_SERIAL = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
#: The clock after a date, its half of the day, and whatever follows, which must be a zone.
_CLOCK = re.compile(
    r"(?:^|[T\s_;,])(\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|(?=[-\s]?[AP]M)))"
    r"[-\s]?(?:([AP])\.?M\.?)?\s*(.*)$"
)
_SERIAL_ZERO = datetime.combine(date(1899, 12, 30), time())


class TimeColumn(NamedTuple):
    """`at_ms` has None for each row whose `text` is no time."""

    column: int
    text: list[str]
    at_ms: list[int | None]


def read_times(table: Table, names: columns.Names) -> TimeColumn:
    """Read the first column among `names` that holds times."""
    failure = UnreadableFile("no column holds the time; name it with --time-column")
    for column in table.find_all(names):
        text = _with_clock(table, column)
        filled = [cell for cell in text if cell]
        where = f"line {table.numbers[0]}: {table.name(column)} is {text[0][:60]!r}"
        if filled and all(_ROUNDED.fullmatch(cell) for cell in filled):
            failure = UnreadableFile(
                f"{where}, a time that a spreadsheet has rounded; export the file again"
            )
            continue
        attempt = table.muted()
        at_ms = _read(attempt, column, text)
        if any(at is not None for at in at_ms):
            table.notes += attempt.notes
            return TimeColumn(column, text, at_ms)
        failure = UnreadableFile(
            f"{where}, and no row there holds a date or an epoch; "
            "name the right column with --time-column"
        )
    raise failure


def _with_clock(table: Table, column: int) -> list[str]:
    """A column of dates, joined with the time of day if that has a column of its own."""
    cells = table.cells(column)
    name = table.keys[column]
    # `Exit Date` goes with `Exit Time`, and any date with a plain `Time`.
    others = table.find_all((name.replace("date", "time"), *columns.CLOCK))
    other = next((at for at in others if at != column), None)
    if other is None or any(":" in cell for cell in cells[:20]):
        return cells
    clocks = table.cells(other)
    if ("date" in name or table.keys[other] == "clock") and all(
        re.fullmatch(r"\d{6}", clock) for clock in clocks[:20]
    ):
        clocks = [f"{clock[:2]}:{clock[2:4]}:{clock[4:]}" for clock in clocks]
    if not any(_CLOCK.match(clock.upper()) for clock in clocks[:20]) or _EPOCH.match(cells[0]):
        return cells
    return [f"{day} {clock or '?'}" for day, clock in zip(cells, clocks, strict=True)]


def _read(table: Table, column: int, cells: list[str]) -> list[int | None]:
    # A stray number in a column of dates is a bad row, not a day count.
    serial = 2 * sum(bool(_SERIAL.fullmatch(cell)) for cell in cells[:50]) > len(cells[:50])
    moments = [_moment(cell, serial) for cell in cells]

    first_lines: dict[str, int] = {}
    for moment, number in zip(moments, table.numbers, strict=True):
        if isinstance(moment, tuple):
            first_lines.setdefault(moment[0], number)
    dates = read_dates(first_lines, table.options.date_order, table.layout.date_order, table.notes)
    dated = [_dated(moment, dates) if isinstance(moment, tuple) else moment for moment in moments]

    local = {at: m for at, m in enumerate(dated) if isinstance(m, datetime) and m.tzinfo is None}
    zone: tzinfo | None = None
    if local:
        zone = zone_of(table, column)
        repeated = repeated_hour_rows(table, local, zone)
        for at, clock_time in local.items():
            dated[at] = clock_time.replace(tzinfo=zone, fold=int(at in repeated))

    forms: Counter[str] = Counter()
    times_ms: list[int | None] = []
    for known in dated:
        if isinstance(known, int | float):
            forms[_unit(known)] += 1
        try:
            times_ms.append(None if known is None else to_ms(known))
        except InvalidInput:
            times_ms.append(None)

    name = table.name(column)
    if forms:
        table.note(f"{name} holds epochs in {' and '.join(sorted(forms))}")
    if serial:
        table.note(f"{name} holds a spreadsheet's day counts")
    if zone:
        table.note(f"{name} has no time zone; took it as {zone} (--timezone)")
    return times_ms


def _moment(cell: str, serial: bool) -> datetime | int | float | tuple[str, time] | None:
    """Parse a datetime or an epoch, or else split the cell into unparsed date text and a time."""
    if len(cell) > 80:
        return None
    try:
        if _ISO.fullmatch(cell):
            return datetime.fromisoformat(cell)
        text = normalize("NFKC", cell).upper().strip("'=\"\ufeff")
        if _DATE_AS_FLOAT.fullmatch(text):
            text = f"{Decimal(text):.0f}"
        if compact := _COMPACT.fullmatch(text):
            day, seconds, milliseconds, utc = compact.groups("")
            digits = f"{milliseconds[:6]}.{milliseconds[6:]}" if milliseconds else seconds
            return day, time.fromisoformat(f"{digits or '00'}{utc}")
        if grouped := _GROUPED.fullmatch(text):
            text = re.sub(r"\D", "", grouped[1])
        if _EPOCH.fullmatch(text):
            epoch = Decimal(text.replace(",", "."))
            return int(epoch) if epoch == int(epoch) else float(epoch)
        if serial and _SERIAL.fullmatch(text):
            return _SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        clock = _CLOCK.search(text)
        return (text[: clock.start()], _time(*clock.groups(""))) if clock else (text, time())
    except ValueError:
        return None


def _dated(parts: tuple[str, time], dates: dict[str, date]) -> datetime | None:
    text, clock = parts
    return datetime.combine(dates[text], clock) if text in dates else None


@lru_cache(maxsize=2_000)
def _time(digits: str, half: str, zone_name: str) -> time:
    """Raises `ValueError` if there is no such time or zone."""
    hour, colon, rest = digits.partition(":")
    found = time.fromisoformat(f"{hour:0>2}{colon}{rest}")
    if half:
        # Some tools write the first hour of a 12-hour clock as 0.
        twelve = datetime.strptime(f"{found.hour or 12} {half}M", "%I %p").replace(tzinfo=UTC)
        found = found.replace(hour=twelve.hour)
    zone = fixed_zone(zone_name)
    if zone_name and zone is None:
        raise ValueError("unknown time zone")
    return found.replace(tzinfo=zone)


def _unit(epoch: float) -> str:
    units = ((1e11, "seconds"), (1e14, "milliseconds"), (1e17, "microseconds"))
    return next((unit for limit, unit in units if abs(epoch) < limit), "nanoseconds")


def time_order(times_ms: TimeColumn, notes: list[str]) -> list[int]:
    """Row indices, oldest first. Ties are reversed too if the file runs newest first."""
    times = [at_ms for at_ms in times_ms.at_ms if at_ms is not None]
    back = sum(earlier > later for earlier, later in pairwise(times))
    forward = sum(earlier < later for earlier, later in pairwise(times))
    if back:
        order = "out of order" if forward else "newest first"
        notes.append(f"rows are {order}; sorted them oldest first")
    indices = range(len(times_ms.at_ms))
    return sorted(
        indices[::-1] if back > forward else indices, key=lambda i: times_ms.at_ms[i] or 0
    )
