"""How well each candidate answers a query, by words and by meaning.

Raw cosine barely moves between the first and tenth best memory, so recency and mood would drown
it. Standardising within the query gives the right answer a lead that they cannot overturn, and
leaves them to order the near ties.
"""

from math import log, sqrt

import numpy as np
from msgspec import Struct

from daimon.processors.retrieval.memory import dialogue, words
from daimon.processors.retrieval.memory.candidates import Candidates
from daimon.processors.retrieval.memory.index import Column, Floats
from daimon.schemas.errors import Unavailable
from daimon.schemas.memory import Embedder, MemorySettings, Query

K1 = 1.2
#: Below the usual 0.75: memories are short, and a longer one says more rather than rambling.
B = 0.4
#: Smaller spreads are noise. Without a floor, two equally good memories would end up two
#: standard deviations apart, and one rare word among thousands of memories a hundred.
MIN_COSINE_SPREAD = 0.05
MIN_SPREAD = 1.0


class Relevance(Struct):
    """A value per candidate. `cosine` is NaN where no vectors were compared."""

    factor: Floats
    cosine: Floats
    bm25: Floats
    notes: tuple[str, ...]


def measure(
    candidates: Candidates,
    query: Query,
    vector: bytes | None,
    embedder: Embedder,
    settings: MemorySettings,
) -> Relevance:
    """`vector` is the query's own, quantised; without one the model embeds its text."""
    bm25 = _bm25(candidates, words.query_terms(query.text, query.terms or ()))
    cosine, notes = _cosines(candidates, query.text, vector, embedder)
    missing = np.isnan(cosine)
    if settings.scoring == "literal":
        return Relevance(np.where(missing, bm25 / (bm25.max() or 1), cosine), cosine, bm25, notes)

    factor = _standardised(bm25, MIN_SPREAD)
    if not missing.any():
        factor += _standardised(cosine, MIN_COSINE_SPREAD)
    elif not missing.all():
        factor[~missing] += _standardised(cosine[~missing], MIN_COSINE_SPREAD)
    factor = _standardised(factor, MIN_SPREAD)
    lifted = [dialogue.lift(part, factor[part.span], query.text, settings) for part in candidates]
    if any(lifted):
        factor = _standardised(factor, MIN_SPREAD)
    return Relevance(factor, cosine, bm25, notes)


def _standardised(values: Floats, min_spread: float) -> Floats:
    centred: Floats = values - values.mean()
    centred /= max(sqrt(np.square(centred).mean()), min_spread)
    return centred


def _bm25(candidates: Candidates, terms: dict[str, float]) -> Floats:
    scores = np.zeros(len(candidates))
    if not terms:
        return scores
    lengths = candidates.column(Column.WORDS)
    per_word = K1 * B / (lengths.mean() or 1)
    for term, weight in terms.items():
        postings = [part.postings(term) for part in candidates]
        holders = sum(len(positions) for positions, _ in postings)
        rarity = log(1 + (len(candidates) - holders + 0.5) / (holders + 0.5))
        for positions, counts in postings:
            saturation = counts / (counts + K1 * (1 - B) + per_word * lengths[positions])
            scores[positions] += weight * rarity * (K1 + 1) * saturation
    return scores


def _cosines(
    candidates: Candidates, text: str, vector: bytes | None, embedder: Embedder
) -> tuple[Floats, tuple[str, ...]]:
    cosine = np.full(len(candidates), np.nan)
    if not vector and not text.strip():
        return cosine, ()
    dimension = len(vector or b"")
    parts = [part for part in candidates if part.index.dimension == dimension]
    if not parts:
        cause = "have no vectors" if vector else "have their own vectors and the query has none"
        return cosine, (f"BM25 only: these memories {cause}",)
    if not vector:
        try:
            [vector] = embedder.embed([text], keep=False)
            for part in parts:
                part.index.embed(part.rows, embedder)
        except Unavailable as error:
            return cosine, (f"BM25 only: {error}",)
    for part in parts:
        cosine[part.span] = part.index.cosines(vector, part.rows)
    if any(part.index.dimension != dimension for part in candidates):
        return cosine, ("BM25 only for the golems whose vectors are of another kind",)
    return cosine, ()
