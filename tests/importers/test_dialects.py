"""The same three bars, saved in many ways, give the same bytes."""

import json
import sys
from datetime import UTC, datetime

import duckdb
import pytest

NAMES = ["time", "open", "high", "low", "close", "volume"]
BARS = [
    [1_710_288_000_000, 1200.5, 1300.25, 1100.5, 1250.75, 1500],
    [1_710_374_400_000, 1250.75, 1400.5, 1200.5, 1350.5, 2500],
    [1_710_460_800_000, 1350.5, 1360.5, 1000.25, 1010.25, 65590],
]
EXPECTED = [
    b'{"type":"market.price","ts":"2024-03-%dT00:00:00Z","asset":"X",'
    b'"price":%r,"high":%r,"low":%r,"volume":%d.0}' % (day, close, high, low, volume)
    for day, (_, _, high, low, close, volume) in enumerate(BARS, 14)
]


def text(when="%Y-%m-%d", number=str, sep=",", header=NAMES, bars=BARS):
    def stamp(ms):
        return when(ms) if callable(when) else datetime.fromtimestamp(ms / 1e3, UTC).strftime(when)

    rows = [[str(stamp(bar[0])), *map(number, bar[1:])] for bar in bars]
    return "".join(sep.join(row) + "\n" for row in [header, *rows] if row)


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


