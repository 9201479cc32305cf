import io
import sys
import time

import msgspec
import pytest

from daimon.importers import ReadOptions, read
from daimon.schemas.errors import InvalidInput, UnreadableFile
from daimon.schemas.events import Price
from daimon.schemas.times import to_ms
from tests.importers.support import events_of, noted


def closes(*times: object) -> str:
    return "time,close\n" + "".join(f"{at},5\n" for at in times)


def hours(*numbers: int) -> list[str]:
    return [f"2024-01-01T{hour:02}:00:00Z" for hour in numbers]


def test_a_golem_takes_its_position_before_the_first_price(reader):
    reading = reader.read(closes(*hours(0, 1)), golem="a/b", asset="USDC", exposure=-0.5, peg=1)
    shared = {"golem": "a/b", "asset": "USDC"}
    assert events_of(reading) == [
        {"type": "strategy.position", "ts": hours(1)[0], **shared, "exposure": -0.5},
        {"type": "market.price", "ts": hours(1)[0], **shared, "price": 5, "peg": 1},
        {"type": "market.price", "ts": hours(2)[0], **shared, "price": 5, "peg": 1},
    ]
    assert [line.number for line in reading.lines] == [0, 2, 3]


@pytest.mark.parametrize(
    ("opens", "expected"),
    [
        (hours(0, 5, 6, 7), hours(1, 6, 7, 8)),
        (hours(0, 2, 4, 5), hours(1, 3, 5, 6)),
        (["2024-01-01", "2024-02-01", "2024-03-01"], ["2024-02-01", "2024-03-01", "2024-04-01"]),
        (["2024-01-05", "2024-01-08", "2024-01-09"], ["2024-01-06", "2024-01-09", "2024-01-10"]),
        (["2024-01-05"], ["2024-01-06"]),
    ],
    ids=["a gap first", "mostly gaps", "months", "a weekend", "one day"],
)
def test_a_bar_is_stamped_at_its_close(reader, opens, expected):
    assert [line.at_ms for line in reader.read(closes(*opens)).lines] == [*map(to_ms, expected)]


def test_flags_settle_the_bar(reader):
    content = closes(*hours(3))
    assert "--bar" in reader.error(content)
    assert "5m" in reader.error(content, bar="soon")
    assert reader.field("ts", content, bar="120m") == hours(5)
    assert reader.field("ts", content, bar="1M") == ["2024-02-01T03:00:00Z"]
    assert reader.field("ts", content, stamp="close") == hours(3)


def test_snapshots_are_stamped_as_written(reader):
    assert reader.field("ts", closes(*hours(0, 1)).replace("close", "price")) == hours(0, 1)


def test_an_unfinished_bar_is_left_out(reader):
    now = int(time.time()) // 10 * 10
    reading = reader.read(closes(now - 5_400, now - 1_800))
    assert [line.at_ms for line in reading.lines] == [(now - 1_800) * 1_000]
    assert noted(reading, "line 3: unfinished")


@pytest.mark.parametrize("cell", ["abc", "NaN", "inf", "", "1_0", '"7'])
def test_a_bad_price_is_passed_on_for_the_engine_to_refuse(reader, cell):
    row = f"{hours(1)[0]},{cell},9"
    reading = reader.read(f"time,close,volume\n{hours(0)[0]},5,9\n{row}\n{hours(2)[0]},6,9\n")
    first, bad, last = events_of(reading)
    assert (first["price"], last["price"]) == (5, 6)
    assert (bad["ts"], bad["row"]) == (hours(2)[0], row)
    assert cell in bad["price"]
    with pytest.raises(msgspec.ValidationError, match="price"):
        msgspec.json.decode(reading.lines[1].payload, type=Price)


@pytest.mark.parametrize("cell", ["0", "-5"])
def test_a_price_at_or_below_zero_stays_a_number_so_that_the_engine_can_doubt_it(reader, cell):
    reading = reader.read(f"time,close\n{hours(0)[0]},5\n{hours(1)[0]},{cell}\n{hours(2)[0]},6\n")
    assert [event["price"] for event in events_of(reading)] == [5, int(cell), 6]


@pytest.mark.parametrize("cell", ["abc", "", "0", "2024-02-30", "2024-W01-1", "#N/A"])
def test_a_bad_time_is_passed_on_last(reader, cell):
    reading = reader.read(closes(cell, *hours(0, 1)))
    assert [line.number for line in reading.lines] == [3, 4, 2]
    assert reading.lines[-1].at_ms is None
    with pytest.raises(InvalidInput):
        to_ms(events_of(reading)[-1]["ts"])


