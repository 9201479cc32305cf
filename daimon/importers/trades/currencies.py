"""The currency of each row's profit. Amounts in different currencies are never added."""

import re
from collections.abc import Collection
from functools import lru_cache

from daimon.importers.options import ReadOptions
from daimon.importers.reading import abridged
from daimon.importers.tables import columns
from daimon.importers.tables.symbols import read_symbols
from daimon.importers.tables.table import Table
from daimon.schemas.errors import UnreadableFile

#: Near enough to one another to be added.
_DOLLARS = ("FDUSD", "USDT", "USDC", "BUSD", "TUSD", "DAI", "USD")
_OTHER_MONEY = (
    "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "NZD", "HKD", "SGD", "KRW", "INR", "TRY", "BRL",
    "MXN", "PLN", "SEK", "NOK", "ZAR",
)  # fmt: skip
_COINS = ("BTC", "XBT", "ETH", "BNB")
MONEY = _DOLLARS + _OTHER_MONEY
_QUOTE = "|".join(MONEY + _COINS)
_PAIRS = (
    re.compile(rf"(\w+)[-/_]({_QUOTE})(?:[-/_:].*)?"),
    # Kraken's old names put an X before a coin and a Z before money.
    re.compile(rf"X([A-Z]{{3}})[XZ]({_QUOTE})"),
    re.compile(r"(\w+?)(USDT|USDC)"),
    # A shorter name, such as GBTC, is more likely a share.
    re.compile(rf"(\w{{3,}}?)({_QUOTE})"),
)
#: As Binance, OKX, Deribit, Kraken and ccxt write a contract that settles in its coin.
_INVERSE = re.compile(
    r"\w+USD_(?:PERP|\d{6})|\w+-USD-(?:SWAP|\d{6})|(?:BTC|ETH)-PERPETUAL|PI_\w+USD|(\w+)/USD:\1"
)
_SIGNS = {"€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₩": "KRW", "$": "USD"}
_UNIT = re.compile(r"[A-Z]{3,}$")


@lru_cache(maxsize=1024)
def split_pair(symbol: str) -> tuple[str, str]:
    """What is traded, and what it is quoted in. The second is empty if `symbol` is no pair."""
    for pattern in _PAIRS:
        if pair := pattern.fullmatch(symbol[:40]):
            return pair[1], pair[2]
    return symbol, ""


def without_unit(cell: str, coin: str) -> tuple[str, str]:
    """The number and the unit of such as `0.27USDT`. `coin` may be a unit such as `1INCH`."""
    if not cell[-1:].isalpha():
        return cell, ""
    text = cell.upper()
    unit = coin if coin and text.endswith(coin) else "".join(_UNIT.findall(text[-20:]))
    return cell[: len(cell) - len(unit)].strip() or cell, unit


def is_forex(symbol: str) -> bool:
    """Whether a broker would size trades of `symbol` in lots: money or metal against money."""
    base, quote = split_pair(symbol)
    national = ("USD", *_OTHER_MONEY)
    return quote in national and base in (*national, "XAU", "XAG")


def is_inverse(table: Table, symbol: str) -> bool:
    """Whether a contract is sized in dollars and settled in its coin."""
    if _INVERSE.fullmatch(symbol):
        return True
    return table.layout.inverse and split_pair(symbol)[1] == "USD"


def read_currencies(table: Table, amount_column: int | None) -> list[str]:
    """Empty where a row does not tell. `amount_column` has its profit, stake or price."""
    stated = table.cells_of(columns.CURRENCY)
    amounts = table.cells(amount_column)
    symbols = read_symbols(table)
    quotes = [split_pair(symbol)[1] for symbol in symbols]
    if amount_column is not None and table.keys[amount_column] in columns.PNL + columns.STAKE:
        # A broker converts a profit into the account's currency. An exchange of coins does not.
        headed = re.search(rf"(?<![A-Z])(?:{_QUOTE})(?![A-Z])", table.header[amount_column].upper())
        if headed:
            return [headed[0]] * len(symbols)
        if table.layout.lots or not set(quotes) & set(_DOLLARS[:-1] + _COINS):
            quotes = [""] * len(symbols)

    currencies = []
    for code, amount, symbol, quote in zip(stated, amounts, symbols, quotes, strict=True):
        base = split_pair(symbol)[0]
        signed = next((name for sign, name in _SIGNS.items() if sign in amount), "")
        if is_inverse(table, symbol):
            currencies.append(base)
        elif code.isalpha() and not (quote and code.upper() == base):
            currencies.append(code.upper())
        else:
            currencies.append(signed or quote)
    return currencies


def other_currencies(
    currencies: list[str], rows: Collection[int], options: ReadOptions
) -> dict[int, str]:
    """Those of `rows` that --currency leaves out, each with the reason."""
    if not options.currency:
        return {}
    wanted = options.currency.upper()
    found = sorted({currencies[row] for row in rows} - {""})
    if found and wanted not in found:
        raise UnreadableFile(
            f"--currency is {options.currency!r}, but the file has {abridged(found)}"
        )
    others = [row for row in rows if currencies[row] not in ("", wanted)]
    return {row: f"in {currencies[row]} (--currency)" for row in others}


def common_currency(currencies: list[str], rows: Collection[int]) -> str | None:
    """The currency of all of `rows`: empty if they name none, and None if they differ."""
    found = sorted({currencies[row] for row in rows} - {""})
    if len(found) > 1 and not set(found) <= set(_DOLLARS):
        return None
    return " and ".join(found)


def mixed_currency_error(currencies: list[str], rows: Collection[int]) -> UnreadableFile:
    *first, last = sorted({currencies[row] for row in rows} - {""})
    return UnreadableFile(
        f"its amounts in {abridged(first)} and {last} cannot be added, as it has no rate between "
        f"them; read one currency at a time, such as --currency {last} with --capital in {last}"
    )
