"""Undoes what pandas does to a table: an unnamed index, and a header of several rows."""

from daimon.importers import columns
from daimon.importers.table import Table


def flatten(table: Table) -> None:
    """Leave `table` with one header row, and a row for each time and ticker."""
    table.header = columns.with_index(table.header)
    index = table.find(columns.TIME)
    if index is None:
        return
    if tickers := _take_row(table, index, columns.SYMBOL) or _tickers_above(table, index):
        _take_row(table, index, columns.TIME)
        _stack(table, index, [ticker.strip() for ticker in tickers])


def _take_row(table: Table, index: int, labels: columns.Names) -> list[str] | None:
    """Remove and return the first row if it is a label's, such as `Ticker,BTC-USD,BTC-USD`."""
    if not table.rows or columns.key(table.rows[0][index]) not in labels:
        return None
    del table.numbers[0]
    if table.written:
        del table.written[0]
    table.ragged = {at - 1 for at in table.ragged if at}
    return table.rows.pop(0)


def _tickers_above(table: Table, index: int) -> list[str] | None:
    cells = [cell.strip('" ') for cell in table.title.split("\n")[-1].split(table.delimiter)]
    whole = len(cells) == len(table.header) and all(cells)
    return cells if whole and columns.key(cells[index]) in columns.SYMBOL else None


def _stack(table: Table, index: int, tickers: list[str]) -> None:
    fields = [name for name in dict.fromkeys(table.header) if name != table.header[index]]
    places = {pair: at for at, pair in enumerate(zip(tickers, table.header, strict=True))}
    priced = columns.find_all(table.header, columns.CLOSE + columns.OPEN)
    names = list(dict.fromkeys(tickers[at] for at in priced))
    rows, sources = [], []
    for source, row in enumerate(table.rows):
        for name in names:
            cells = [row[places[name, f]] if (name, f) in places else "" for f in fields]
            # One market's holiday is an empty stretch in a row that it shares with others.
            if len(names) == 1 or "".join(cells).strip():
                rows.append([row[index], name, *cells])
                sources.append(source)
    table.written = [table.original(source) for source in sources]
    table.numbers = [table.numbers[source] for source in sources]
    table.ragged = {at for at, source in enumerate(sources) if source in table.ragged}
    table.header, table.rows = [table.header[index], "symbol", *fields], rows
