"""How far mood may reorder the best matches, and what the model adds about their kind."""

import re
from weakref import WeakKeyDictionary

import numpy as np

from daimon.processors.retrieval.memory.candidates import Candidates
from daimon.processors.retrieval.memory.entries import quantised
from daimon.processors.retrieval.memory.index import Column, Floats, Mask
from daimon.processors.retrieval.memory.words import FOREIGN_SHARE
from daimon.schemas.memory import Embedder

#: Mood sways this many of the most relevant memories, and any with this share of the best's lead.
_SWAYED = 10
_NEAR_BEST = 0.8
#: It has no sway over one that matches less than the first share as well as the best, and all of
#: it from the second.
_CLOSE = (0.35, 0.55)
_MEANING_WEIGHT = 2.0
#: About the cosine of two unrelated texts, at most.
_UNRELATED = 0.15
_SWAY = 1.5
#: In standard deviations. With it, mood outweighs recency and importance in a small store too.
_LEAST_LEAD = 2.0

_ASKS_A_FACT = re.compile(
    r"\W*(?:what|when|where|which|who|whose|why|how (?:many|much|long|old|often))\b"
    r"(?: \S+){0,4}? (?:is|are|was|were|did|does|has|have)\b|\W*(?:who|did)\b",
    re.I,
)
_ASKS_ADVICE = re.compile(
    r"\b(?:i|we|you|should|if|about|best|better|good|right|safe|wise|worth|important|ways?|risks?"
    r"|lessons?|advice|tips?|known?|learn\w*|experiences?|approach|strategy|plan|view|outlook)\b",
    re.I,
)

#: Each pair is a caution and an opportunity. What they differ by, on average, is an axis.
_POLES = (
    ("This is risky and can go wrong", "This works well and pays off"),
    ("Avoid this, it caused a failure", "Do more of this, it improved results"),
    ("Be careful, it may break without warning", "It makes things faster and easier"),
    ("We lost money because of this mistake", "We gained a lot thanks to this approach"),
    ("a warning about a danger", "a tip about an opportunity"),
    ("It led to problems and damage", "It saves time and cuts costs"),
    ("Never do this without checking first", "Use this to get better returns"),
    ("That made it slower and worse", "That boosts performance and efficiency"),
)
#: Smaller differences along the axis are noise.
_NOISE = 0.02
_LEAN_PER_COSINE = 7.0

_axes: WeakKeyDictionary[Embedder, bytes | None] = WeakKeyDictionary()


def asks_a_fact(text: str) -> bool:
    """Such a question has one right answer, whatever the mood: "where is the server?"."""
    return bool(_ASKS_A_FACT.match(text)) and not _ASKS_ADVICE.search(text)


def sways(factor: Floats, bm25: Floats, cosine: Floats, timely: Mask) -> Floats:
    """How many more times the emotional weight counts for each candidate.

    It is in proportion to the best match's lead, so it closes the same gaps in a store of any size.
    If some memories are from the period that the query names, only they are swayed.
    """
    found = np.zeros(len(factor))
    last = np.partition(factor, -_SWAYED)[-_SWAYED] if len(factor) > _SWAYED else -np.inf
    leading = factor >= min(last, _NEAR_BEST * factor.max())
    leaders = np.flatnonzero(leading & timely if timely.any() else leading)
    # The first word that a memory shares with the query says more than the next.
    by_words = _of_best(np.sqrt(bm25[leaders]))
    by_meaning = _of_best(np.maximum(np.nan_to_num(cosine[leaders]) - _UNRELATED, 0))
    match = by_words + _MEANING_WEIGHT * by_meaning
    if match.any():
        closeness = np.interp(_of_best(match), _CLOSE, (0, 1))
        lead = factor[leaders].max() - min(0, factor[leaders[closeness > 0]].min())
        found[leaders] = _SWAY * (lead + _LEAST_LEAD) * closeness
    return found


def leans(candidates: Candidates, sway: Floats, cosine: Floats, embedder: Embedder) -> Floats:
    """How much more of an opportunity each swayed note is to the model than the others are.

    Only differences count, since a whole topic can sound good or bad. A valence that the caller
    gave is not second-guessed. `cosine` must be the model's.
    """
    found = np.zeros(len(sway))
    swayed = np.flatnonzero(sway)
    readable = candidates.column(Column.NOT_LATIN, swayed) < FOREIGN_SHARE
    judged = readable & (candidates.column(Column.WORDS_READ, swayed) != 0)
    positions = swayed[judged & ~np.isnan(cosine[swayed])]
    if len(positions) < 2:
        return found
    if embedder not in _axes:
        _axes[embedder] = _axis(embedder)
    if axis := _axes[embedder]:
        along = candidates.cosines(axis, positions)
        along -= (along * sway[positions]).sum() / sway[positions].sum()
        found[positions] = _LEAN_PER_COSINE * (along - along.clip(-_NOISE, _NOISE))
    return found


def _of_best(values: Floats) -> Floats:
    return values / (values.max(initial=0) or 1)


def _axis(embedder: Embedder) -> bytes | None:
    """None for a model that cannot tell the poles apart."""
    texts = [text for pair in _POLES for text in pair]
    vectors = np.array([np.frombuffer(v, np.int8) for v in embedder.embed(texts, keep=False)], int)
    units = vectors / np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    axis = (units[1::2] - units[::2]).sum(axis=0)
    return quantised(axis.tolist()) if axis.any() else None
