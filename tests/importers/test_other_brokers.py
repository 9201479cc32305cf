"""The same kinds of row as the known sources have, in other brokers' columns and words."""

import pytest

from tests.importers.support import noted, trades_of
from tests.importers.test_meanings import log


@pytest.mark.parametrize(
    ("header", "money", "trade"),
    [
        ("Category,Symbol,PnL", "Deposit,USD,1000", "Closed,AAPL,-20"),
        ("Kind,Symbol,PnL", "Dividend,AAPL,3", "Trade,AAPL,-20"),
        ("Description,Symbol,PnL", "Initial deposit,USD,1000", "Closed,AAPL,-20"),
        ("Type,Symbol,PnL", "Einzahlung,,1000", "Kauf,SAP,-20"),
        ("Symbol,Qty,PnL", ",,1000", "AAPL,2,-20"),
    ],
)
def test_money_that_moves_is_found_under_any_heading(reader, header, money, trade):
    reading = reader.read(log(header, money, trade), capital=100)
    assert [profit for profit, _ in trades_of(reading)] == [-20]
    assert noted(reading, "left out line 2")


def test_a_word_that_only_describes_a_trade_does_not_leave_it_out(reader):
    assert len(reader.trades(log("style,pnl", "Dividend,5", "Growth,5"))) == 2
    assert reader.trades(log("action,pnl", "Buy TotalEnergies,5")) == [(5, "long")]


@pytest.mark.parametrize(
    ("heading", "short", "long"),
    [
        ("L/S", "S", "L"),
        ("Position", "Short", "Long"),
        ("direction", "-1", "1"),
        ("side", "做空", "做多"),
    ],
)
def test_a_short_that_falls_has_won(reader, heading, short, long):
    content = log(f"{heading},entry,exit,shares", f"{short},100,90,1", f"{long},100,90,1")
    assert reader.trades(content) == [(10, "short"), (-10, "long")]


def test_what_only_looks_like_a_side_is_none(reader):
    assert reader.trades(log("Term,Gain/Loss", "Short,5", "Long,5")) == [(5, None), (5, None)]
    assert reader.field("price", log("price,direction", "5,1", "4,-1")) == [5, 4]


def test_a_list_of_sales_alone_is_queried(reader):
    assert noted(reader.read(log("side,pnl", "Sell,5", "Sell,-2"), capital=100), "side_of")
    assert not noted(reader.read(log("side,pnl", "Sell,5", "Buy,-2"), capital=100), "side_of")


@pytest.mark.parametrize(
    ("heading", "done", "undone"), [("Result", "Filled", "Rejected"), ("cancelled", "no", "yes")]
)
def test_a_status_is_found_under_any_heading(reader, heading, done, undone):
    rows = (f"buy,1,100,{done}", f"sell,1,50,{undone}", f"sell,1,110,{done}")
    assert reader.trades(log(f"side,qty,price,{heading}", *rows)) == [(10, "long")]


@pytest.mark.parametrize("unfinished", ["100,,35", "100,0,0"])
def test_a_trade_with_no_exit_price_is_still_open(reader, unfinished):
    reading = reader.read(log("entry price,exit price,pnl", "100,90,-10", unfinished), capital=100)
    assert trades_of(reading) == [(-10, None)]
    assert noted(reading, "left out line 3: still open")


FILLS = log("symbol,side,qty,price", "A,buy,1,100", "A,sell,1,110")


def test_holdings_are_not_trades(reader):
    holdings = log("symbol,qty,price,P/L", "B,5,300,250")
    assert reader.trades(f"Trades\n{FILLS}\n\nHoldings\n{holdings}") == [(10, "long")]
    positions = log("side,qty,entry price,mark price,unrealized pnl", "long,1,5,6,1")
    assert "only open positions" in reader.error(positions)


def test_rows_listed_under_two_headings_do_not_count_twice(reader):
    content = f"Fills\n{FILLS}\n\nOrder history\n{FILLS}"
    assert "--table" in reader.error(content)
    assert reader.trades(content, table=1) == [(10, "long")]


@pytest.mark.parametrize(
    "content",
    [log("Bought,Sold,Price", "10,,100", ",10,110"), log("Sens,Quantité,Prix", "A,1,5", "V,1,6")],
)
def test_dealing_that_is_not_understood_is_not_prices(reader, content):
    assert "trade log" in reader.error(content)


@pytest.mark.parametrize(
    ("size", "symbol"), [("qty", "ESM2024"), ("qty", "CME:ESM4"), ("contracts", "ES")]
)
def test_other_ways_to_write_a_future(reader, size, symbol):
    content = log(f"symbol,side,{size},price", f"{symbol},buy,1,5000", f"{symbol},sell,1,5001")
    assert reader.trades(content) == [(50, "long")]


