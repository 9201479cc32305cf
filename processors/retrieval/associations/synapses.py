"""Long-term memory: two-way links between concepts, and the rules that change them.

A synapse is one row, under its two concepts in sorted order. The index of neighbours is derived
from the rows and has no meaningful order, so sums over it use `fsum`, which is exact, and
rankings break ties by name.
"""

from collections import Counter
from collections.abc import Mapping
from heapq import nlargest, nsmallest
from math import fsum

from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations.storage import (
    eviction_count,
    golem_of,
    join_key,
    split_key,
)
from daimon.schemas.associations import AssociationSettings
from daimon.schemas.pad import clamp


class Synapse(Struct, frozen=True, gc=False, array_like=True):
    """`weight` and `valence` are in [-1, 1]; `stability` is at least 1."""

    weight: float = 0.0
    valence: float = 0.0
    stability: float = 1.0

    def reinforced(
        self, importance: float, valence: float | None, settings: AssociationSettings
    ) -> "Synapse":
        """Return the synapse after one reinforcement. The first sets weight and valence as given.

        A reinforcement with the sign of the weight closes its share of the gap to full strength, so
        repetition saturates. A reinforcement with the opposite sign is subtracted.
        """
        room = 1 - abs(self.weight) if importance * self.weight > 0 else 1.0
        # The new valence is weighed against the remaining weight, so a faded link relearns.
        share = abs(importance) / (abs(importance) + abs(self.weight)) if self.weight else 1.0
        shift = 0.0 if valence is None else share * (valence - self.valence)
        return Synapse(
            clamp(self.weight + importance * room),
            clamp(self.valence + shift),
            min(self.stability * settings.stability_growth, settings.max_stability),
        )

    def durability(self, settings: AssociationSettings) -> float:
        """Return how many times more slowly this fades than a neutral link of stability 1."""
        return self.stability * (1 + abs(self.valence) * settings.valence_protection)

    def scaled(self, factor: float) -> "Synapse":
        return Synapse(self.weight * factor, self.valence, self.stability)


Edge = tuple[str, str, Synapse]


class Synapses:
    def __init__(self, tables: Tables) -> None:
        self._rows = tables.open("assoc_synapses", Synapse, golem_of)
        self._graphs: dict[str, dict[str, dict[str, Synapse]]] = {}
        self._sizes: Counter[str] = Counter()
        tables.derive(self._build_graph, self._rows.owners())

    def _build_graph(self, golem: str) -> None:
        self._graphs.pop(golem, None)
        self._sizes.pop(golem, None)
        for key, synapse in self._rows.of(golem):
            _, a, b = split_key(key)
            self._index(golem, a, b, synapse)

    def size(self, golem: str) -> int:
        return self._sizes[golem]

    def neighbours(self, golem: str, concept: str) -> Mapping[str, Synapse]:
        """Return the concept's synapses, keyed by their other end, in no particular order."""
        return self._graphs.get(golem, {}).get(concept, {})

    def valence(self, golem: str, concept: str) -> float:
        """Return the weighted mean valence of the concept's excitatory synapses.

        Inhibitory synapses are left out, or a concept that calms a fear would feel like the fear.
        """
        exciting = [s for s in self.neighbours(golem, concept).values() if s.weight > 0]
        total = fsum(s.weight for s in exciting)
        return fsum(s.weight * s.valence for s in exciting) / total if total else 0.0

    def strongest(self, golem: str, limit: int, settings: AssociationSettings) -> list[Edge]:
        return nlargest(limit, self._links(golem), key=lambda link: _rank(link, settings))

    def put(
        self, golem: str, a: str, b: str, synapse: Synapse, settings: AssociationSettings
    ) -> int:
        """Set the synapse between two different concepts. Return how many were evicted for room."""
        evicted = 0 if b in self.neighbours(golem, a) else self._make_room(golem, settings)
        self._write(golem, a, b, synapse)
        return evicted

    def forget(self, golem: str, rate: float, settings: AssociationSettings) -> int:
        """Run one cycle of the forgetting curve. Returns how many synapses faded away."""
        before = self.size(golem)
        for a, b, synapse in self._links(golem):
            faded = synapse.scaled(1 - rate / synapse.durability(settings))
            if abs(faded.weight) < settings.min_weight:
                self._drop(golem, a, b)
            elif faded != synapse:
                self._write(golem, a, b, faded)
        return before - self.size(golem)

    def normalise(self, golem: str, target_mean: float) -> float:
        """Scale all weights by one factor toward a mean size, and return the mean reached.

        Scaling stops when the strongest weight reaches 1, since clipping would change the ratios.
        """
        links = self._links(golem)
        peak = max((abs(synapse.weight) for _, _, synapse in links), default=0.0)
        if not peak:
            return 0.0
        # Work relative to the peak, because the scale factor itself overflows for tiny weights.
        relative_mean = fsum(abs(synapse.weight) / peak for _, _, synapse in links) / len(links)
        new_peak = min(target_mean / relative_mean, 1.0)
        if new_peak != peak:
            for a, b, synapse in links:
                self._write(golem, a, b, replace(synapse, weight=synapse.weight / peak * new_peak))
        return relative_mean * new_peak

    def drop_concept(self, golem: str, concept: str) -> None:
        for other in list(self.neighbours(golem, concept)):
            self._drop(golem, concept, other)

    def _links(self, golem: str) -> list[Edge]:
        graph = self._graphs.get(golem, {})
        return [
            (a, b, s) for a, neighbours in graph.items() for b, s in neighbours.items() if a < b
        ]

    def _make_room(self, golem: str, settings: AssociationSettings) -> int:
        if count := eviction_count(self.size(golem), settings.max_synapses):
            weakest = nsmallest(count, self._links(golem), key=lambda link: _rank(link, settings))
            for a, b, _ in weakest:
                self._drop(golem, a, b)
        return count

    def _write(self, golem: str, a: str, b: str, synapse: Synapse) -> None:
        self._rows.put(_key(golem, a, b), synapse)
        self._index(golem, a, b, synapse)

    def _index(self, golem: str, a: str, b: str, synapse: Synapse) -> None:
        graph = self._graphs.setdefault(golem, {})
        if b not in graph.setdefault(a, {}):
            self._sizes[golem] += 1
        graph[a][b] = graph.setdefault(b, {})[a] = synapse

    def _drop(self, golem: str, a: str, b: str) -> None:
        self._rows.drop(_key(golem, a, b))
        self._sizes[golem] -= 1
        graph = self._graphs[golem]
        for here, there in ((a, b), (b, a)):
            del graph[here][there]
            if not graph[here]:
                del graph[here]


def _key(golem: str, a: str, b: str) -> str:
    return join_key(golem, a, b) if a < b else join_key(golem, b, a)


def _rank(link: Edge, settings: AssociationSettings) -> tuple[float, str, str]:
    a, b, synapse = link
    return abs(synapse.weight) * synapse.durability(settings), a, b
