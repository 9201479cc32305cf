"""How well each candidate answers a query, by words, by meaning and by date.

Raw cosine barely moves between the first and tenth best memory, so recency and mood would drown
it. Standardising within the query gives the right answer a lead that they cannot overturn. That
lead grows with the store, so `sway.py` gives mood its say among the best matches.
"""

from math import log, sqrt

import numpy as np
from msgspec import Struct

from daimon.processors.retrieval.budget import WorkBudget
from daimon.processors.retrieval.memory.search import dense, dialogue, mood_boost, periods, topic
from daimon.processors.retrieval.memory.search.candidates import Candidates
from daimon.processors.retrieval.memory.storage import analyzer, step_costs
from daimon.processors.retrieval.memory.storage.index import Column, Floats, Mask
from daimon.processors.retrieval.memory.storage.store import MemoryStore
from daimon.schemas.memory import Query

K1 = 1.2
#: Below the usual 0.75: memories are short, and a longer one says more rather than rambling.
B = 0.4
#: Smaller spreads are noise. Without a floor, two equally good memories would end up two
#: standard deviations apart, and one rare word among thousands of memories a hundred.
MIN_COSINE_SPREAD = 0.05
MIN_SPREAD = 1.0
#: No memory counts as longer than this many average ones, or a word in it would count for nothing.
MAX_LENGTH_RATIO = 3.0


class Relevance(Struct):
    """A value per candidate. `cosine` is NaN where no vectors were compared."""

    factor: Floats
    cosine: Floats
    bm25: Floats
    on_topic: Mask
    #: How many more times the emotional weight counts.
    boost: Floats
    #: What the model adds to each memory's own lean.
    stance_adjustment: Floats
    notes: tuple[str, ...]


def score_relevance(
    store: MemoryStore,
    candidates: Candidates,
    query: Query,
    vector: bytes | None,
    now_ms: int,
    budget: WorkBudget,
) -> Relevance:
    """`vector` is the query's own, quantised; without one the model embeds its text."""
    settings = store.settings
    named, text = periods.periods_in(query.text, now_ms)
    query_terms = analyzer.analyze_query(text, query.terms or ())
    lookups = len(query_terms.weights) + sum(map(len, query_terms.topic)) + len(text) // 4
    budget.spend(step_costs.TERM_STEPS * lookups * len(list(candidates)))

    bm25 = bm25_of(candidates, query_terms.weights)
    cosine, notes = dense.cosines(store, candidates, text, vector, bm25, live=query.at_ms is None)
    coverage = topic.term_coverage(candidates, query_terms.topic)
    # The model may put any two texts together if it cannot read their script.
    trusted = cosine
    if not vector and analyzer.share_not_latin(text) >= analyzer.UNREADABLE_SHARE:
        trusted = np.where(candidates.column(Column.NOT_LATIN) != 0, np.nan, cosine)
    on_topic = topic.on_topic(coverage, trusted, candidates.column(Column.TRUNCATED) != 0, settings)
    in_period = periods.within(named, candidates.column(Column.TS))
    if not query_terms.topic and not vector:
        on_topic = in_period
    boosts = adjustments = np.zeros(len(candidates))
    if settings.scoring == "literal":
        raw = np.where(np.isnan(cosine), bm25 / (bm25.max() or 1), cosine)
        return Relevance(raw, cosine, bm25, on_topic, boosts, adjustments, notes)

    meaning = cosine if vector else _floor_full_matches(cosine, coverage.share)
    factor = hybrid(bm25, meaning)
    changed = [dialogue.add_context(part, factor[part.span], text, settings) for part in candidates]
    if any(changed):
        factor = _standardised(factor, MIN_SPREAD)
    if in_period.any():
        # The period counts as one more word of the query, and doubles what the others found.
        one_word = max(factor.max(), 0) / max(1, len(query_terms.topic))
        factor[in_period] += 1 + one_word + np.maximum(factor[in_period], 0)
    if not mood_boost.is_factual_question(text):
        boosts = mood_boost.boosts(factor, bm25, meaning, in_period)
        if not vector:
            adjustments = mood_boost.stance_adjustments(candidates, boosts, cosine, store.embedder)
    return Relevance(factor, cosine, bm25, on_topic, boosts, adjustments, notes)


def hybrid(bm25: Floats, cosine: Floats) -> Floats:
    missing = np.isnan(cosine)
    factor = _standardised(bm25, MIN_SPREAD)
    if not missing.any():
        factor += _standardised(cosine, MIN_COSINE_SPREAD)
    elif not missing.all():
        factor[~missing] += _standardised(cosine[~missing], MIN_COSINE_SPREAD)
    return _standardised(factor, MIN_SPREAD)


def bm25_of(candidates: Candidates, terms: dict[str, float]) -> Floats:
    scores = np.zeros(len(candidates))
    if not terms:
        return scores
    lengths = candidates.column(Column.WORDS)
    average = lengths.mean() or 1
    lengths = np.minimum(lengths, MAX_LENGTH_RATIO * average)
    per_word = K1 * B / average
    for term, weight in terms.items():
        postings = [part.postings(term) for part in candidates]
        doc_freq = sum(len(positions) for positions, _ in postings)
        idf = log(1 + (len(candidates) - doc_freq + 0.5) / (doc_freq + 0.5))
        for positions, counts in postings:
            saturation = counts / (counts + K1 * (1 - B) + per_word * lengths[positions])
            scores[positions] += weight * idf * (K1 + 1) * saturation
    return scores


def _floor_full_matches(cosine: Floats, share: Floats) -> Floats:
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
