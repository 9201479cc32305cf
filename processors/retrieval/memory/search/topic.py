"""Which memories are about the query at all.

The test uses raw cosines and words, because the best of many poor matches has a high z-score.
"""

from math import log
from typing import NamedTuple

import numpy as np

from daimon.processors.retrieval.memory.search.candidates import Candidates
from daimon.processors.retrieval.memory.storage.index import Floats, Mask
from daimon.schemas.memory import MemorySettings

#: This is added to the number of candidates in a word's IDF, to steady it in a small store.
_IDF_SMOOTHING = 100
#: Matching every query word, or words of this total weight, adds this bonus to the cosine.
_MAX_TERM_BONUS = 0.3
_FULL_BONUS_WEIGHT = 5.0
#: Without a usable cosine, this share or this total weight of the query's words is enough.
_ENOUGH_SHARE = 0.4
_ENOUGH_WEIGHT = 1.8


class TermCoverage(NamedTuple):
    """The total weight of the query words in each candidate, and its share of the query's weight.

    A word's weight is its IDF, scaled so that a word found in only one memory weighs 1.
    """

    weight: Floats
    share: Floats


def term_coverage(candidates: Candidates, topic: list[set[str]]) -> TermCoverage:
    coverage = np.zeros(len(candidates))
    total = 0.0
    size = len(candidates) + _IDF_SMOOTHING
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
    """Judge by cosine and words together, or by words where the model has not read the text."""
    by_words = (coverage.share >= _ENOUGH_SHARE) | (coverage.weight >= _ENOUGH_WEIGHT)
    evidence = np.maximum(coverage.share, np.minimum(coverage.weight / _FULL_BONUS_WEIGHT, 1))
    by_both = cosine + _MAX_TERM_BONUS * evidence >= settings.topic_similarity
    mask: Mask = by_both | (coverage.share == 1) | (by_words & (truncated | np.isnan(cosine)))
    return mask
