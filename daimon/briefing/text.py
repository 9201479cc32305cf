"""Fitting a briefing's items to a budget of tokens. Nothing here reads a clock or a store."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from daimon.briefing.items import Item, gist, items_of
from daimon.briefing.tokens import most_tokens
from daimon.processors.mood.advice.prompt import one_line
from daimon.schemas.briefing import BriefingParts
from daimon.schemas.memory import Hit
from daimon.schemas.outputs import Advice

_OPENING = "<daimon>"
_CLOSING = "</daimon>"


class Composed(NamedTuple):
    text: str
    tokens: int
    hits: list[Hit]
    left_out: int


def compose(advice: Advice, parts: BriefingParts, tokens: int, lessons: int) -> Composed:
    """An item that does not fit is left out whole, and a shorter one after it may take its room.

    If none fits, the text is empty.
    """
    opening = _OPENING
    if advice.status in ("stale", "unavailable"):
        opening += f'\n<advice status="{advice.status}"/>'
    page = _Page(tokens - most_tokens(f"{opening}\n{_CLOSING}"))
    page.add(items_of(advice, parts, lessons))
    text = "\n".join([opening, *page.lines, _CLOSING]) if page.lines else ""
    return Composed(text, most_tokens(text), page.hits, page.left_out)


class _Page:
    def __init__(self, room: int) -> None:
        self.lines: list[str] = []
        self.hits: list[Hit] = []
        self.left_out = 0
        self._room = room
        self._said: set[str] = set()

    def add(self, items: Iterable[Item], bullet: str = "-") -> None:
        for item in items:
            text = one_line(item.text)
            if not text or gist(text) in self._said:
                continue
            # On one line and with no tag, a user's text cannot pass for an item or end the block.
            line = escape(f"{bullet} {one_line(item.label)}: {text}", quote=False)
            cost = most_tokens(line) + 1
            if cost > self._room:
                self.left_out += 1 + len(item.details)
                continue
            self._room -= cost
            self._said.add(gist(text))
            self.lines.append(line)
            if item.hit:
                self.hits.append(item.hit)
            self.add(item.details, " -")
