"""The size, prices and direction of each closed trade in a log."""

from dataclasses import dataclass

from daimon.importers.reading import plural
from daimon.importers.tables import columns
from daimon.importers.tables.numbers import Values, read_numbers
from daimon.importers.tables.symbols import read_symbols
from daimon.importers.tables.words import CLOSES, LONG, SELL, SHORT, Side
from daimon.importers.trades.contracts import read_multipliers, read_sizes
from daimon.importers.trades.currencies import is_inverse
from daimon.importers.trades.trade_log import TradeLog
from daimon.schemas.errors import UnreadableFile

#: Fees are taken to be less than this share of the value traded.
LARGEST_FEE = 0.005


@dataclass
class RoundTrips:
    """An item for each row of the table. `units` is the size times its multiplier."""

    entries: Values
    exits: Values
    units: Values
    directions: list[int]
    #: The rows that are sized in contracts or lots of unknown worth.
    unsized: list[int]

    def gross(self, row: int) -> float | None:
        """The profit that a row's prices give, before fees."""
        entry = self.entries[row]
        exit_ = self.exits[row]
        units = self.units[row]
        if not (entry and units) or exit_ is None:
            return None
        return (exit_ - entry) * units * (self.directions[row] or LONG)


def read_round_trips(log: TradeLog, money_column: int | None, sold_first: set[int]) -> RoundTrips:
    table = log.table
    rows = log.rows()
    try:
        entries = read_numbers(table, table.find(columns.TRADE_OPEN))
        exits = read_numbers(table, table.find(columns.TRADE_CLOSE))
        sizes = read_sizes(table)
    except UnreadableFile as ambiguity:
        # With a profit and a capital these only serve as a check, so ambiguity is no error.
        if money_column is None or not (table.options.capital or table.capital):
            raise
        table.note(f"did not use prices or sizes: {ambiguity}")
        entries, exits, sizes = (read_numbers(table, None) for _ in range(3))
    if table.has(("buyprice",)):
        for row in sold_first:
            entries[row], exits[row] = exits[row], entries[row]

    multipliers = read_multipliers(table, rows)
    symbols = read_symbols(table)
    unsized = [row for row in rows if not multipliers[row] or is_inverse(table, symbols[row])]
    units = [abs(a * b) if a and b else None for a, b in zip(sizes, multipliers, strict=True)]
    for row in unsized:
        units[row] = None

    trips = RoundTrips(entries, exits, units, [0] * len(table.rows), unsized)
    money = read_numbers(table, money_column)
    implied = {row: way for row in rows if (way := _implied_direction(trips, row, money[row]))}
    if log.has_sides:
        trips.directions = _stated_directions(log, implied)
    elif not any(log.side_texts):
        trips.directions = _unstated_directions(log, sizes, implied)
    for row in sold_first:
        trips.directions[row] = SHORT
    return trips


def _implied_direction(trips: RoundTrips, row: int, profit: float | None) -> int:
    """The direction that a row's prices and profit prove; 0 if fees could explain either."""
    entry = trips.entries[row]
    exit_ = trips.exits[row]
    if not (entry and exit_ and profit) or entry == exit_:
        return 0
    rising = LONG if exit_ > entry else SHORT
    if profit > 0:
        return rising
    gross = abs(trips.gross(row) or 0)
    exactly_lost = abs(gross + profit) < 0.01 * gross
    beyond_fees = abs(exit_ / entry - 1) > LARGEST_FEE and -profit >= 0.9 * gross
    return -rising if exactly_lost or beyond_fees else 0


def _stated_directions(log: TradeLog, implied: dict[int, int]) -> list[int]:
    """A log may give the side of the order that closed a position, which is the opposite."""
    orders = {row: side.order for row in implied if not (side := log.sides[row]).position}
    agreement = sum(order * implied[row] for row, order in orders.items())
    closing = log.table.layout.side_of == "closing order" or agreement < 0
    if closing:
        log.table.note("a buy or a sale is the order that closed the position: a sale ends a long")
    elif _are_bare_sales(log):
        log.table.note(
            "warning: every trade is a sale, which was taken as a short; if the sales ended longs, "
            'give side_of = "closing order" in a [layouts.NAME] table of daimon.toml'
        )

    def direction(side: Side, text: str) -> int:
        to_close = side.effect == CLOSES and "clos" in text.lower()
        return side.position or (-side.order if closing or to_close else side.order)

    return [direction(*row) for row in zip(log.sides, log.side_texts, strict=True)]


def _are_bare_sales(log: TradeLog) -> bool:
    """With no entry to go by, a list of sales may as well be one of longs that were closed."""
    if log.table.layout_name or log.table.has(columns.TRADE_OPEN + columns.ENTRY_TIME):
        return False
    return {log.sides[row] for row in log.rows()} == {Side(order=SELL)}


def _unstated_directions(log: TradeLog, sizes: Values, implied: dict[int, int]) -> list[int]:
    if any(size and size < 0 for size in sizes):
        return [0 if not size else LONG if size > 0 else SHORT for size in sizes]
    sized = log.table.has(columns.SIZE)
    directions = [LONG if sized and size else 0 for size in sizes]
    if shorts := [row for row, way in implied.items() if way == SHORT]:
        log.table.note(
            f"the file has no sides; prices and profit show {plural(len(shorts), 'short')}"
        )
        for row, way in implied.items():
            directions[row] = way
    return directions
