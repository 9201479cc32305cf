"""The terms that a memory is indexed under and that a query looks for.

Words are bare stems. Every other kind of term has a prefix that no stem can have.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from Stemmer import Stemmer  # type: ignore[import-not-found]

from daimon.processors.retrieval.memory.entries import Content
from daimon.schemas.times import DAY_MS, to_iso

# Scripts written without spaces are indexed a character at a time.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SPEAKER = re.compile(r"([^\W\d][\w.'-]{0,30}(?: [\w.'-]{1,30}){0,2}): ")

# "Up", "down", "not" and the like are kept: in operations text they are the news.
_STOP_WORDS = frozenset(
    _WORD.findall("""
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing during each for from had has have having he her here hers
    herself him himself his how i if in into is it its itself just ll m me more most my myself of
    on once only or other our ours own re s same she should so some such t than that the their
    theirs them themselves then there these they this those through to too until ve very was we
    were what when where which while who whom whose why will with would you your yours yourself
    """)
)
_MONTHS = _WORD.findall(
    "january february march april may june july august september october november december"
)
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_NAMED_DATE = re.compile(
    rf"\b(?:{_DAY} (?:of )?)?({'|'.join(_MONTHS)})\b(?: {_DAY}\b)?", re.I | re.A
)
_ISO_DATE = re.compile(r"\b\d{4}-(\d\d)(?:-(\d\d))?")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")

_WIDENING_WEIGHT = 0.5

_stem = lru_cache(maxsize=65_536)(Stemmer("english", 0).stemWord)


def stems(text: str) -> list[str]:
    return [_stem(word) for word in _WORD.findall(text.casefold()) if word not in _STOP_WORDS]


def words_of(content: Content) -> Counter[str]:
    return Counter(stems(" ".join((content.text, *content.tags))))


def speaker_of(text: str) -> str:
    """The name in front of `name: what was said`, or nothing."""
    match = _SPEAKER.match(text)
    return match[1] if match else ""


def labels_of(content: Content) -> set[str]:
    """A memory's terms other than its words."""
    return {
        *_day_terms(content.ts // DAY_MS),
        *filter_terms(content.tags, content.kind),
        *speaker_terms(speaker_of(content.text)),
    }


def filter_terms(tags: Iterable[str], kind: str | None) -> list[str]:
    return [f"tag:{tag}" for tag in tags] + ([f"kind:{kind}"] if kind else [])


def speaker_terms(text: str) -> list[str]:
    return [f"speaker:{word}" for word in _WORD.findall(text.casefold())]


def query_terms(text: str, widening: Iterable[str]) -> dict[str, float]:
    """Each term's weight. A date in the text also matches the memories made on it."""
    terms = dict.fromkeys(stems(" ".join(widening)), _WIDENING_WEIGHT)
    return terms | dict.fromkeys((*stems(text), *_dates_in(text)), 1.0)


@lru_cache(maxsize=1_024)
def _day_terms(epoch_day: int) -> tuple[str, ...]:
    year, month, day = to_iso(epoch_day * DAY_MS)[:10].split("-")
    return f"year:{year}", *_month_terms(int(month), day)


def _month_terms(month: int, day: str) -> Iterator[str]:
    yield f"month:{month}"
    if day:
        yield f"day:{month}-{int(day)}"


def _dates_in(text: str) -> Iterator[str]:
    yield from (f"year:{year}" for year in _YEAR.findall(text))
    for month, day in _ISO_DATE.findall(text):
        yield from _month_terms(int(month), day)
    for before, name, after in _NAMED_DATE.findall(text):
        if name != "may" or before or after:
            yield from _month_terms(_MONTHS.index(name.lower()) + 1, before or after)
