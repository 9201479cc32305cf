"""When each trade in a log of closed trades was entered. Only an evaluation needs to know."""

from daimon.importers.options import ReadOptions
from daimon.importers.tables import columns
from daimon.importers.tables.timestamps import read_times
from daimon.importers.tables.words import OPENS, word_of
from daimon.importers.trades.trade_log import TradeLog
from daimon.schemas.errors import UnreadableFile


def entry_rows(log: TradeLog) -> list[int | None]:
    """Where a trade has a row for each end: for each row, the one that opened its trade."""
    column = log.table.find(columns.TRADE_NUMBER + columns.FILL_ID)
    numbers = [word_of(cell) for cell in log.table.cells(column)]
    opened = {
        number: row
        for row, (number, side) in enumerate(zip(numbers, log.sides, strict=True))
        if number and side.effect == OPENS
    }
    return [opened.get(number) for number in numbers]


def read_entry_times(log: TradeLog, options: ReadOptions) -> list[int | None]:
    """None where the log does not say. A fault here costs no outcome, so it is no error."""
    try:
        entered = read_times(log.table, columns.ENTRY_TIME, options, [])
        if entered.column != log.times.column:
            return entered.at_ms
    except UnreadableFile:
        pass
    return [None if row is None else log.times.at_ms[row] for row in entry_rows(log)]
