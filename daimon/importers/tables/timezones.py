"""The zone of times that name none, and the hour that such times repeat when clocks go back."""

import re
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from daimon.importers.reading import lines_text
from daimon.importers.tables import columns
from daimon.importers.tables.table import Table
from daimon.schemas.errors import UnreadableFile

_OFFSET = re.compile(r"(?:UTC|GMT)?\s?([-+])(\d\d?):?(\d\d)?")
# Only abbreviations with one meaning: CST, IST and BST each have several.
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7,
    "CET": 1, "CEST": 2, "JST": 9, "KST": 9, "HKT": 8, "SGT": 8,
}  # fmt: skip
_LOCAL = re.compile(
    r"\b(?:[ECMP][SD]?T|[CE]ES?T|[JKIB]ST|HKT|SGT)\b|(?:UTC|GMT) ?[-+]\d+(?::\d\d)?"
)


def fixed_zone(text: str) -> tzinfo | None:
    """The zone of such as `EDT`, `-04:00` or `UTC+8`."""
    if text in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text]))
    if not (offset := _OFFSET.fullmatch(text.removesuffix(" UTC"))):
        return None
    sign, hours, minutes = offset.groups("00")
    try:
        return datetime.strptime(f"{sign}{hours:0>2}{minutes}", "%z").tzinfo
    except ValueError:
        return None


def zone_of(table: Table, column: int) -> tzinfo:
    """The zone of the times in `column` that name none."""
    if name := table.options.timezone or table.layout.timezone:
        try:
            return fixed_zone(name.upper()) or ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            setting = f"`layouts.{table.layout_name}.timezone`"
            source = "--timezone" if table.options.timezone else setting
            raise UnreadableFile(
                f"{source} is {name!r}; expected such as Europe/Paris or UTC+8"
            ) from None
    heading = table.header[column]
    if (offset := _OFFSET.search(heading.upper())) and re.match("UTC|GMT", offset[0]):
        return fixed_zone(offset[0]) or UTC
    # An abbreviation does not say whether the clocks change in summer.
    said = [heading, *(line for line in table.title.split("\n") if "zone" in line.lower())]
    if local := _LOCAL.search("\n".join(said)):
        raise UnreadableFile(
            f"the file says that its times are in {local[0]}; "
            "name the zone with --timezone, such as America/New_York or UTC-5"
        )
    return UTC


def repeated_hour_rows(table: Table, times: dict[int, datetime], zone: tzinfo) -> set[int]:
    """The rows, among those with these local `times`, that came after the clocks went back."""
    if not isinstance(zone, ZoneInfo):
        return set()
    # Prices run in one series for each asset, but an account's trades in one for all.
    are_prices = table.kind == "prices"
    symbols = table.cells(table.find(columns.SYMBOL) if are_prices else None)
    nights: dict[tuple[str, date], list[int]] = defaultdict(list)
    for row, local in times.items():
        if zone.utcoffset(local) > zone.utcoffset(local.replace(fold=1)):  # type: ignore[operator]
            nights[symbols[row], local.date()].append(row)

    steps = list(pairwise(times.values()))
    newest_first = sum(a > b for a, b in steps) > sum(a < b for a, b in steps)
    repeated: set[int] = set()
    for rows in nights.values():
        if newest_first:
            rows.reverse()
        turns = [at for at in range(1, len(rows)) if times[rows[at]] < times[rows[at - 1]]]
        if len(turns) == 1:
            repeated.update(rows[turns[0] :])
        elif not turns and are_prices:
            repeated.update(_second_of_each_pair(table, rows, times))
    if repeated:
        numbers = [table.numbers[row] for row in repeated]
        table.note(f"took {lines_text(numbers)} as the hour that repeats when clocks go back")
    return repeated


def _second_of_each_pair(table: Table, rows: list[int], times: dict[int, datetime]) -> list[int]:
    """Hourly bars, and bars sorted by the clock, never step back: each time is there twice."""
    if len(rows) % 2:
        return []
    pairs = list(zip(rows[::2], rows[1::2], strict=True))
    if any(times[first] != times[second] for first, second in pairs):
        return []
    return [second for first, second in pairs if table.rows[first] != table.rows[second]]
