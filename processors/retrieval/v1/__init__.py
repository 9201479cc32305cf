"""The rules of retrieval in version 1, where later versions differ."""

from math import inf

from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.words import speaker_of
from daimon.processors.retrieval.v1 import words
from daimon.processors.retrieval.variants import Variants, on_demand
from daimon.schemas.pad import Pad


def _direction(entry: StoredMemory) -> Pad:
    pad = entry.affect
    length = pad.magnitude() or 1.0
    return Pad(pad.pleasure / length, pad.arousal / length, pad.dominance / length)


VARIANTS = Variants(
    rpc_steps=lambda settings: inf,
    tables_letters=False,
    memory_steps=lambda settings: inf,
    stems=words.stems,
    speaker=speaker_of,
    lean=lambda event, valence: None,
    pinning_valence=lambda settings: inf,
    feeling=_direction,
    measure=on_demand("v1.relevance", "measure"),
    consolidate=on_demand("v1.consolidation", "consolidate"),
)
