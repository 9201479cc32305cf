"""Which memories are about the query at all.

It reads raw cosines and words, since a standardised relevance depends on what else is in the store.
"""

from math import log
from typing import NamedTuple

import numpy as np

from daimon.processors.retrieval.memory.candidates import Candidates
from daimon.processors.retrieval.memory.index import Floats, Mask
from daimon.schemas.memory import MemorySettings

#: A word's weight falls with the number of its holders, as if among at least this many memories.
_SMALLEST_STORE = 100
#: The cosine that it is worth to hold every word of the query, or of a long one, an ample weight.
_WORDS_WORTH = 0.3
_AMPLE_WEIGHT = 5.0
#: Without a cosine: the share of the query's words that is enough, or the weight of them.
_ENOUGH_SHARE = 0.4
_ENOUGH_WEIGHT = 1.8


class WordsHeld(NamedTuple):
    """For each candidate, the weight of the query's words that it has, and that as a share of all.

    A word that few memories hold weighs 1.
    """

    weight: Floats
    share: Floats


def words_held(candidates: Candidates, topic: list[set[str]]) -> WordsHeld:
    held = np.zeros(len(candidates))
    total = 0.0
    size = len(candidates) + _SMALLEST_STORE
    for terms in topic:
        postings = [part.postings(term)[0] for term in terms for part in candidates]
        holders = np.concatenate(postings)
        if sum(1 for positions in postings if len(positions)) > 1:
            holders = np.unique(holders)
        weight = log(1 + size / max(1, len(holders))) / log(1 + size)
        held[holders] += weight
        total += weight
    return WordsHeld(held, held / (total or 1))


def on_topic(held: WordsHeld, cosine: Floats, long: Mask, settings: MemorySettings) -> Mask:
    """By meaning and words together. Words alone will do where the model has not read it all."""
    by_words = (held.share >= _ENOUGH_SHARE) | (held.weight >= _ENOUGH_WEIGHT)
    evidence = np.maximum(held.share, np.minimum(held.weight / _AMPLE_WEIGHT, 1))
    by_both = cosine + _WORDS_WORTH * evidence >= settings.topic_similarity
    mask: Mask = by_both | (held.share == 1) | (by_words & (long | np.isnan(cosine)))
    return mask
