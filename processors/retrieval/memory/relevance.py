"""How well each candidate answers a query, by words, by meaning and by date.

Raw cosine barely moves between the first and tenth best memory, so recency and mood would drown
it. Standardising within the query gives the right answer a lead that they cannot overturn. That
lead grows with the store, so `sway.py` gives mood its say among the best matches.
"""

from math import log, sqrt

import numpy as np
from msgspec import Struct

from daimon.processors.retrieval.memory import (
    budget,
    dialogue,
    periods,
    sway,
    topic,
    vectors,
    words,
)
from daimon.processors.retrieval.memory.candidates import Candidates
from daimon.processors.retrieval.memory.index import Column, Floats, Mask
from daimon.processors.retrieval.memory.store import Store
from daimon.schemas.memory import MemorySettings, Query

K1 = 1.2
#: Below the usual 0.75: memories are short, and a longer one says more rather than rambling.
B = 0.4
#: Smaller spreads are noise. Without a floor, two equally good memories would end up two
#: standard deviations apart, and one rare word among thousands of memories a hundred.
MIN_COSINE_SPREAD = 0.05
MIN_SPREAD = 1.0
#: No memory counts as longer than this many average ones, or a word in it would count for nothing.
LONGEST = 3.0


class Relevance(Struct):
    """A value per candidate. `cosine` is NaN where no vectors were compared."""

    factor: Floats
    cosine: Floats
    bm25: Floats
    on_topic: Mask
    #: How many more times the emotional weight counts.
    sway: Floats
    #: What the model adds to each memory's own lean.
    lean: Floats
    notes: tuple[str, ...]


def measure(
    store: Store,
    candidates: Candidates,
    query: Query,
    vector: bytes | None,
    now_ms: int,
    steps: budget.Steps,
) -> Relevance:
    """`vector` is the query's own, quantised; without one the model embeds its text."""
    settings = store.settings
    named, text = periods.periods_in(query.text, now_ms)
    sought = words.sought(text, query.terms or ())
    lookups = len(sought.weights) + sum(map(len, sought.topic)) + len(text) // 4
    steps.spend(budget.TERM_STEPS * lookups * len(list(candidates)))

    bm25 = bm25_of(candidates, sought.weights, LONGEST)
    cosine, notes = vectors.cosines(
        candidates,
        text,
        vector,
        store.embedder,
        lambda parts: vectors.within_budget(store, parts, bm25, live=query.at_ms is None),
    )
    held = topic.words_held(candidates, sought.topic)
    # The model may put any two texts together if it cannot read their script.
    trusted = cosine
    if not vector and words.share_not_latin(text) >= words.FOREIGN_SHARE:
        trusted = np.where(candidates.column(Column.NOT_LATIN) != 0, np.nan, cosine)
    on_topic = topic.on_topic(held, trusted, candidates.column(Column.LONG) != 0, settings)
    timely = periods.holding(named, candidates.column(Column.TS))
    if not sought.topic and not vector:
        on_topic = timely
    sways = leans = np.zeros(len(candidates))
    if settings.scoring == "literal":
        return Relevance(literal(bm25, cosine), cosine, bm25, on_topic, sways, leans, notes)

    meaning = cosine if vector else _at_least_by_words(cosine, held.share)
    factor = in_context(hybrid(bm25, meaning), candidates, text, settings)
    if timely.any():
        # The period counts as one more word of the query, and doubles what the others found.
        one_word = max(factor.max(), 0) / max(1, len(sought.topic))
        factor[timely] += 1 + one_word + np.maximum(factor[timely], 0)
    if not sway.asks_a_fact(text):
        sways = sway.sways(factor, bm25, meaning, timely)
        if not vector:
            leans = sway.leans(candidates, sways, cosine, store.embedder)
    return Relevance(factor, cosine, bm25, on_topic, sways, leans, notes)


def literal(bm25: Floats, cosine: Floats) -> Floats:
    return np.where(np.isnan(cosine), bm25 / (bm25.max() or 1), cosine)


def hybrid(bm25: Floats, cosine: Floats) -> Floats:
    missing = np.isnan(cosine)
    factor = _standardised(bm25, MIN_SPREAD)
    if not missing.any():
        factor += _standardised(cosine, MIN_COSINE_SPREAD)
    elif not missing.all():
        factor[~missing] += _standardised(cosine[~missing], MIN_COSINE_SPREAD)
    return _standardised(factor, MIN_SPREAD)


def in_context(
    factor: Floats, candidates: Candidates, text: str, settings: MemorySettings
) -> Floats:
    """With what turns of dialogue gain from their neighbours."""
    lifted = [dialogue.lift(part, factor[part.span], text, settings) for part in candidates]
    return _standardised(factor, MIN_SPREAD) if any(lifted) else factor


def bm25_of(candidates: Candidates, terms: dict[str, float], longest: float) -> Floats:
    scores = np.zeros(len(candidates))
    if not terms:
        return scores
    lengths = candidates.column(Column.WORDS)
    average = lengths.mean() or 1
    lengths = np.minimum(lengths, longest * average)
    per_word = K1 * B / average
    for term, weight in terms.items():
        postings = [part.postings(term) for part in candidates]
        holders = sum(len(positions) for positions, _ in postings)
        rarity = log(1 + (len(candidates) - holders + 0.5) / (holders + 0.5))
        for positions, counts in postings:
            saturation = counts / (counts + K1 * (1 - B) + per_word * lengths[positions])
            scores[positions] += weight * rarity * (K1 + 1) * saturation
    return scores


def _at_least_by_words(cosine: Floats, share: Floats) -> Floats:
    """A memory with every word of the query is as close in meaning as any with none.

    Its vector may not show it: a word is lost in a long text, or the model cannot read it.
    """
    complete = share == 1
    rivals = cosine[(share == 0) & ~np.isnan(cosine)] if complete.any() else ()
    return np.where(complete, np.maximum(cosine, np.max(rivals)), cosine) if len(rivals) else cosine


def _standardised(values: Floats, min_spread: float) -> Floats:
    centred: Floats = values - values.mean()
    centred /= max(sqrt(np.square(centred).mean()), min_spread)
    return centred
