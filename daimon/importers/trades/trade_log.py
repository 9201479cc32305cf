"""The first steps in reading any trade log: which rows count, and their times, assets and sides."""

from dataclasses import dataclass

from daimon.importers.options import ReadOptions
from daimon.importers.tables import columns
from daimon.importers.tables.sides import read_sides, side_column
from daimon.importers.tables.symbols import read_assets
from daimon.importers.tables.table import Table
from daimon.importers.tables.timestamps import TimeColumn, read_times, time_order
from daimon.importers.tables.words import Side
from daimon.importers.trades.currencies import other_currencies, read_currencies
from daimon.importers.trades.outcomes import Tally
from daimon.importers.trades.row_filters import detect_status_and_type_columns, rows_to_skip


@dataclass
class TradeLog:
    """Each list has an item for every row of `table`, but `order`, which has rows oldest first."""

    table: Table
    times: TimeColumn
    order: list[int]
    assets: list[str]
    sides: list[Side]
    side_texts: list[str]
    currencies: list[str]
    tally: Tally

    def rows(self) -> list[int]:
        """Those that have not been left out, oldest first."""
        return [row for row in self.order if row not in self.tally.left_out]


def open_log(
    table: Table,
    time_names: columns.Names,
    amount_column: int | None,
    golem: str,
    options: ReadOptions,
    notes: list[str],
) -> TradeLog:
    """`amount_column` holds the amounts whose currency matters: the profits, or else the prices."""
    times = read_times(table, columns.flag_or(options.time_column, time_names), options, notes)
    if table.layout.legs:
        _share_times(times)
    detect_status_and_type_columns(table)
    sides = read_sides(table)
    left_out = rows_to_skip(table, times, sides, notes)

    assets = read_assets(table, options, notes, left_out)
    for row, asset in enumerate(assets):
        if asset is None:
            left_out[row] = "another asset (--asset)"
    currencies = read_currencies(table, amount_column)
    kept = [row for row in range(len(table.rows)) if row not in left_out]
    left_out |= other_currencies(currencies, kept, options)
    return TradeLog(
        table=table,
        times=times,
        order=time_order(times, notes),
        assets=[asset or "" for asset in assets],
        sides=sides,
        side_texts=table.cells(side_column(table)),
        currencies=currencies,
        tally=Tally(table, times, golem, left_out),
    )


def _share_times(times: TimeColumn) -> None:
    """Only the first leg of a spread has the time at which all of them filled."""
    for row in range(1, len(times.text)):
        if not times.text[row]:
            times.at_ms[row] = times.at_ms[row - 1]
