"""Bounds on the work of one recall or consolidation.

They count steps and not time, so that a replay stops at the same place on any machine. A step is
about a microsecond. Nothing here may depend on what is cached, since a replay's caches differ.
"""

from daimon.processors.retrieval.memory.storage.golem_memories import GolemMemories
from daimon.processors.retrieval.memory.storage.records import MemoryContent

_GOLEM_STEPS = 200
#: To look one term up in one golem's index.
TERM_STEPS = 8
#: For a memory to leave the tables and the cache of vectors.
REMOVAL_STEPS = 1_000
#: The model reads about this much of a text.
MODEL_CHARACTERS = 1_000


def search_steps(memories: GolemMemories, *, own: bool) -> int:
    """A golem's own index is built once and kept. A whole clade's may not all stay in RAM."""
    if not memories.entries:
        return 0
    if own:
        return _GOLEM_STEPS + len(memories.entries) + memories.characters // 256
    return _GOLEM_STEPS + 30 * len(memories.entries) + memories.characters // 8


def embedding_steps(text: str) -> int:
    return 2_000 + 50 * min(len(text), MODEL_CHARACTERS)


def consolidation_steps(memories: GolemMemories, content: MemoryContent) -> int:
    """To consolidate one memory: embed it, merge it or compare it twice with all the others."""
    size = len(memories.entries)
    merging = REMOVAL_STEPS + len(memories.aliases) // 20
    if content.vector:
        return merging + len(content.text) + size * (400 + len(content.vector)) // 2_000
    # By the model or by words, whichever is dearer: it is not known yet if the model loads.
    by_words = min(len(content.text), MODEL_CHARACTERS) // 4 + 2 * len(content.tags)
    comparing = max(size * 2 // 5, by_words * (TERM_STEPS + size // 200))
    return merging + len(content.text) + embedding_steps(content.text) + comparing