@pytest.mark.parametrize(
    ("symbol", "note"),
    [
        ("ZWN4", "warning: the file gives no multiplier"),
        ("ES", "warning: the file gives no multiplier"),
        ("BTCUSD_PERP", "inverse contract"),
        ("BTC-PERPETUAL", "inverse contract"),
        ("BTC/USD:BTC", "inverse contract"),
    ],
)
def test_a_contract_of_unknown_worth_is_not_taken_for_a_share_in_silence(reader, symbol, note):
    assert noted(reader.read(FILLS.replace("A,", f"{symbol},"), capital=100), note)


def test_options_named_only_in_the_description_are_told_apart(reader):
    rows = (
        "A,A 4/19/2024 Put $150.00,BTO,1,1",
        "A,A 4/19/2024 Call $180.00,BTO,1,2",
        "A,A 4/19/2024 Call $180.00,STC,1,3",
    )
    assert reader.trades(log("symbol,description,action,qty,price", *rows)) == [(100, "long")]


def test_shares_held_through_a_split_are_not_sold_at_a_loss(reader):
    held = ("A,Buy,10,400", "A,Stock Split,30,", "A,Sell,40,101")
    bought_later = ("B,Stock Split,30,", "B,Buy,1,100", "B,Sell,1,101")
    reading = reader.read(log("symbol,action,qty,price", *held, *bought_later), capital=100)
    assert trades_of(reading) == [(1, "long")]
    assert noted(reading, "left out line 4: after a split")


def test_reinvested_shares_are_bought(reader):
    rows = ("Buy,10,50", "Reinvest Shares,1,50", "Sell,11,60")
    assert reader.trades(log("action,qty,price", *rows)) == [(110, "long")]


@pytest.mark.parametrize("last_filled", [10, 6], ids=["all so far", "each fill"])
def test_an_order_listed_as_it_fills_counts_once(reader, last_filled):
    rows = (
        "1,buy,20,20,100,FILLED",
        "2,sell,10,4,110,PARTIALLY_FILLED",
        f"2,sell,10,{last_filled},110,FILLED",
    )
    content = log("client_order_id,side,qty,filled,price,status", *rows)
    assert reader.trades(content) == [(100, "long")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "Symbol,Opening Direction,Closing Time,Entry price,Closing Price,Swap,Net USD\n"
            "EURUSD,Sell,2024-04-15 10:00,1.0850,1.0845,-3,47",
            [(47, "short")],
        ),
        (
            "Date(UTC),Market,Type,Price,Amount,Total,Fee,Fee Coin\n"
            "2024-04-15 10:00,ETHUSDT,BUY,100,2,200,0,USDT\n"
            + "2024-04-15 11:00,ETHUSDT,SELL,110,1,110,1,USDT\n"
            * 2,
            [(18, "long")],
        ),
        (
            log("B/S,Contract,Product,avgPrice,filledQty", "B,MESM4,MES,10,1", "S,MESM4,MES,12,1"),
            [(10, "long")],
        ),
        (
            log(
                "instId,side,posSide,fillPx,fillSz,fillPnl,fee",
                "BTC-USDT-SWAP,sell,short,60000,1,0,-0.5",
                "BTC-USDT-SWAP,buy,short,59000,1,10,-0.5",
            ),
            [(9, "short")],
        ),
        (
            log("side,qty,price,ECN Fee,TAF", "SS,1,110,1,1", "BC,1,100,1,0"),
            [(7, "short")],
        ),
    ],
    ids=["cTrader", "older Binance", "Tradovate", "OKX", "a day trader's"],
)
def test_more_sources(reader, content, expected):
    assert reader.trades(content) == expected


def test_the_margins_coin_is_not_the_asset(reader):
    content = log("Coin,Futures,PnL", "USDT,ETHUSDT,5")
    assert reader.field("asset", content, capital=100) == ["ETHUSDT"]


@pytest.mark.parametrize("ratio", ["4-for-1", "4 for 1", "1:4", "0.25"])
def test_a_split_is_read_whichever_way_round_it_is_written(reader, ratio):
    assert reader.field("price", log("close,split", "400,", f"101,{ratio}")) == [100, 101]


def test_a_factor_that_is_not_applied_is_named(reader):
    reading = reader.read(log("close,adj_factor", "400,0.25", "101,1"))
    assert noted(reading, "warning: did not use `adj_factor`")


@pytest.mark.parametrize(("name", "asset"), [("MOEX_SBER_daily", "SBER"), ("MOEX", "MOEX")])
def test_a_venue_that_is_a_ticker_too_yields_to_another(reader, name, asset):
    reader.path = reader.path.with_name(f"{name}.csv")
    assert reader.field("asset", log("price", "5")) == [asset]
