"""Turns a log of closed trades, one to a row, into outcomes."""

from math import isfinite

from daimon.importers import columns
from daimon.importers.names import read_assets
from daimon.importers.numerals import read_numbers
from daimon.importers.options import ReadOptions
from daimon.importers.outcomes import (
    Closed,
    capital_of,
    direction_of,
    outcome_lines,
    refused_outcome,
)
from daimon.importers.reading import Line, lines_text
from daimon.importers.stamps import read_stamps, time_order
from daimon.importers.table import Table, oldest_first
from daimon.schemas.errors import UnreadableFile

Values = list[float | None]

_TRUE = ("true", "1", "1.0", "yes")
_UNSET = ("", "nan", "nat", "none", "null")


def read_trades(table: Table, golem: str, options: ReadOptions, notes: list[str]) -> list[Line]:
    """One outcome for each closed trade, at the time it closed."""
    names = columns.chosen(options.time_column, columns.EXIT_TIME + columns.TIME)
    stamps = read_stamps(table, names, options, notes)
    notes.append(f"each row is a trade that closed at {table.name(stamps.column)}")
    assets = read_assets(table, options, notes)
    log = _Log(table, options, notes)
    column, amounts, percents = log.profits()
    tags = table.cells(table.find(columns.TAG))
    flagged_open = table.cells(table.find(("isopen",)))
    has_exit = columns.key(table.header[stamps.column]) in columns.EXIT_TIME

    # TradingView lists a trade twice, with the same profit on its entry as on its exit.
    entries = [cell.lower().startswith("entry ") for cell in table.cells(table.find(("type",)))]
    if any(entries):
        notes.append("left out the rows that are entries, since their exits give the profit")

    closed, refused, still_open = [], [], []
    for i in time_order(stamps, notes):
        asset, at_ms, amount, percent = assets[i], stamps.at_ms[i], amounts[i], percents[i]
        if asset is None or entries[i]:
            continue
        no_exit = has_exit and stamps.text[i].lower() in _UNSET and not amount
        if i not in table.ragged and (no_exit or flagged_open[i].lower() in _TRUE):
            still_open.append(table.numbers[i])
        elif at_ms is None or amount is None or percent is None or i in table.ragged:
            fault = table.rows[i][column].strip() if amount is None else table.original(i)
            refused.append(refused_outcome(table, i, stamps, golem, fault))
        else:
            tag = "" if tags[i].lower() in _UNSET else tags[i]
            direction, number = log.directions[i], table.numbers[i]
            closed.append(Closed(at_ms, asset, (amount,), percent, direction, tag, number))
    if still_open:
        notes.append(f"left out {lines_text(still_open)}: still open")
    return oldest_first(outcome_lines(sorted(closed), golem, notes) + refused)


