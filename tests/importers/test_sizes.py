"""A small file cannot ask for much memory."""

import gzip
import json
import tracemalloc

import duckdb
import pytest

from daimon.importers import size_limits
from tests.importers.support import as_workbook
from tests.importers.test_event_files import zipped

pytestmark = pytest.mark.slow


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("row", [b"{},", b"[],", b"1\n"])
def test_too_many_rows_are_refused_before_they_are_all_unpacked(reader, row):
    content = gzip.compress(row * 1_000_000) * 100

    def refused():
        assert "over 2,000,000 rows" in reader.error(content)

    assert peak_bytes(refused) < 20_000_000


def test_too_many_cells_on_one_line_are_refused_early(reader):
    content = gzip.compress(b"," * 1_000_000) * 500

    def refused():
        assert "over 25,000,000 cells" in reader.error(content)

    assert peak_bytes(refused) < 50_000_000


def test_a_workbooks_rows_are_counted_before_it_is_parsed(reader):
    parts = {"xl/workbook.xml": "", "xl/worksheets/sheet1.xml": "<row/>" * 2_100_000}
    assert "over 2,000,000 rows" in reader.error(zipped(parts))


@pytest.mark.parametrize("wrapping", [b"%b", b"[%b{}]", b"// saved\n[%b]"])
def test_a_kilobyte_of_empty_objects_is_refused(reader, wrapping):
    content = gzip.compress(wrapping % (b"{}," * 330_000))

    def refused():
        assert "over 10,000 records in a row have no `type`" in reader.error(content)

    assert peak_bytes(refused) < 40_000_000


def test_a_long_table_of_json_lines_is_read_whole(reader):
    content = "".join(f'{{"time":{1_700_000_000 + n},"price":5}}\n' for n in range(10_002))
    assert [line.number for line in reader.read(content).lines] == list(range(1, 10_003))


@pytest.mark.parametrize(
    "content",
    [
        "date,close" + ",x" * 200 + "\n" + "2024-01-01,5\n" * 200,
        "date close\n2024-01-01 5\n" + "1 " * 20_000,
        json.dumps([{"date": "2024-01-01", "close": 5, str(n): 1} for n in range(200)]),
        json.dumps({"close": {}} | {f"c{n}": {str(n): 1} for n in range(200)}),
        as_workbook({"A": [["date", "close", *[None] * 200, "x"], *[["2024-01-01", 5]] * 200]}),
    ],
    ids=["short rows", "spaces", "records", "frame", "sheet"],
)
def test_the_cells_that_a_table_would_have_count(reader, monkeypatch, content):
    monkeypatch.setattr(size_limits, "MOST_CELLS", 10_000)
    assert "over 10,000 cells" in reader.error(content)


def test_parquet_rows_are_counted_first(reader, tmp_path):
    with duckdb.connect() as db:
        db.sql("select 1 as time, 1 as price from range(2000001)").write_parquet(f"{tmp_path}/a")
    assert "over 2,000,000 rows" in reader.error((tmp_path / "a").read_bytes())
