import io
import sys
from datetime import datetime

import openpyxl

from tests.importers.support import as_workbook
from tests.importers.test_event_files import zipped

DAYS = [datetime.fromisoformat(f"2024-04-{day} 10:30") for day in (15, 16)]
PRICES = [["time", "price", "remark"], [DAYS[0], 1.234, "two\nlines"], [], [DAYS[1], 2e-9]]


def test_typed_cells_are_read_and_lines_are_rows(reader):
    content = as_workbook({"Prices": PRICES})
    assert [(e["ts"], e["price"]) for e in reader.events(content)] == [
        ("2024-04-15T10:30:00Z", 1.234),
        ("2024-04-16T10:30:00Z", 2e-9),
    ]
    assert [line.number for line in reader.read(content).lines] == [2, 4]
    assert reader.payloads(zipped({"a.xlsx": content})) == reader.payloads(content)


def test_a_cell_shown_in_percent_is_read_as_shown(reader):
    book = openpyxl.load_workbook(io.BytesIO(as_workbook({"A": [["date", "Profit %"], [DAYS[0]]]})))
    book["A"].cell(2, 2, 0.07).number_format = "0.00%"
    saved = io.BytesIO()
    book.save(saved)
    assert reader.field("pnl_pct", saved.getvalue()) == [7]


def test_two_sheets_are_never_joined(reader):
    content = as_workbook({"Gold": PRICES, "Oil": [["time", "price"], [DAYS[0], 80]]})
    assert "1 (Gold, line 2), 2 (Oil, line 2) could each" in reader.error(content)
    assert reader.field("price", content, table=2) == [80]


def test_a_workbook_that_cannot_be_read_says_why(reader):
    assert "sheet 'A': found neither" in reader.error(as_workbook({"A": [["a", "b"], [1, 2]]}))
    assert "workbook is damaged" in reader.error(zipped({"xl/workbook.xml": "<"}))


def test_a_workbook_without_openpyxl_names_the_extra(reader, monkeypatch):
    content = as_workbook({"Prices": PRICES})
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "golem-daimon[xlsx]" in reader.error(content)
