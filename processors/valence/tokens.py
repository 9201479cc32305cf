"""Text as a row of tokens, each with the role and weight that the lexicon gives it."""

import re
from collections.abc import Iterator

from msgspec import Struct

from daimon.processors.valence.lexicon import Lexicon, Term, WordRole, lexicon
from daimon.processors.valence.vocabulary import CODES

_PLAIN = str.maketrans({"\u2019": "'", "\u2212": "-", "\u2192": " to ", "\u2014": ",", "_": " "})
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_ADDRESS = re.compile(r"https?://\S+")
_ARROW = re.compile(r"[-=]>")
_CODES = [(re.compile(pattern), f" {word} ") for pattern, word in CODES.items()]
_IDENTIFIER = re.compile(r"[a-z][_=][a-z\d]|\d(?:%|ms\b)|\b(?:INFO|DEBUG|WARN|ERROR)\b")
_TOKEN = re.compile(
    r"""
    (?P<number> (?: (?<![\w%+-]) [+-] )? [$€£]? \d+ (?: [.,]\d+ )* ) (?P<unit> % | [a-z]{1,3}\b )?
    | [^\W\d]\w* (?: ['&.]\w+ )*
    | (?<!\S) (?: [:;]-?[()dp] | <3 ) (?!\S)
    | [.!?;\n,():=]
    | [\u2600-\u2bff\U0001f300-\U0001faff]
    """,
    re.VERBOSE,
)
#: Units are converted so that "2s to 800ms" is read as a fall.
_UNITS = {"ms": 1e-3, "min": 60.0, "h": 3600.0, "k": 1e3, "kb": 1e3, "mb": 1e6, "gb": 1e9}
_UNITS |= {"milliseconds": 1e-3, "minute": 60.0, "minutes": 60.0, "hour": 3600.0, "hours": 3600.0}
_UNITS |= {"day": 86_400.0, "days": 86_400.0, "tb": 1e12}
_UNKNOWN = Term()


class Token(Struct):
    """A word, phrase, number or mark. The rules rewrite `role` and `weight` in place."""

    text: str
    role: WordRole
    weight: float = 0.0
    polarity: int = 0
    amount: float = 0.0


def tokenize(text: str) -> tuple[list[Token], bool]:
    """Return the tokens of `text`, and whether the text is technical."""
    known = lexicon()
    plain = _CAMEL_CASE_BOUNDARY.sub(" ", _ADDRESS.sub(" ", text)).translate(_PLAIN).lower()
    plain = _ARROW.sub(" to ", plain)
    for code, word in _CODES:
        plain = code.sub(word, plain)
    matches = list(_TOKEN.finditer(plain))
    technical = bool(_IDENTIFIER.search(text)) or any(m[0] in known.topics for m in matches)
    return list(_tokens(matches, known, technical)), technical


def _tokens(matches: list[re.Match[str]], known: Lexicon, technical: bool) -> Iterator[Token]:
    terms = known.technical if technical else known.everyday
    pieces = [match[0] for match in matches] + [""]
    at = 0
    while at < len(matches):
        phrase, end = _longest(pieces, at, terms, known.prefixes)
        if end == at + 1 and (digits := matches[at]["number"]):
            unit = _UNITS.get(matches[at]["unit"] or pieces[end], 1.0)
            yield Token(phrase, WordRole.NUMBER, amount=_amount(digits) * unit)
        elif phrase == "zero":
            yield Token(phrase, WordRole.NUMBER, amount=0.0)
        else:
            term = terms.get(phrase, _UNKNOWN)
            yield Token(phrase, term.role, term.weight, term.polarity)
        at = end


def _longest(
    pieces: list[str], start: int, terms: dict[str, Term], prefixes: frozenset[str]
) -> tuple[str, int]:
    """Return the longest known phrase at `start`, or else the single piece, and its end."""
    phrase, end = best = pieces[start], start + 1
    while phrase in prefixes:
        phrase = f"{phrase} {pieces[end]}"
        end = end + 1
        if phrase in terms:
            best = phrase, end
    return best


def _amount(digits: str) -> float:
    try:
        return float(re.sub("[$€£,]", "", digits))
    except ValueError:  # A version or an IP address is neither more nor less than a number.
        return float("nan")
