"""Undoes what pandas does to a table: an unnamed index, and a header of several rows."""

from daimon.importers import columns
from daimon.importers.table import Table


def flatten(table: Table) -> None:
    """Leave `table` with one header row, and a row for each time and ticker."""
    tickers = _take_row(table, columns.SYMBOL) or _tickers_above(table)
    if tickers and table.rows and not "".join(table.rows[0][1:]).strip():
        _take_row(table, columns.TIME)
    table.header = columns.with_index(table.header)
    if tickers:
        _stack(table, [ticker.strip() for ticker in tickers])


def _take_row(table: Table, labels: columns.Names) -> list[str] | None:
    """Remove and return the first row if it is a label's, such as `Ticker,BTC-USD,BTC-USD`."""
    if not table.rows or columns.key(table.rows[0][0]) not in labels:
        return None
    del table.numbers[0]
    if table.written:
        del table.written[0]
    table.ragged = {index - 1 for index in table.ragged if index}
    return table.rows.pop(0)


def _tickers_above(table: Table) -> list[str] | None:
    cells = [cell.strip('" ') for cell in table.title.split("\n")[-1].split(table.delimiter)]
    labelled = columns.key(cells[0]) in columns.SYMBOL
    return cells if labelled and len(cells) == len(table.header) and all(cells) else None


def _stack(table: Table, tickers: list[str]) -> None:
    fields = list(dict.fromkeys(table.header[1:]))
    places = {pair: at for at, pair in enumerate(zip(tickers, table.header, strict=True)) if at}
    names = [name for name in dict.fromkeys(tickers[1:]) if name]
    rows, sources = [], []
    for index, row in enumerate(table.rows):
        for name in names:
            cells = [row[at] if (at := places.get((name, field))) else "" for field in fields]
            # One market's holiday is an empty stretch in a row that it shares with others.
            if len(names) == 1 or "".join(cells).strip():
                rows.append([row[0], name, *cells])
                sources.append(index)
    table.written = [table.original(index) for index in sources]
    table.numbers = [table.numbers[index] for index in sources]
    table.ragged = {at for at, index in enumerate(sources) if index in table.ragged}
    table.header, table.rows = [table.header[0], "symbol", *fields], rows
