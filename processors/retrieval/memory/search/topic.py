"""Which memories are about the query at all.

It reads raw cosines and words, since a standardised relevance depends on what else is in the store.
"""

from math import log
from typing import NamedTuple

import numpy as np

from daimon.processors.retrieval.memory.search.candidates import Candidates
from daimon.processors.retrieval.memory.storage.index import Floats, Mask
from daimon.schemas.memory import MemorySettings

#: A word's weight falls with the number of its holders, as if among at least this many memories.
_SMALLEST_STORE = 100
#: The cosine that it is worth to hold every word of the query, or of a long one, an ample weight.
_MAX_TERM_BONUS = 0.3
_FULL_BONUS_WEIGHT = 5.0
#: Without a cosine: the share of the query's words that is enough, or the weight of them.
_ENOUGH_SHARE = 0.4
_ENOUGH_WEIGHT = 1.8


class TermCoverage(NamedTuple):
    """For each candidate, the weight of the query's words that it has, and that as a share of all.

    A word that few memories hold weighs 1.
    """

    weight: Floats
    share: Floats


def term_coverage(candidates: Candidates, topic: list[set[str]]) -> TermCoverage:
    coverage = np.zeros(len(candidates))
    total = 0.0
    size = len(candidates) + _SMALLEST_STORE
    for terms in topic:
        postings = [part.postings(term)[0] for term in terms for part in candidates]
        matching = np.concatenate(postings)
        if sum(1 for positions in postings if len(positions)) > 1:
            matching = np.unique(matching)
        weight = log(1 + size / max(1, len(matching))) / log(1 + size)
        coverage[matching] += weight
        total += weight
    return TermCoverage(coverage, coverage / (total or 1))


def on_topic(
    coverage: TermCoverage, cosine: Floats, truncated: Mask, settings: MemorySettings
) -> Mask:
    """By meaning and words together. Words alone will do where the model has not read it all."""
    by_words = (coverage.share >= _ENOUGH_SHARE) | (coverage.weight >= _ENOUGH_WEIGHT)
    evidence = np.maximum(coverage.share, np.minimum(coverage.weight / _FULL_BONUS_WEIGHT, 1))
    by_both = cosine + _MAX_TERM_BONUS * evidence >= settings.topic_similarity
    mask: Mask = by_both | (coverage.share == 1) | (by_words & (truncated | np.isnan(cosine)))
    return mask
