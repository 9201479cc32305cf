"""Reads a table's column of times: epochs, ISO 8601, and dates with a clock and zone."""

import re
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from daimon.importers import columns
from daimon.importers.dates import read_dates
from daimon.importers.options import ReadOptions
from daimon.importers.table import Table
from daimon.schemas.errors import InvalidInput, UnreadableFile
from daimon.schemas.times import to_ms

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+][\d:]+)?)?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(?:[T ]?(\d\d)(\d\d)(\d\d)?(Z?))?")
_EPOCH = re.compile(r"-?\d{9,19}(?:[.,]\d+)?|\d(?:[.,]\d+)?E\+?\d\d?")
_GROUPED = re.compile(r"(\d{1,3}([,.'\s])\d{3}(?:\2\d{3}){1,5})([.,]0+)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+?\d\d?", re.IGNORECASE)
_SERIAL = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
_CLOCK = re.compile(
    r"(?:^|[T\s_])(\d\d?)(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?|(?=[-\s]?[AP]M))"
    r"[-\s]?(?:([AP])\.?M\.?)?\s*(.*)$"
)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s?([-+])(\d\d?):?(\d\d)?")
# Only abbreviations with one meaning: CST, IST and BST each have several.
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7,
    "CET": 1, "CEST": 2, "JST": 9, "KST": 9, "HKT": 8, "SGT": 8,
}  # fmt: skip
_LOCAL = re.compile(r"\b(?:[ECMP][SD]?T|CES?T|[JKIB]ST|HKT|SGT)\b|(?:UTC|GMT) ?[-+]\d+(?::\d\d)?")
_SERIAL_ZERO = datetime.combine(date(1899, 12, 30), time())


class Stamps(NamedTuple):
    """`at_ms` has None for each row whose `text` is no time."""

    column: int
    text: list[str]
    at_ms: list[int | None]


def read_stamps(
    table: Table, names: columns.Names, options: ReadOptions, notes: list[str]
) -> Stamps:
    """Read the first column among `names` that holds times."""
    failure = UnreadableFile("no column holds the time; name it with --time-column")
    for column in columns.find_all(table.header, names):
        text = _with_clock(table, column)
        filled = [cell for cell in text if cell]
        where = f"line {table.numbers[0]}: {table.name(column)} is {text[0][:60]!r}"
        if filled and all(_ROUNDED.fullmatch(cell) for cell in filled):
            failure = UnreadableFile(
                f"{where}, a time that a spreadsheet has rounded; export the file again"
            )
            continue
        found: list[str] = []
        at_ms = _read(table, column, text, options, found)
        if any(at is not None for at in at_ms):
            notes += found
            return Stamps(column, text, at_ms)
        failure = UnreadableFile(
            f"{where}, and no row there holds a date or an epoch; "
            "name the right column with --time-column"
        )
    raise failure


def _with_clock(table: Table, column: int) -> list[str]:
    """A column of dates, joined with the time of day if that has a column of its own."""
    cells = table.cells(column)
    other = table.find(("time", "zeit", "uhrzeit", "hour"))
    if other is None or other == column or any(":" in cell for cell in cells[:20]):
        return cells
    clocks = table.cells(other)
    if "date" in columns.key(table.header[column]) and all(
        re.fullmatch(r"\d{6}", clock) for clock in clocks[:20]
    ):
        clocks = [f"{clock[:2]}:{clock[2:4]}:{clock[4:]}" for clock in clocks]
    if not any(_CLOCK.match(clock.upper()) for clock in clocks[:20]) or _EPOCH.match(cells[0]):
        return cells
    return [f"{day} {clock or '?'}" for day, clock in zip(cells, clocks, strict=True)]


def _read(
    table: Table, column: int, cells: list[str], options: ReadOptions, notes: list[str]
) -> list[int | None]:
    # A stray number in a column of dates is a bad row, not a day count.
    serial = 2 * sum(bool(_SERIAL.fullmatch(cell)) for cell in cells[:50]) > len(cells[:50])
    moments = [_moment(cell, serial) for cell in cells]

    first_lines: dict[str, int] = {}
    for moment, number in zip(moments, table.numbers, strict=True):
        if isinstance(moment, tuple):
            first_lines.setdefault(moment[0], number)
    dates = read_dates(first_lines, options.date_order, notes)

    forms: Counter[str] = Counter()
    zone: tzinfo | None = None
    stamps: list[int | None] = []
    for moment in (_dated(m, dates) if isinstance(m, tuple) else m for m in moments):
        if isinstance(moment, datetime) and moment.tzinfo is None:
            zone = zone or _zone_of(table, column, options)
            moment = moment.replace(tzinfo=zone)
        elif isinstance(moment, int | float):
            forms[_unit(moment)] += 1
        try:
            stamps.append(None if moment is None else to_ms(moment))
        except InvalidInput:
            stamps.append(None)

    name = table.name(column)
    if forms:
        notes.append(f"{name} holds epochs in {' and '.join(sorted(forms))}")
    if serial:
        notes.append(f"{name} holds a spreadsheet's day counts")
    if zone:
        notes.append(f"{name} has no time zone; took it as {zone} (--timezone)")
    return stamps


