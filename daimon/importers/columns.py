"""What columns are called in the wild. Each list is in order of preference."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from daimon.importers.options import ReadOptions

Kind = Literal["prices", "trades", "fills"]
Names = tuple[str, ...]


def _names(text: str) -> Names:
    return tuple(text.split())


OPEN_TIME = _names("opentime timeopen opentimestamp starttime timeperiodstart periodstart start")
CLOSE_TIME = _names("closetime timeclose closetimestamp endtime timeperiodend periodend end")
# Epochs come first, since they have no zone or order to get wrong.
TIME = _names("""
    unix unixtimestamp unixtime epoch timestamp ts datetime date time snappedat eventdate
    observationdate tradedate tradetime tradingdate transacttime executedat filledat createdat
    gmttime localtime day dt t datum zeit fecha data""")
OPEN = _names("open openprice priceopen o eroffn eroffnung apertura ouv abertura")
HIGH = _names("high highprice pricehigh h hoch maximo plushaut maxima")
LOW = _names("low lowprice pricelow l tief minimo plusbas minima")
CLOSE = _names("""
    close closeprice priceclose closingprice closelast c adjclose adjustedclose
    schluss schlusskurs zuletzt cierre ultimo cloture dernier fechamento""")
PRICE = _names("price last lastprice mid midprice markprice kurs preis precio prix")
VOLUME = _names("volume vol basevolume volumefrom totalvolume totalvolumes volumetraded v volumen")
SYMBOL = _names("symbol ticker pair tradingpair asset instrument product coin market")

EXIT_TIME = _names("""
    exittime exitdate exittimestamp closetimestamp closedate closetime closedat selltime""")
ENTRY_TIME = _names("""
    entrytime entrydate entrytimestamp opentimestamp opendate opentime openedat buytime""")
PNL = _names("""
    profitabs closeprofitabs netpnl netprofit netpl realizedpnl realisedpnl realizedprofit
    realisedprofit realizedpl closedpnl closedpl pnl pl profit profitloss gainloss""")
#: The event's own field, and so already a share of capital.
PNL_PCT = _names("pnlpct")
PERCENT = _names("profitpct netpnlpct netplpct plpct returnpct retpct roipct gainpct")
FRACTION = _names("profitratio closeprofit")
RETURN = _names("return ret roi")
STAKE = _names("stakeamount stake cost notional")
# `amount` is last: beside one of the others it means the value of the fill.
SIZE = _names("executed filled quantity qty size shares units amount")
ENTRY_PRICE = _names("entryprice openrate avgentryprice entry buyprice")
EXIT_PRICE = _names("exitprice closerate avgexitprice exit sellprice")
SIDE = _names("side tradetype direction action buysell type")
TAG = _names("entertag buytag tag setup signal")
FEE = _names("tradefee fee fees commission")
FEE_ASSET = _names("feeasset feecoin feecurrency commissionasset")
FILL_ID = _names("exchangetradeid tradeid fillid execid txid id")

_NOISE = re.compile(r"\(.*?\)|\[.*?\]|^\d+[a-z]?\.\s")
_UNIT = re.compile(r"(?<=[a-z])[\W_]+(usd[tc]?|eur|gbp|utc|[mun]?s)\W*$")


@lru_cache(maxsize=1024)
def key(name: str) -> str:
    """A name without its case, accents, punctuation or unit: `Close (USD)` is `close`."""
    text = unicodedata.normalize("NFKD", name[:100]).strip().lower()
    percent = "pct" if "%" in text else ""
    text = _UNIT.sub("", _NOISE.sub("", text))
    return re.sub(r"[\W_]", "", text).replace("percent", "pct") + percent


def find_all(header: Sequence[str], names: Names) -> list[int]:
    keys = [key(name) for name in header]
    return [index for name in names for index, found in enumerate(keys) if found == name]


def find(header: Sequence[str], names: Names) -> int | None:
    return next(iter(find_all(header, names)), None)


def chosen(flag: str | None, usual: Names) -> Names:
    """The column that a flag names, or else the usual ones."""
    return (key(flag),) if flag else usual


def with_index(header: Sequence[str]) -> list[str]:
    """The header with a name for its time, if that is an index that pandas left unnamed."""
    names = list(header)
    if names and find(names, TIME + OPEN_TIME + CLOSE_TIME + EXIT_TIME) is None:
        index = find(names, ("indexlevel0", "index", "unnamed0"))
        if index is None and key(names[0]) == "":
            index = 0
        elif index is None and find(names, CLOSE) is not None:
            # yfinance heads its dates `Price`, which is the name of that row of the header.
            index = find(names, ("price",))
        if index is not None:
            names[index] = "date"
    return names


def kind_of(header: Sequence[str], options: ReadOptions) -> Kind | None:
    """What a table with this header holds; None if it is no header that we can use."""
    keys = {key(name) for name in header}

    def has(names: Names) -> bool:
        return not keys.isdisjoint(names)

    if not has(chosen(options.time_column, TIME + OPEN_TIME + CLOSE_TIME + EXIT_TIME)):
        return None
    if options.price_column:
        return "prices" if has(chosen(options.price_column, ())) else None
    if options.pnl_column:
        return "trades" if has(chosen(options.pnl_column, ())) else None
    if has(CLOSE + PRICE) and has(HIGH) and has(LOW):
        return "prices"
    if has(PNL + PNL_PCT + FRACTION) or (has(ENTRY_PRICE) and has(EXIT_PRICE)):
        return "trades"
    if has(PRICE) and has(SIDE) and has(SIZE):
        return "fills"
    if has(CLOSE + PRICE):
        return "prices"
    return "trades" if has(PERCENT + RETURN) else None
