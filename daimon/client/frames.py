"""A pandas, Polars or Arrow table as events, one for each row."""

from collections.abc import Iterable
from math import isnan
from typing import Any

from daimon.schemas.errors import InvalidInput


def is_frame(value: object) -> bool:
    return any(hasattr(type(value), name) for name in ("itertuples", "to_dicts", "to_pylist"))


def events_in(frame: Any) -> list[Any]:
    """Empty cells are left out, so that one table can hold several kinds of event."""
    rows = list(_rows(frame))
    if not (rows and isinstance(rows[0], dict)):  # An Arrow array, whose items are the events.
        return rows
    if "type" not in rows[0]:
        raise InvalidInput(
            "nothing was sent: the table has no `type` column to say what each row is, such as "
            f"'market.price'. Its columns are {', '.join(map(str, rows[0])):.200}"
        )
    return [{name: cell for name, cell in row.items() if not _is_empty(cell)} for row in rows]


def _rows(frame: Any) -> Iterable[Any]:
    kind = type(frame)
    if hasattr(kind, "itertuples"):
        if "ts" in frame.index.names and "ts" not in frame.columns:
            frame = frame.reset_index()
        elif frame.index.inferred_type == "datetime64" and "ts" not in frame.columns:
            frame = frame.rename_axis("ts").reset_index()
        # pandas turns whole numbers into floats where a column has an empty cell.
        cells = frame.convert_dtypes().astype(object)
        rows: Iterable[Any] = cells.where(frame.notna(), None).to_dict("records")
    else:
        rows = frame.to_dicts() if hasattr(kind, "to_dicts") else frame.to_pylist()
    return rows


def _is_empty(cell: Any) -> bool:
    return cell is None or (type(cell) is float and isnan(cell))
