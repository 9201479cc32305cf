"""What each fill paid in fees, in the currency that its price is quoted in."""

import ast
import json
import re
from functools import lru_cache
from math import isfinite
from typing import NamedTuple

from daimon.importers import columns
from daimon.importers.numerals import read_numbers
from daimon.importers.options import ReadOptions
from daimon.importers.table import Table


class Fee(NamedTuple):
    """A `share` of the fill's value, plus flat amounts by currency (empty for the quote's)."""

    share: float = 0.0
    flat: tuple[tuple[str, float], ...] = ()

    def paid(self, symbol: str, units: float, price: float, foreign: set[str]) -> float:
        """Adds to `foreign` each currency that is not in the pair, and so has no rate here."""
        total = self.share * units * price
        for currency, amount in self.flat:
            if symbol.endswith(currency) or currency in re.split(r"[-/_:]", symbol)[1:]:
                total += amount
            elif symbol.startswith(currency):
                total += amount * price
            elif not symbol:
                total += amount
            elif amount:
                foreign.add(currency)
        return total


def read_fees(table: Table, options: ReadOptions, notes: list[str]) -> list[Fee | None]:
    """Each row's fee; None where one is written but cannot be read."""
    column = table.find(columns.FEE)
    notes.append("the file has no fees" if column is None else f"fees are {table.name(column)}")
    amounts = read_numbers(table, column, options, notes)
    currencies = table.cells(table.find(columns.FEE_ASSET))
    # Brokers that list cash flows write every fee as negative. Among costs, one is a rebate.
    sign = 1 if any(amount and amount > 0 for amount in amounts) else -1
    if sign < 0 and any(amounts):
        notes.append("every fee is negative; took them as costs, not rebates")

    fees: list[Fee | None] = []
    for text, amount, currency in zip(table.cells(column), amounts, currencies, strict=True):
        if amount is None:
            fees.append(_itemised(text) if text else Fee())
        elif "%" in text:
            fees.append(Fee(share=sign * amount / 100))
        else:
            currency = currency or "".join(re.findall(r"[A-Z]{3,}$", text))
            fees.append(Fee(flat=((currency.upper(), sign * amount),)))
    return fees


@lru_cache(maxsize=256)
def _itemised(text: str) -> Fee | None:
    """Hummingbot's or ccxt's fee, as JSON or as Python prints it. `percent` is a fraction."""
    text = " ".join(text.split())
    if not text.startswith("{") or len(text) > 2_000:
        return None
    try:
        fee = json.loads(text) if '"' in text else ast.literal_eval(text)
        if "cost" in fee:
            flat = [(fee.get("currency") or "", fee["cost"] or 0)]
        else:
            items = fee.get("flat_fees") or ()
            flat = [(item.get("token") or item["asset"], item["amount"]) for item in items]
        share = float(fee.get("percent") or 0)
        amounts = tuple((currency.upper(), float(amount)) for currency, amount in flat)
    except (ValueError, SyntaxError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    return Fee(share, amounts) if isfinite(share + sum(n for _, n in amounts)) else None