RECORDS = [dict(zip(NAMES, bar, strict=True)) for bar in BARS]
DIALECTS = {
    "plain": text(),
    "newest first": text(bars=BARS[::-1]),
    "shuffled and repeated": text(bars=[BARS[1], BARS[0], BARS[2], BARS[0]]),
    "utf-16 with tabs": text(sep="\t").encode("utf-16"),
    "mark and crlf": "\ufeff" + text().replace("\n", "\r\n"),
    "windows title": ("Kurse in €\n" + text()).encode("cp1252"),
    "titles": "Close price by date\nDate,2024-04-01\n\n" + text(),
    "sep line": "sep=;\n" + text(sep=";"),
    "blank rows": text().replace("\n", "\n,,,,,\n\n"),
    "trailing separator": text().replace("\n", ",\n"),
    "units row": text().replace("\n", "\n,$,$,USD,$,-\n", 1),
    "footer": text() + "Total,,,,,69590\nDownloaded from a vendor\n",
    "fenced": f"```csv\n{text()}```\n",
    "concatenated": text(bars=BARS[:1]) + "# more\n" + text(bars=BARS[1:]),
    "spaces": text(sep="  "),
    "capitals": text(header=["<DATE>", " OPEN", "High ", "LOW", "Close (USD)", "Vol."]),
    "unnamed index": text(header=["", *NAMES[1:]]),
    "german": text(
        "%d.%m.%Y", german, ";", ["Datum", "Eröffn.", "Hoch", "Tief", "Zuletzt", "Vol."]
    ),
    "quoted commas": text(number=lambda value: f'"{german(value)}"'),
    "dollars": text(number=lambda value: f'"${value:,}"'),
    "french": text(number=lambda value: german(value).replace(".", "\u202f"), sep=";"),
    "suffix": text().replace("65590", "65.59K"),
    "seconds": text(lambda ms: ms / 1_000),
    "nanoseconds": text(lambda ms: ms * 1_000_000),
    "grouped epochs": text(lambda ms: f'"{ms:,}"'),
    "day counts": text(lambda ms: ms // 86_400_000 + 25_569),
    "compact": text("%Y%m%d"),
    "compact, as floats": text("%Y%m%d.0"),
    "compact, with exponents": text("2.024%m%dE+07"),
    "month first": text("%m/%d/%y 12:00:00 AM"),
    "month names": text('"%b %d, %Y"'),
    "mail": text('"%a, %d %b %Y 00:00:00 GMT"'),
    "offset": text("%Y-%m-%d 05:30:00+05:30"),
    "zone in the header": text("%Y-%m-%d 08:00", header=["Time (UTC+8)", *NAMES[1:]]),
    "date and time apart": text("%Y-%m-%d,00:00", header=["date", *NAMES]),
    "date and clock with a semicolon": text("%Y%m%d;000000"),
    "date and clock with a comma": text('"%Y-%m-%d, 00:00:00"'),
    "close times": text(lambda ms: ms + 86_399_999),
    "no header": text(int, header=None),
    "no header, german": text(int, german, ";", None),
    "metatrader": text("%Y.%m.%d,00:00", header=None),
    "json rows": json.dumps(BARS),
    "json rows of text": json.dumps([[t, *map(str, rest)] for t, *rest in BARS]),
    "json with comments": "// saved\n" + json.dumps(BARS)[:-1] + ",]",
    "json rows, fenced": f"```json\n{json.dumps(BARS)}\n```\n",
    "envelope with trailing commas": json.dumps({"data": RECORDS})[:-3] + ",},],}",
    "envelope with half an emoji": json.dumps({"note": "\ud83d", "data": RECORDS}),
    "coinbase": json.dumps([[t // 1000, lo, hi, o, c, v] for t, o, hi, lo, c, v in BARS]),
    "bitfinex": json.dumps([[t, o, c, hi, lo, v] for t, o, hi, lo, c, v in BARS]),
    "json records": json.dumps(RECORDS, indent=1),
    "json records, fenced": f"```json\n// saved\n{json.dumps(RECORDS)[:-1]},]\n```",
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "envelope": json.dumps({"code": 0, "result": {"list": BARS}}),
    "pandas columns": json.dumps({n: {r["time"]: r[n] for r in RECORDS} for n in NAMES[1:]}),
    "pandas index": json.dumps({r["time"]: {n: r[n] for n in NAMES[1:]} for r in RECORDS}),
    "pandas split": json.dumps({"columns": NAMES, "index": [0, 1, 2], "data": BARS}),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialect(reader, name):
    assert reader.payloads(DIALECTS[name], asset="X") == EXPECTED


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz", "timestamp_ns"])
def test_parquet(reader, tmp_path, kind):
    (tmp_path / "bars.csv").write_text(text())
    with duckdb.connect() as db:
        db.execute("set timezone = 'UTC'")
        bars = db.read_csv(str(tmp_path / "bars.csv"))
        bars.project(f"* replace (time::{kind} as time)").write_parquet(str(tmp_path / "bars"))
    assert reader.payloads((tmp_path / "bars").read_bytes(), asset="X") == EXPECTED


def test_feather(reader, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    table = pyarrow.Table.from_pylist(RECORDS)
    local = table["time"].cast(pyarrow.timestamp("ms", "Asia/Tokyo"))
    pytest.importorskip("pyarrow.feather").write_feather(
        table.set_column(0, "date", local), tmp_path / "bars"
    )
    assert reader.payloads((tmp_path / "bars").read_bytes(), asset="X") == EXPECTED


def test_feather_without_pyarrow_names_the_extra(reader, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "golem-daimon[arrow]" in reader.error(b"ARROW1\x00\x00")


@pytest.mark.parametrize("document", [BARS, {"data": RECORDS}], ids=["rows", "answer"])
def test_an_export_that_is_cut_short_is_refused_with_the_place(reader, document):
    message = reader.error(json.dumps(document)[:-9])
    assert all(part in message for part in ("not valid JSON", "offset"))


def test_day_against_month_needs_a_flag(reader):
    content = "date,price\n01/02/2024,5\n01/03/2024,6\n"
    message = reader.error(content)
    assert all(part in message for part in ("line 2", "01/02/2024", "--date-order"))
    assert reader.field("ts", content, date_order="dmy")[0] == "2024-02-01T00:00:00Z"
    assert reader.field("ts", content, date_order="mdy")[0] == "2024-01-02T00:00:00Z"


def test_dates_in_both_orders_are_refused(reader):
    message = reader.error("date,price\n13/02/2024,5\n02/14/2024,6\n")
    assert all(part in message for part in ("13/02/2024", "line 3", "--date-order"))


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_mark_that_may_group_thousands_needs_a_flag(reader, cell, point, comma):
    content = f"date;price\n2024-01-01;{cell}\n"
    assert all(part in reader.error(content) for part in ("line 2", cell, "--decimal"))
    assert reader.field("price", content, decimal="point") == [point]
    assert reader.field("price", content, decimal="comma") == [comma]


def test_other_cells_settle_the_decimal_mark(reader):
    assert reader.field("price", "date;price;vol\n2024-01-01;1.234;0,5\n") == [1234]
    assert reader.field("price", "date,price\n2024-01-01,1.234\n") == [1.234]


def test_epochs_rounded_by_a_spreadsheet_are_not_trusted(reader):
    assert "rounded" in reader.error("unix,price\n1.60929E+12,5\n1.60929E+12,6\n")
    content = "unix,date,price\n1.60929E+12,2020-12-30 01:00,5\n"
    assert reader.field("ts", content) == ["2020-12-30T01:00:00Z"]


def test_a_title_that_names_a_local_zone_needs_a_flag(reader):
    content = "Times are in the EST timezone\ndate,price\n2024-01-10 09-AM,5\n2024-07-10 12-PM,6\n"
    assert "--timezone" in reader.error(content)
    assert reader.field("ts", content, timezone="America/New_York") == [
        "2024-01-10T14:00:00Z",
        "2024-07-10T16:00:00Z",
    ]
    assert "Europe/Paris" in reader.error(content, timezone="Mars/Base")


def test_unknown_columns_can_be_named(reader):
    content = "when,SP500\n2024-01-01,5\n"
    assert "--price-column" in reader.error(content)
    assert reader.field("price", content, time_column="when", price_column="SP500") == [5]
    assert "--columns" in reader.error("2024-01-01,7,5\n")
    assert reader.field("price", "2024-01-01,7,5\n", columns="time,volume,price") == [5]


@pytest.mark.parametrize("name", ["É", "NESTLÉ", "Ø", "茅台", "トヨタ", "삼성", "ГАЗП"])
def test_one_name_in_a_short_file_is_enough_to_read_it_as_utf8(reader, name):
    assert reader.field("asset", f"date,symbol,price\n2024-01-01,{name},5\n") == [name]
