"""Joins erasable text into the log's rows for the warehouse, and strips it out again."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from daimon.schemas.events import Call, Run
from daimon.schemas.limits import ERROR_LENGTH
from daimon.schemas.log import CallRow, DeadLetter, RunEnd, WithText
from daimon.schemas.parsing import stored_event
from daimon.schemas.texts import ERASED, Texts
from daimon.schemas.upgrade import PreservedItem

_MAY_NEED_TEXT = frozenset({CallRow, RunEnd, DeadLetter, PreservedItem})


def keys_in(items: Sequence[Any]) -> list[str]:
    """Return the keys of the texts that `with_texts` will read for `items`."""
    rows = (unwrap(item) for item in items if type(item) in _MAY_NEED_TEXT)
    return [row.text_key for row in rows if isinstance(row, WithText) and row.text_key]


def with_texts(items: Sequence[Any], texts: Texts) -> Sequence[Any]:
    """Return the log's items, with the text filled in wherever a row has a `text_key`."""
    if _MAY_NEED_TEXT.isdisjoint(map(type, items)):
        return items
    rows = map(unwrap, items)
    return [_with_text(row, texts) if isinstance(row, WithText) else row for row in rows]


def without_text(row: CallRow | RunEnd) -> CallRow | RunEnd:
    """Return a warehouse row as the log has it, with only the key of its text."""
    if row.text_key is None:
        return row
    if isinstance(row, CallRow):
        return replace(row, error=None, user=None)
    return replace(row, task=None, reason=None, user=None)


def unwrap(item: Any) -> Any:
    """Return the row inside a `PreservedItem`, or any other item unchanged."""
    return item.item if type(item) is PreservedItem else item


def _with_text(row: WithText, texts: Texts) -> WithText:
    if row.text_key is None:
        return row
    if isinstance(row, DeadLetter):
        return replace(row, payload=texts.get(row.text_key) or ERASED)
    match event := stored_event(texts, row.text_key):
        case Call() if isinstance(row, CallRow):
            return replace(row, error=event.error, user=event.user)
        case Run() if isinstance(row, RunEnd):
            task = event.task and event.task[:ERROR_LENGTH]
            return replace(row, task=task, reason=event.reason, user=event.user)
        case _:
            return replace(row, text_key=None)
