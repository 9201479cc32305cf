"""Real downloads, against the readings that their documentation gives."""

import csv

import pytest

from daimon.importers import ReadOptions, read
from daimon.schemas.times import to_ms
from tests.importers.support import events_of, noted
from tests.paths import DATA, needs_data

pytestmark = needs_data


def reading_of(pattern: str, **options):
    [path] = DATA.glob(pattern)
    return read(path, ReadOptions(**options))


@pytest.mark.parametrize(
    ("pattern", "rows", "first_at", "first", "last"),
    [
        ("exports/*noheader_ms*", 10, "2021-11-27T00:01", 0.00002854, 0.00002865),
        ("exports/*noheader_us*", 3, "2025-01-01T00:00:01", 0.316, 0.31601),
        ("exports/*_header_us*", 190, "2025-01-01T01:00", 94401.14, 94468.97),
        ("exports/*_header_ms*", 190, "2023-03-21T13:00", 28188.92, 28382.23),
        ("exports/*download_BTC*", 190, "2020-12-22T03:00", 22957.57, 27392.05),
        ("exports/*mixed_units*", 128, "2020-11-17T18:00", 480.34, 552.99),
        ("exports/*ampm*", 190, "2019-10-09T13:00", 8162.48, 8035.88),
        ("exports/yfinance*", 190, "2020-01-02", 7200.17431640625, 9428.3330078125),
        ("exports/yahoo*", 189, "2020-01-02", 7200.17431640625, 9277.9677734375),
        ("exports/coingecko*", 190, "2020-01-01", 7195.153895430029, 9253.630980242333),
        ("exports/coinmarketcap*", 190, "2022-12-24", 1.0000341741, 1.0002531231),
        ("exports/investing*", 190, "2024-02-14", 49716, 58997.1),
        ("trades/*.feather", 5_760, "2018-01-10T05:00", 0.0994766, 0.10441057000000001),
        ("trades/*.json.gz", 100, "2021-11-17T02:00", 1.07925, 1.0765),
    ],
)
def test_exports(pattern, rows, first_at, first, last):
    if pattern.endswith("feather"):
        pytest.importorskip("pyarrow")
    events = events_of(reading_of(pattern))
    assert len(events) == rows
    assert to_ms(events[0]["ts"]) == to_ms(first_at)
    assert (events[0]["price"], events[-1]["price"]) == (first, last)
    assert not any("row" in event for event in events)


@pytest.mark.parametrize(
    ("pattern", "ts", "price"),
    [
        ("exports/*mixed_units*", "2020-11-20T08:00:00Z", 491.47),
        ("exports/yahoo*", "2020-03-30T00:00:00Z", 5922.04296875),
    ],
)
def test_conflicts(pattern, ts, price):
    reading = reading_of(pattern)
    assert [event["price"] for event in events_of(reading) if event["ts"] == ts] == [price]
    assert noted(reading, "conflict")


@pytest.mark.parametrize("path", sorted(DATA.glob("prices/*.csv")), ids=lambda path: path.stem)
def test_every_bar_is_one_bar_later_than_its_row(path):
    bar_ms = next(
        ms for name, ms in {"_1m": 6e4, "_1h": 36e5, "_1d": 864e5}.items() if name in path.stem
    )
    rows = csv.DictReader(path.read_text().splitlines())
    expected = [(to_ms(row["timestamp"]) + bar_ms, float(row["close"])) for row in rows]
    events = events_of(read(path, ReadOptions()))
    assert [(to_ms(event["ts"]), event["price"]) for event in events] == expected


@pytest.mark.parametrize(
    ("pattern", "capital", "trades", "winners", "total"),
    [
        ("trades/*result.json", None, 179, 170, 10.41903),
        ("trades/backtestingpy*", 1e6, 579, 184, 49.058406),
    ],
)
def test_trades(pattern, capital, trades, winners, total):
    events = events_of(reading_of(pattern, capital=capital))
    assert len({event["id"] for event in events}) == len(events) == trades
    assert sum(event["pnl_pct"] > 0 for event in events) == winners
    assert sum(event["pnl_pct"] for event in events) == pytest.approx(total)


def test_fills_add_up_to_the_cash_that_changed_hands(reader):
    # Given the log, and one more fill that closes whatever it left open
    [path] = DATA.glob("trades/hummingbot*")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    signed = [float(r["amount"]) * (1 if r["trade_type"] == "BUY" else -1) for r in rows]
    closing = {"exchange_trade_id": "9", "timestamp": "1700000000000", "trade_type": "BUY"}
    rows.append({**rows[-1], **closing, "amount": f"{-sum(signed):.4f}"})
    signed.append(-sum(signed))
    content = path.read_text() + ",".join(f'"{cell}"' for cell in rows[-1].values())

    # Then the outcomes total the cash received, less the fee of 0.18% on every fill
    values = [units * float(row["price"]) for units, row in zip(signed, rows, strict=True)]
    cash = -sum(values) - 0.0018 * sum(map(abs, values))
    assert sum(reader.field("pnl_pct", content, capital=100)) == pytest.approx(cash)
