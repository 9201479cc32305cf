"""Finds the table in delimited text: its separator, its header, and what surrounds it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from daimon.importers import columns
from daimon.importers.headerless import looks_like_data, name_columns
from daimon.importers.options import ReadOptions
from daimon.importers.reading import lines_text
from daimon.importers.table import Table
from daimon.importers.unpack import is_utf8, is_windows_text
from daimon.schemas.errors import UnreadableFile

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_TITLE_LINES = 100
_CELL_LINES = 20
_LONGEST_HEADER = 100_000
_FILLED = re.compile(r"[^\s,;|\"\ufeff]")
_SUMMARY = re.compile(r"\W*(grand total|totals?|sum|summe|average)\b", re.IGNORECASE)
# Rules, code fences and a row of units under the header.
_DECORATION = re.compile(r"```\w*|(?:[\W_]|\b(?:USD[TC]?|EUR|BTC|ETH|UTC)\b)*+")
_PROSE = re.compile(r"\W*[^\W\d]+\W* \S")


def read_delimited(data: bytes, options: ReadOptions, notes: list[str]) -> Table:
    lines = _decode(data, notes).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    start, delimiter, headed = _find_start(lines, options)
    if delimiter != ",":
        notes.append(f"cells are separated by {_DELIMITERS[delimiter]}")
    if title := [at + 1 for at in range(start) if _FILLED.search(lines[at])]:
        notes.append(f"skipped {lines_text(title)} above the table")

    header = _split(lines[start], delimiter)
    table = Table(header, [], [], delimiter=delimiter, title="\n".join(lines[:start]))
    written, skipped = [], []
    repeated = lines[start].strip() if headed else None
    for number, text, cells in _records(lines, start + headed, delimiter, len(header)):
        if _is_aside(text, cells) or text.strip("\ufeff ") == repeated:
            skipped.append(number)
        else:
            table.rows.append(cells)
            table.numbers.append(number)
            written.append(text)
    while table.rows and _is_footer(table.rows[-1], written[-1]):
        del table.rows[-1], written[-1]
        skipped.append(table.numbers.pop())
    if skipped:
        notes.append(f"skipped {lines_text(skipped)}: comments, rules, headings or a footer")

    table.written = written
    if headed:
        table.square()
    else:
        name_columns(table, options, notes)
    return table


def _decode(data: bytes, notes: list[str]) -> str:
    if not is_utf8(data) and is_windows_text(data):
        notes.append("read as Windows-1252, since it is not UTF-8")
        return data.decode("cp1252", "replace")
    return data.decode(errors="replace")


def _find_start(lines: list[str], options: ReadOptions) -> tuple[int, str, bool]:
    """The table's first line, its delimiter, and whether that line is a header."""
    top = [
        (at, delimiter, _split(line, delimiter))
        for at, line in enumerate(lines[:_TITLE_LINES])
        if len(line) < _LONGEST_HEADER
        for delimiter in _DELIMITERS
        if delimiter in line
    ]
    data = [entry for entry in top if looks_like_data(entry[2])]
    headers = [
        (at, delimiter, cells)
        for at, delimiter, cells in top
        if _is_header(cells, lines[at + 1 : at + 3], delimiter, options)
    ]
    if headers and not options.columns:
        # A title may happen to mention a date and a price, but the header names more.
        at, delimiter, _ = max(headers, key=lambda entry: (entry[1] != " ", len(entry[2])))
        return at, delimiter, True

    if not top or not (data or options.columns):
        at = next((n for n, line in enumerate(lines) if _FILLED.search(line)), 0)
        raise unknown_columns(f"line {at + 1} is {lines[at][:120]!r}", options)

    votes = Counter(delimiter for _, delimiter, _ in data or top)
    delimiter = max(_DELIMITERS, key=votes.__getitem__)
    at, _, cells = next(entry for entry in data or top if entry[1] == delimiter)
    # Lines of the same shape just above are bad rows, or a header of names that we do not know.
    while at and len(above := _split(lines[at - 1], delimiter)) == len(cells):
        if any(re.match(r"\W*\d", cell) for cell in above):
            at -= 1
        elif options.columns or not all(cell.strip() for cell in above[1:]):
            break
        else:
            raise unknown_columns(f"line {at} is {lines[at - 1][:120]!r}", options)
    return at, delimiter, False


def unknown_columns(found: str, options: ReadOptions) -> UnreadableFile:
    named = [options.time_column, options.price_column, options.pnl_column]
    wanted = " and ".join(f"`{name}`" for name in named if name)
    return UnreadableFile(
        f"found neither events nor columns for a time and a price or profit"
        f"{f', with {wanted} among them' if wanted else ''}; {found}. Name the columns with "
        "--time-column and --price-column or --pnl-column, or with --columns if there is no header"
    )


def _is_header(cells: list[str], below: list[str], delimiter: str, options: ReadOptions) -> bool:
    if delimiter == " ":
        # Any sentence splits at spaces, so ask for a row of the same shape under it.
        row = next((_split(line, " ") for line in below if line.strip()), [])
        if len(row) != len(cells) or not looks_like_data(row):
            return False
    return columns.kind_of(columns.with_index(cells), options) is not None


def _split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]


def _records(
    lines: list[str], at: int, delimiter: str, width: int
) -> Iterator[tuple[int, str, list[str]]]:
    """Split a line at a time, so that one stray quote cannot swallow the rest of the file."""
    while at < len(lines):
        text, number = lines[at], at + 1
        at += 1
        if text.count('"') % 2:
            more = _continuation(lines[at : at + _CELL_LINES], delimiter, width)
            if len(_split(joined := "\n".join([text, *more]), delimiter)) == width:
                text, at = joined, at + len(more)
        if _FILLED.search(text):
            yield number, text, _split(text, delimiter)


def _continuation(following: list[str], delimiter: str, width: int) -> list[str]:
    """The lines up to the one that closes an open quote, unless one is a row in itself."""
    for taken, line in enumerate(following, 1):
        cells = line.replace('"', "").split(delimiter)
        if len(cells) >= width and looks_like_data(cells):
            break
        if line.count('"') % 2:
            return following[:taken]
    return []


def _is_aside(text: str, cells: list[str]) -> bool:
    if not text.startswith("#"):
        return bool(_DECORATION.fullmatch(text))
    # A comment, unless it is the #N/A or ##### of a cell that a spreadsheet could not fill.
    return not re.fullmatch(r"#+|#[A-Z/0]+[!?]?", cells[0]) or len(cells) == 1


def _is_footer(cells: list[str], text: str) -> bool:
    alone = sum(bool(cell.strip()) for cell in cells) == 1
    return bool(_SUMMARY.match(text) or (alone and _PROSE.match(text)))
