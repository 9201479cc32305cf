"""The sheets of an .xlsx workbook, each as the CSV that a spreadsheet would save of it."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Protocol

from daimon.importers.size_limits import check_size
from daimon.schemas.errors import UnreadableFile


class _SheetCell(Protocol):
    value: object
    number_format: str | None


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def read_sheets(data: bytes) -> dict[str, str]:
    """The visible sheets by name. A sheet's line numbers are its row numbers."""
    try:
        import openpyxl  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise UnreadableFile(
            "this is an Excel workbook, which needs openpyxl: pip install 'golem-daimon[xlsx]'"
        ) from None

    try:
        # Its warnings are about styles and extensions, which change no value.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return dict(_visible_sheets(book))
    except UnreadableFile:
        raise
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise.
        raise UnreadableFile(f"the workbook is damaged or cut short: {error}") from None


def _visible_sheets(book: Any) -> Iterator[tuple[str, str]]:
    """Holds all the sheets of a workbook to one limit."""
    rows = 0
    cells = 0
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            # Some exchanges declare every sheet to be one cell large.
            sheet.reset_dimensions()
            texts = []
            for row in sheet.iter_rows():
                rows += 1
                cells += len(row)
                check_size(rows=rows, cells=cells)
                texts.append([_cell_text(cell) for cell in row])
            yield sheet.title, _as_csv(texts)


def _as_csv(texts: list[list[str]]) -> str:
    # A sheet does not store the empty cells that end a row, but the row is whole.
    width = max(map(len, texts), default=0)
    check_size(cells=len(texts) * width)
    saved = io.StringIO()
    csv.writer(saved).writerows(row + [""] * (width - len(row)) for row in texts)
    return saved.getvalue()


def _cell_text(cell: _SheetCell) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        return " ".join(cell.value.splitlines())
    if type(cell.value) in (int, float) and (cell.number_format or "").endswith("%"):
        return f"{Decimal(str(cell.value)).scaleb(2):f}%"
    return str(cell.value)