class _Log:
    """Works out profits from whichever columns a log happens to have."""

    def __init__(self, table: Table, options: ReadOptions, notes: list[str]) -> None:
        self.table, self.options, self.notes = table, options, notes
        self.directions = self._directions()

    def profits(self) -> tuple[int, Values, Values]:
        """The column that gives the profit, its values, and those in percent of capital."""
        table, options = self.table, self.options
        capital = capital_of(table, options, self.notes)
        money = table.find(columns.chosen(options.pnl_column, columns.PNL))
        if money is not None and capital:
            return self._in_percent_of(money, self._values(money), [capital] * len(table.rows))

        own = None if options.pnl_column else table.find(columns.PNL_PCT)
        if own is not None and not capital:
            self.notes.append(f"took {table.name(own)} as the profit in percent of capital")
            return own, self._values(own), self._scaled(own)

        stakes = self._stakes()
        rate = table.find(columns.PNL_PCT + columns.FRACTION + columns.PERCENT + columns.RETURN)
        if not capital:
            self.notes.append(
                "the file gives no capital, so each trade's own stake stands for it (--capital)"
            )
        if money is not None and stakes:
            return self._in_percent_of(money, self._values(money), stakes)
        if rate is not None and not options.pnl_column:
            column, amounts, percents = rate, self._values(rate), self._scaled(rate)
            self.notes.append(f"the profit is {table.name(rate)}")
        elif money is None:
            column, amounts, percents = self._from_prices()
        else:
            raise UnreadableFile(
                f"{table.name(money)} is in money, and the file gives no capital or stake "
                "to measure it against; give --capital"
            )
        if not capital:
            return column, amounts, percents
        if not stakes:
            raise UnreadableFile(
                "the file gives returns but no stakes, so --capital cannot apply; leave it out"
            )
        pairs = zip(percents, stakes, strict=True)
        return column, amounts, [None if p is None or not s else p * s / capital for p, s in pairs]

    def _values(self, column: int | None) -> Values:
        return read_numbers(self.table, column, self.options, self.notes)

    def _in_percent_of(
        self, column: int, money: Values, bases: Values
    ) -> tuple[int, Values, Values]:
        self.notes.append(f"the profit is {self.table.name(column)}")
        return column, money, [_percent(*pair) for pair in zip(money, bases, strict=True)]

    def _stakes(self) -> Values | None:
        table = self.table
        if (stake := table.find(columns.STAKE)) is not None:
            return self._values(stake)
        size, entry = table.find(columns.SIZE), table.find(columns.ENTRY_PRICE)
        if size is None or entry is None:
            return None
        pairs = zip(self._values(size), self._values(entry), strict=True)
        return [abs(units * price) if units and price else None for units, price in pairs]

    def _scaled(self, column: int) -> Values:
        """A column of returns, in percent."""
        table, unit = self.table, self.options.returns
        name = columns.key(table.header[column])
        if unit is None and any("%" in cell for cell in table.cells(column)):
            unit = "percent"
        # backtesting.py, known by its bar numbers, holds a fraction in `ReturnPct`.
        if unit is None and (name in columns.FRACTION or table.find(("entrybar",)) is not None):
            unit = "fraction"
        if unit is None and name in columns.RETURN:
            raise UnreadableFile(
                f"line {table.numbers[0]}: {table.name(column)} is {table.cells(column)[0]!r}, "
                "in no stated unit; say which with --returns percent or --returns fraction"
            )
        self.notes.append(f"took {table.name(column)} as a {unit or 'percent'} (--returns)")
        factor = 100 if unit == "fraction" else 1
        return [value and value * factor for value in self._values(column)]

    def _from_prices(self) -> tuple[int, Values, Values]:
        table = self.table
        entry, exit_ = table.find(columns.ENTRY_PRICE), table.find(columns.EXIT_PRICE)
        if entry is None or exit_ is None:
            raise UnreadableFile("no column holds the profit; name it with --pnl-column")
        self.notes.append(
            f"the profit is the move from {table.name(entry)} to {table.name(exit_)}, before "
            "fees; a trade with no side is long"
        )
        exits = self._values(exit_)
        rows = zip(self._values(entry), exits, self.directions, strict=True)
        moves = [_percent((b - a) * (way or 1), a) if a and b else None for a, b, way in rows]
        return exit_, exits, moves

    def _directions(self) -> list[int]:
        table = self.table
        if (short := table.find(("isshort",))) is not None:
            return [-1 if cell.lower() in _TRUE else 1 for cell in table.cells(short)]
        for side in columns.find_all(table.header, columns.SIDE):
            if any(found := [direction_of(cell) for cell in table.cells(side)]):
                return found
        sizes = self._values(table.find(columns.SIZE))
        return [0 if not size else 1 if size > 0 else -1 for size in sizes]


def _percent(part: float | None, whole: float | None) -> float | None:
    if part is None or not whole or whole < 0:
        return None
    percent = 100 * part / whole
    return percent if isfinite(percent) else None
