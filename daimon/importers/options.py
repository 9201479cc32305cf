"""What a user can say about a file, and the flags that say it."""

import argparse
from typing import Literal, get_args

from msgspec import Struct, ValidationError, convert
from msgspec.structs import fields

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Position, Price
from daimon.schemas.parsing import explain

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
Stamp = Literal["open", "close"]
ReturnUnit = Literal["percent", "fraction"]


class ReadOptions(Struct, frozen=True, kw_only=True):
    """Each field is the flag of the same name. None of them touches a file of events."""

    golem: str | None = None
    asset: str | None = None
    exposure: float = 1.0
    peg: float | None = None
    bar: str | None = None
    stamp: Stamp | None = None
    capital: float | None = None
    returns: ReturnUnit | None = None
    strategy: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: str | None = None
    columns: str | None = None
    time_column: str | None = None
    price_column: str | None = None
    pnl_column: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `ReadOptions`."""
    flag = parser.add_argument_group("price files and trade logs").add_argument
    flag("--golem", help="the golem that holds the asset or made the trades")
    flag("--asset", help="the asset's name, or which to take from a file of several")
    flag("--exposure", type=float, default=1.0, help="signed share of capital held (default 1)")
    flag("--peg", type=float, help="the price that the asset should hold")
    flag("--bar", metavar="SIZE", help="length of a bar, such as 5m, 1h, 1d or 1mo")
    flag("--stamp", choices=get_args(Stamp), help="which end of its bar a row's time marks")
    flag("--capital", type=float, help="the capital that profits are a percentage of")
    flag("--returns", choices=get_args(ReturnUnit), help="the unit of a column of returns")
    flag("--strategy", help="which strategy to take from a backtest of several")

    flag = parser.add_argument_group("when a file is ambiguous").add_argument
    flag("--date-order", choices=get_args(DateOrder), help="how to read 01/02/2024")
    flag("--decimal", choices=get_args(DecimalMark), help="the decimal mark")
    flag("--timezone", metavar="ZONE", help="of times with no offset (default UTC)")
    flag("--columns", metavar="A,B,...", help="names for the columns of a file with no header")
    flag("--time-column", metavar="NAME", help="the column that holds the time")
    flag("--price-column", metavar="NAME", help="the column that holds the price")
    flag("--pnl-column", metavar="NAME", help="the column that holds the profit, in money")


def options_from(args: argparse.Namespace, layouts: object = None) -> ReadOptions:
    """Collect what `add_arguments` parsed, refusing a flag that would spoil every event."""
    types = {field.name: field.type for kind in (Position, Price) for field in fields(kind)}
    for name in ("golem", "asset", "exposure", "peg"):
        try:
            if (value := getattr(args, name)) is not None:
                convert(value, types[name])
        except ValidationError as error:
            raise InvalidInput(explain(f"{error} - at --{name}")) from None
    return ReadOptions(**{name: getattr(args, name) for name in ReadOptions.__struct_fields__})