@pytest.mark.parametrize("cells", ["1,234.5,9", "12"])
def test_a_ragged_row_is_not_misread(reader, cells):
    row = f"2024-01-02,{cells}"
    content = f"date,close,volume\n2024-01-01,5,9\n{row}\n2024-01-03,6,9\n"
    assert reader.field("price", content) == [5, row, 6]


def test_a_bad_first_row_of_a_headerless_file_is_not_taken_for_a_title(reader):
    content = "1700000000,1,2,1,abc,9\n1700000060,x,2,1,2,9\n1700000120,1,3,1,3,9\n"
    assert reader.field("price", content) == ["abc", 2, 3]


def test_a_quoted_cell_may_span_lines(reader):
    content = 'date,price,remark\n2024-01-01,5,"one\ntwo"\n2024-01-02,6,\n'
    assert [line.number for line in reader.read(content).lines] == [2, 4]


def test_bad_optional_cells_are_left_out(reader):
    reading = reader.read("date,high,low,close,volume\n2024-01-01,x,0,5,-\n", asset="X")
    assert events_of(reading) == [
        {"type": "market.price", "ts": "2024-01-02T00:00:00Z", "asset": "X", "price": 5}
    ]
    assert noted(reading, "left out `high` on line 2")


@pytest.mark.parametrize(
    "rival", ["10,11,40", "14,15,900"], ids=["seen unfinished", "another day's"]
)
def test_a_conflict_is_reported_and_settled_in_any_order(reader, rival):
    rows = ["2024-01-01,9,10,70", "2024-01-02,10,12,80", f"2024-01-02,{rival}"]
    for ordered in (rows, rows[::-1], [rows[0], rows[2], rows[1]]):
        reading = reader.read("\n".join(["date,open,close,volume", *ordered]))
        assert [event["price"] for event in events_of(reading)] == [10, 12]
        assert noted(reading, "conflict")


def test_a_file_of_several_assets(reader):
    content = "date,symbol,price\n2024-01-01,eth,2\n2024-01-01,BTC,40\n"
    assert reader.field("asset", content) == ["BTC", "ETH"]
    assert reader.field("price", content, asset="ETH") == [2]
    assert "BTC, ETH" in reader.error(content, asset="SOL")


@pytest.mark.parametrize(
    "header", ["Price,Close,Close\nTicker,A,B\n", "Ticker,A,B\nPrice,Close,Close\n"]
)
def test_tickers_side_by_side(reader, header):
    events = reader.events(header + "Date,,\n2024-01-01,1,\n2024-01-02,2,3\n")
    assert [(event["asset"], event["price"]) for event in events] == [("A", 1), ("A", 2), ("B", 3)]


@pytest.mark.parametrize(
    ("name", "asset"),
    [("bot_ETH_BTC-5m.csv", "ETH_BTC"), ("x_btcusdt_1h.csv", "BTCUSDT"), ("gold 2.csv", "GOLD")],
)
def test_the_name_of_the_file_is_the_last_resort(tmp_path, name, asset):
    (tmp_path / name).write_text(closes("2024-01-01"))
    reading = read(tmp_path / name, ReadOptions())
    assert events_of(reading)[0]["asset"] == asset
    assert noted(reading, f"took {asset} from the file's name")


def test_a_pipe_needs_an_asset(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(closes("2024-01-01").encode())))
    with pytest.raises(UnreadableFile, match="--asset"):
        read("-", ReadOptions())


def test_a_stray_line_of_json_is_one_bad_row(reader):
    content = closes(*hours(0, 1)) + '{"error":429}\n'
    assert reader.field("price", content) == [5, 5, '{"error":429}']


