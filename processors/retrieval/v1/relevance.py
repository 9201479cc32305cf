"""Version 1's relevance: mood has no more say among the best matches than among the rest."""

from math import inf

import numpy as np

from daimon.processors.retrieval.memory import dates, relevance, vectors
from daimon.processors.retrieval.memory.budget import Steps
from daimon.processors.retrieval.memory.candidates import Candidates
from daimon.processors.retrieval.memory.relevance import Relevance
from daimon.processors.retrieval.memory.store import Store
from daimon.processors.retrieval.memory.words import WIDENING_WEIGHT
from daimon.processors.retrieval.v1.words import stems
from daimon.schemas.memory import Query

_RELEVANT_COSINE = 0.3


def measure(
    store: Store,
    candidates: Candidates,
    query: Query,
    vector: bytes | None,
    now_ms: int,
    steps: Steps,
) -> Relevance:
    terms = dict.fromkeys(stems(" ".join(query.terms or ())), WIDENING_WEIGHT)
    terms |= dict.fromkeys((*stems(query.text), *dates.terms_in(query.text)), 1.0)
    bm25 = relevance.bm25_of(candidates, terms, longest=inf)
    cosine, notes = vectors.cosines(
        candidates,
        query.text,
        vector,
        store.embedder,
        lambda parts: ([part.rows for part in parts], ()),
    )
    if store.settings.scoring == "literal":
        factor = relevance.literal(bm25, cosine)
    else:
        factor = relevance.hybrid(bm25, cosine)
        factor = relevance.in_context(factor, candidates, query.text, store.settings)
    return Relevance(
        factor=factor,
        cosine=cosine,
        bm25=bm25,
        on_topic=(bm25 > 0) | (cosine >= _RELEVANT_COSINE),
        sway=np.zeros(len(factor)),
        lean=np.zeros(len(factor)),
        notes=notes,
    )