def _moment(cell: str, serial: bool) -> datetime | int | float | tuple[str, time] | None:
    """A time or an epoch; or a date still to be read, once its order is known, and its clock."""
    if len(cell) > 80:
        return None
    try:
        if _ISO.fullmatch(cell):
            return datetime.fromisoformat(cell)
        text = cell.upper().strip("'=\"\ufeff")
        if compact := _COMPACT.fullmatch(text):
            day, hour, minute, second, utc = compact.groups("0")
            return day, time(int(hour), int(minute), int(second), 0, UTC if utc == "Z" else None)
        if grouped := _GROUPED.fullmatch(text):
            text = re.sub(r"\D", "", grouped[1])
        if _EPOCH.fullmatch(text):
            epoch = Decimal(text.replace(",", "."))
            return int(epoch) if epoch == int(epoch) else float(epoch)
        if serial and _SERIAL.fullmatch(text):
            return _SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        clock = _CLOCK.search(text)
        return (text[: clock.start()], _time(clock)) if clock else (text, time())
    except ValueError:
        return None


def _dated(parts: tuple[str, time], dates: dict[str, date]) -> datetime | None:
    text, clock = parts
    return datetime.combine(dates[text], clock) if text in dates else None


def _time(clock: re.Match[str]) -> time:
    hours, minute, second, fraction, half, suffix = clock.groups("")
    hour = int(hours)
    if half and hour > 12:
        raise ValueError("a 12-hour clock has no such hour")
    if half:
        hour = hour % 12 + (12 if half == "P" else 0)
    zone = _fixed_zone(suffix) if suffix else None
    if suffix and zone is None:
        raise ValueError("unknown time zone")
    return time(hour, int(minute or 0), int(second or 0), int(fraction[:6].ljust(6, "0")), zone)


def _unit(epoch: float) -> str:
    units = ((1e11, "seconds"), (1e14, "milliseconds"), (1e17, "microseconds"))
    return next((unit for limit, unit in units if abs(epoch) < limit), "nanoseconds")


def _fixed_zone(text: str) -> tzinfo | None:
    if text in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text]))
    if (offset := _OFFSET.fullmatch(text.removesuffix(" UTC"))) and int(offset[2]) < 24:
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0) % 60)
        return timezone(-span if offset[1] == "-" else span)
    return None


def _zone_of(table: Table, column: int, options: ReadOptions) -> tzinfo:
    """The zone of the times in `column` that name none."""
    if options.timezone:
        try:
            return _fixed_zone(options.timezone.upper()) or ZoneInfo(options.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UnreadableFile(
                f"--timezone is {options.timezone!r}; expected such as Europe/Paris or UTC+8"
            ) from None
    heading = table.header[column]
    if (offset := _OFFSET.search(heading.upper())) and re.match("UTC|GMT", offset[0]):
        return _fixed_zone(offset[0]) or UTC
    # An abbreviation does not say whether the clocks change in summer.
    said = [heading, *(line for line in table.title.split("\n") if "zone" in line.lower())]
    if local := _LOCAL.search("\n".join(said)):
        raise UnreadableFile(
            f"the file says that its times are in {local[0]}; "
            "name the zone with --timezone, such as America/New_York or UTC-5"
        )
    return UTC


def time_order(stamps: Stamps, notes: list[str]) -> list[int]:
    """Row indices, oldest first. Rows of one time keep the direction that the file runs in."""
    times = [at_ms for at_ms in stamps.at_ms if at_ms is not None]
    back = sum(earlier > later for earlier, later in pairwise(times))
    forward = sum(earlier < later for earlier, later in pairwise(times))
    if back:
        order = "out of order" if forward else "newest first"
        notes.append(f"rows are {order}; sorted them oldest first")
    indices = range(len(stamps.at_ms))
    return sorted(indices[::-1] if back > forward else indices, key=lambda i: stamps.at_ms[i] or 0)