@pytest.mark.parametrize(
    ("name", "asset"),
    [
        ("BINANCE_BTCUSDT_1h.csv", "BTCUSDT"),
        ("NEWVENUE_SOLUSD_1d.csv", "SOLUSD"),
        ("CME_MINI_ES1!, 5_1a2b3.csv", "ES1!"),
        ("BATS_BRK.B, 1D (1).csv", "BRK.B"),
        ("NASDAQ-AAPL.csv", "AAPL"),
        ("kraken_daily_sol.csv", "SOL"),
        ("DAT_ASCII_EURUSD_M1_2024.csv", "EURUSD"),
        ("GBP_JPY.csv", "GBP_JPY"),
        ("7203.T.csv", "7203"),
        ("CME.csv", "CME"),
    ],
)
def test_the_name_gives_the_ticker_and_not_the_venue(tmp_path, name, asset):
    (tmp_path / name).write_text(closes("2024-01-01"))
    assert events_of(read(tmp_path / name, ReadOptions()))[0]["asset"] == asset


@pytest.mark.parametrize(
    ("name", "other", "joined"),
    [
        ("BTCUSDT-1h-2024-01.csv", "BTCUSDT-1h-2024-02.csv", True),
        ("aapl_2023.csv", "aapl_2024.csv", True),
        ("crude_brent.csv", "crude_wti.csv", False),
        ("BRK.A.csv", "BRK.B.csv", False),
        ("prices.csv", "eth/prices.csv", False),
        ("data (1).csv", "data (2).csv", False),
        ("kraken.csv", "kraken.csv", False),
    ],
)
def test_names_make_two_files_one_asset_only_if_they_leave_no_doubt(tmp_path, name, other, joined):
    (tmp_path / name).write_text(closes("2024-01-01"))
    options = ReadOptions(files=(str(tmp_path / name), str(tmp_path / other)))
    if joined:
        assert len(read(tmp_path / name, options).lines) == 1
    else:
        with pytest.raises(UnreadableFile, match="--asset"):
            read(tmp_path / name, options)


def test_tables_under_headings_of_their_own_are_not_one_series(reader):
    content = f"Gold\n{closes('2024-01-01')}Oil\ntime,close\n2024-01-02,80\n"
    assert "1 (Gold, line 3), 2 (Oil, line 6) could each" in reader.error(content)
    assert reader.field("price", content, table=2) == [80]


def days(header, *rows):
    return "\n".join([f"date,{header}", *(f"2024-01-0{n},{row}" for n, row in enumerate(rows, 1))])


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("split", ("100,110,1", "51,52,2", "50,51,1"), [(50, 55), (51, 52), (50, 51)]),
        ("Stock Splits", ("2,3,0", "21,22,1:10"), [(20, 30), (21, 22)]),
        ("Stock Splits", ("50,55,0", "51,52,4"), [(50, 55), (51, 52)]),
        ("adjClose", ("90,99,30", "93,96,", "31,32,31"), [(30, 33), (31, 32), (31, 32)]),
        ("Adj Close", ("100,110,97", "99,100,99"), [(100, 110), (99, 100)]),
    ],
    ids=["split", "reverse", "adjusted already", "adjusted with a hole", "only a dividend"],
)
def test_splits(reader, header, rows, expected):
    events = reader.events(days(f"close,high,{header}", *rows))
    assert [(event["price"], event["high"]) for event in events] == expected


def test_the_price_flag_decides_whether_splits_are_adjusted(reader):
    content = days("close,high,adj close", "100,110,50", "51,52,51")
    assert reader.field("high", content, price_column="close") == [110, 52]
    assert reader.field("high", content, price_column="adj close") == [55, 52]


@pytest.mark.parametrize(
    "clocks",
    [
        ["01:30,0", "02:00,1", "02:30,2", "02:00,3", "02:30,4", "03:00,5"],
        ["03:00,5", "02:30,4", "02:00,3", "02:30,2", "02:00,1", "01:30,0"],
        ["01:30,0", "02:00,1", "02:00,3", "02:30,2", "02:30,4", "03:00,5"],
    ],
    ids=["as they came", "newest first", "sorted by the clock"],
)
def test_the_hour_that_repeats_is_kept_in_order(reader, clocks):
    content = "time,volume,close\n" + "".join(f"27.10.2024 {row},5\n" for row in clocks)
    assert reader.field("volume", content, timezone="Europe/Berlin") == [0, 1, 2, 3, 4, 5]


def test_fills_in_the_hour_that_repeats_keep_their_order(reader):
    content = "time,side,price,qty\n2024-11-03 00:50,buy,9,1\n2024-11-03 00:55,sell,9,1\n"
    content += "2024-11-03 01:50,buy,10,1\n2024-11-03 01:10,sell,12,1\n"
    assert reader.trades(content, timezone="America/New_York") == [(0, "long"), (2, "long")]
