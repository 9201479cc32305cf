"""Bounds on the work of one recall or consolidation.

They count steps and not time, so that a replay stops at the same place on any machine. A step is
about a microsecond. Nothing here may depend on what is cached, since a replay's caches differ.
"""

from daimon.processors.retrieval.memory.entries import Content
from daimon.processors.retrieval.memory.store import Shelf
from daimon.schemas.errors import InvalidInput

_GOLEM_STEPS = 200
#: To look one term up in one golem's index.
TERM_STEPS = 8
#: For a memory to leave the tables and the cache of vectors.
REMOVAL_STEPS = 1_000
#: The model reads about this much of a text.
READ_CHARACTERS = 1_000


class Steps:
    def __init__(self, steps: float) -> None:
        self._steps = steps
        self._left = steps

    def spend(self, steps: float) -> None:
        """Call it before the work, and before anything changes: it raises if that is too much."""
        self._left -= steps
        if self._left < 0:
            raise InvalidInput(
                f"this recall needs more than `memory.max_steps` ({self._steps:,}), so it changed "
                "nothing; use a shorter query, leave out `clade`, or raise the setting"
            )


def search_steps(shelf: Shelf, *, own: bool) -> int:
    """A golem's own index is built once and kept. A whole clade's may not all stay in RAM."""
    if not shelf.entries:
        return 0
    if own:
        return _GOLEM_STEPS + len(shelf.entries) + shelf.characters // 256
    return _GOLEM_STEPS + 30 * len(shelf.entries) + shelf.characters // 8


def embedding_steps(text: str) -> int:
    return 2_000 + 50 * min(len(text), READ_CHARACTERS)


def examining_steps(shelf: Shelf, content: Content) -> int:
    """To consolidate one memory: embed it, merge it or compare it twice with all the others."""
    size = len(shelf.entries)
    merging = REMOVAL_STEPS + len(shelf.aliases) // 20
    if content.vector:
        return merging + len(content.text) + size * (400 + len(content.vector)) // 2_000
    # By the model or by words, whichever is dearer: it is not known yet if the model loads.
    by_words = min(len(content.text), READ_CHARACTERS) // 4 + 2 * len(content.tags)
    comparing = max(size * 2 // 5, by_words * (TERM_STEPS + size // 200))
    return merging + len(content.text) + embedding_steps(content.text) + comparing
