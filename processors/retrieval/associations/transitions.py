"""How often each concept has followed another. Only these counts are kept of an episode."""

from collections import Counter
from collections.abc import Sequence
from heapq import nsmallest
from itertools import pairwise

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations.storage import (
    eviction_count,
    golem_of,
    join_key,
    split_key,
)


class Transitions:
    def __init__(self, tables: Tables) -> None:
        self._rows = tables.open("assoc_transitions", int, golem_of)
        self._next: dict[str, dict[str, dict[str, int]]] = {}
        self._sizes: Counter[str] = Counter()
        tables.derive(self._rebuild, self._rows.owners())

    def _rebuild(self, golem: str) -> None:
        self._next.pop(golem, None)
        self._sizes.pop(golem, None)
        for key, count in self._rows.of(golem):
            _, first, then = split_key(key)
            self._index(golem, first, then, count)

    def size(self, golem: str) -> int:
        return self._sizes[golem]

    def record(self, golem: str, concepts: Sequence[str], limit: int) -> int:
        """Count each consecutive pair. Return how many rare transitions were evicted for room."""
        evicted = 0
        for first, then in pairwise(concepts):
            seen = self._after(golem, first).get(then, 0)
            if not seen:
                evicted += self._make_room(golem, limit)
            self._rows.put(join_key(golem, first, then), seen + 1)
            self._index(golem, first, then, seen + 1)
        return evicted

    def predict(self, golem: str, concept: str, limit: int) -> list[dict[str, object]]:
        """Return the concepts that have directly followed `concept`, the most frequent first."""
        counts = self._after(golem, concept)
        total = sum(counts.values())
        likeliest = nsmallest(limit, counts, key=lambda then: (-counts[then], then))
        return [
            {"concept": then, "probability": counts[then] / total, "count": counts[then]}
            for then in likeliest
        ]

    def fan_out(self, golem: str, concept: str) -> int:
        return len(self._after(golem, concept))

    def mentions(self, golem: str, concept: str) -> bool:
        steps = self._next.get(golem, {})
        return concept in steps or any(concept in after for after in steps.values())

    def drop_concept(self, golem: str, concept: str) -> None:
        for _, first, then in self._all(golem):
            if concept in (first, then):
                self._drop(golem, first, then)

    def _after(self, golem: str, concept: str) -> dict[str, int]:
        return self._next.get(golem, {}).get(concept, {})

    def _all(self, golem: str) -> list[tuple[int, str, str]]:
        steps = self._next.get(golem, {})
        return [(n, first, then) for first, after in steps.items() for then, n in after.items()]

    def _make_room(self, golem: str, limit: int) -> int:
        if count := eviction_count(self.size(golem), limit):
            for _, first, then in nsmallest(count, self._all(golem)):
                self._drop(golem, first, then)
        return count

    def _index(self, golem: str, first: str, then: str, count: int) -> None:
        after = self._next.setdefault(golem, {}).setdefault(first, {})
        if then not in after:
            self._sizes[golem] += 1
        after[then] = count

    def _drop(self, golem: str, first: str, then: str) -> None:
        self._rows.drop(join_key(golem, first, then))
        self._sizes[golem] -= 1
        steps = self._next[golem]
        del steps[first][then]
        if not steps[first]:
            del steps[first]
