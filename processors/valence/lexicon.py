"""VADER's lexicon and our vocabulary, compiled into one table of phrases.

VADER's scorer is not used: it is quadratic in the length of the text, and has no place for
phrases, counts or quantities.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from itertools import product

from msgspec import Struct

from daimon.processors.fold.sums import add_up
from daimon.processors.valence import vocabulary


class WordRole(Enum):
    WORD = auto()
    NUMBER = auto()
    RISE = auto()
    FALL = auto()
    REMEDY = auto()
    ENDING = auto()
    EXPECTED = auto()
    NEGATION = auto()
    BOOSTER = auto()
    LINK = auto()
    CONTRAST = auto()
    BACKGROUND = auto()
    CONDITION = auto()
    DESCRIPTION = auto()
    STOP = auto()


class Term(Struct, frozen=True):
    role: WordRole = WordRole.WORD
    weight: float = 0.0
    #: For a quantity, 1 if more is better and -1 if more is worse.
    polarity: int = 0


class Lexicon(Struct, frozen=True):
    technical: dict[str, Term]
    everyday: dict[str, Term]
    #: Every proper prefix of a phrase, so that the tokenizer knows when to read another word.
    prefixes: frozenset[str]
    topics: frozenset[str]
    artifacts: frozenset[str]
    instructions: frozenset[str]
    articles: frozenset[str]
    losses: frozenset[str]


def phrases(entries: str) -> Iterator[str]:
    """Expand a table in the syntax of `vocabulary.py` into all its phrases."""
    for entry in entries.split(","):
        slots = [
            [form for word in slot.split("|") for form in _forms(word)] for slot in entry.split()
        ]
        if slots:
            yield from map(" ".join, product(*slots))


def _forms(word: str) -> tuple[str, ...]:
    """Expand `word*` with the regular endings. Forms that are not English never match a text."""
    if not word.endswith("*"):
        return (word,)
    stem = word[:-1]
    if stem.endswith("e"):
        return stem, stem + "s", stem + "d", stem[:-1] + "ing"
    if stem.endswith("y") and stem[-2] not in "aeiou":
        return stem, stem[:-1] + "ies", stem[:-1] + "ied", stem + "ing"
    plural = "es" if stem.endswith(("s", "x", "ch", "sh")) else "s"
    return stem, stem + plural, stem + "ed", stem + "ing"


def _domain_terms() -> dict[str, Term]:
    """Where a phrase is in two tables, the later one wins."""
    tables = [
        (vocabulary.JARGON, Term()),
        (vocabulary.EXPECTED, Term(WordRole.EXPECTED)),
        (vocabulary.ENDINGS, Term(WordRole.ENDING)),
        *((table, Term(weight=weight)) for weight, table in vocabulary.FEELINGS.items()),
        (vocabulary.COSTS, Term(polarity=-1)),
        (vocabulary.BENEFITS, Term(polarity=1)),
        (vocabulary.GAINS, Term(weight=1.8, polarity=1)),
        (vocabulary.LOSSES, Term(weight=-2.0, polarity=-1)),
        *((table, Term(weight=weight, polarity=-1)) for weight, table in vocabulary.HARMS.items()),
        *((table, Term(WordRole.RISE, weight)) for weight, table in vocabulary.RISES.items()),
        *((table, Term(WordRole.FALL, weight)) for weight, table in vocabulary.FALLS.items()),
        *(
            (table, Term(WordRole.NEGATION, weight))
            for weight, table in vocabulary.NEGATIONS.items()
        ),
        (vocabulary.REMEDIES, Term(WordRole.REMEDY, 2.0)),
        (vocabulary.CONTRASTS, Term(WordRole.CONTRAST)),
        (vocabulary.BACKGROUNDS, Term(WordRole.BACKGROUND)),
        (vocabulary.CONDITIONS, Term(WordRole.CONDITION)),
        (vocabulary.DESCRIPTIONS, Term(WordRole.DESCRIPTION)),
        (vocabulary.IDIOMS, Term()),
    ]
    return {phrase: term for table, term in tables for phrase in phrases(table)}


def _vader_terms() -> dict[str, Term]:
    # Imported here so that only a process that scores text pays for loading it.
    from vaderSentiment import vaderSentiment as vader  # type: ignore[import-untyped]

    analyzer = vader.SentimentIntensityAnalyzer()
    weights: dict[str, float] = dict(analyzer.lexicon)
    for emoji, description in analyzer.emojis.items():
        if len(emoji) == 1:
            weights[emoji] = add_up(weights.get(word, 0.0) for word in description.split())
    for weight, emojis in vocabulary.EMOJI.items():
        weights |= dict.fromkeys(emojis.split(), weight)
    return (
        {word: Term(weight=weight) for word, weight in weights.items()}
        | {word: Term(WordRole.BOOSTER, step) for word, step in vader.BOOSTER_DICT.items()}
        | dict.fromkeys([*vader.NEGATE, "no"], Term(WordRole.NEGATION))
        | dict.fromkeys([",", "and", "while", "because", "which", "(", ")"], Term(WordRole.LINK))
        | dict.fromkeys(".!?;\n", Term(WordRole.STOP))
    )


@cache
def lexicon() -> Lexicon:
    general = _vader_terms()
    ours = _domain_terms()
    technical = general | ours
    quantities = {phrase for phrase, term in ours.items() if term.polarity and not term.weight}
    return Lexicon(
        technical=technical,
        everyday=general
        | {p: term for p, term in ours.items() if _applies_to_everyday_text(p, term, general)},
        prefixes=frozenset(
            phrase[:at] for phrase in technical for at, char in enumerate(phrase) if char == " "
        ),
        topics=frozenset(phrases(vocabulary.TOPICS)) | (quantities - general.keys()),
        artifacts=frozenset(phrases(vocabulary.ARTIFACTS)),
        instructions=frozenset(phrases(vocabulary.INSTRUCTIONS)),
        articles=frozenset(phrases(vocabulary.ARTICLES)),
        losses=frozenset(phrases(vocabulary.LOSSES)),
    )


def _applies_to_everyday_text(phrase: str, term: Term, general: dict[str, Term]) -> bool:
    """Outside technical text, VADER keeps the sign of every word that it knows."""
    known = general.get(phrase)
    if known is None or known.role is not WordRole.WORD:
        return term.role not in (WordRole.DESCRIPTION, WordRole.CONDITION)
    return known.weight * term.weight > 0
