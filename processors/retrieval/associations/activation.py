"""Working memory: how active each concept is, from -1 (suppressed) to 1.

The rules return a new working memory, and no result depends on the order of a mapping.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from heapq import nsmallest
from math import fsum

from msgspec import Struct

from daimon.processors.retrieval.associations.synapses import Synapse
from daimon.schemas.associations import AssociationSettings, Propagate
from daimon.schemas.pad import clamp


class Activation(Struct, frozen=True, gc=False, array_like=True):
    """Both parts are in [0, 1] and saturate separately, so excitation cannot erase inhibition."""

    excitation: float = 0.0
    inhibition: float = 0.0

    @property
    def level(self) -> float:
        return self.excitation - self.inhibition

    def driven(self, excitation: float, inhibition: float) -> "Activation":
        return Activation(
            self.excitation + excitation * (1 - self.excitation),
            self.inhibition + inhibition * (1 - self.inhibition),
        )

    def scaled(self, factor: float) -> "Activation":
        return Activation(self.excitation * factor, self.inhibition * factor)


WorkingMemory = dict[str, Activation]

_AT_REST = Activation()


def propagate(
    before: WorkingMemory,
    stimulus: Propagate,
    neighbours: Callable[[str], Mapping[str, Synapse]],
    settings: AssociationSettings,
) -> WorkingMemory:
    """Spread one wave of activation, reading only the synapses of the concepts that fire.

    A concept fires once per wave and takes no input from later hops, so cycles end. It passes on no
    more than its own level, so inhibiting a concept also damps the concepts downstream. At most
    `max_active` concepts fire per hop.
    """
    active = dict(before)
    source = stimulus.concept
    strength = stimulus.strength
    # The stimulus clears any inhibition of its own concept.
    active[source] = Activation(active.get(source, _AT_REST).excitation).driven(strength, 0.0)
    firing = {source: strength}
    fired: set[str] = set()
    for _ in range(stimulus.hops):
        # Each value is [excitation, inhibition]. `firing` is ranked, so the sums are repeatable.
        inputs: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for concept, signal in firing.items():
            for neighbour, synapse in neighbours(concept).items():
                if neighbour not in fired:
                    arriving = signal * settings.attenuation * synapse.weight
                    inputs[neighbour][arriving < 0] += abs(arriving)
        fired.update(firing)
        excited = {}
        for concept, (up, down) in inputs.items():
            active[concept] = active.get(concept, _AT_REST).driven(min(up, 1.0), min(down, 1.0))
            if concept not in fired:
                excited[concept] = min(up - down, active[concept].level)
        firing = {concept: excited[concept] for concept in _top_concepts(excited, settings)}
    return active


def inhibit(active: WorkingMemory, strength: float) -> WorkingMemory:
    """Shrink each active concept by `strength` times how far it trails the leader.

    The order is kept, and repeating it leaves only the leaders. Suppressed concepts stay put.
    """
    peak = max((each.level for each in active.values()), default=0.0)
    return {
        concept: each.scaled(1 - strength * (1 - each.level / peak)) if each.level > 0 else each
        for concept, each in active.items()
    }


def decay(active: WorkingMemory, rate: float) -> WorkingMemory:
    return {concept: each.scaled(1 - rate) for concept, each in active.items()}


def hedonic_tone(active: WorkingMemory, valence: Callable[[str], float]) -> float:
    """Return the mean valence of the active concepts, in [-1, 1]. Suppressed ones are negated.

    The divisor is at least 1, so the tone fades with the activations.
    """
    total = fsum(each.level * valence(concept) for concept, each in active.items())
    return clamp(total / max(1.0, fsum(abs(each.level) for each in active.values())))


def most_active(active: WorkingMemory, settings: AssociationSettings) -> WorkingMemory:
    """Keep the `max_active` most excited or inhibited concepts, ordered by falling level."""
    drives = {concept: max(each.excitation, each.inhibition) for concept, each in active.items()}
    kept = sorted((-active[concept].level, concept) for concept in _top_concepts(drives, settings))
    return {concept: active[concept] for _, concept in kept}


def _top_concepts(sizes: dict[str, float], settings: AssociationSettings) -> list[str]:
    ranked = [(-size, name) for name, size in sizes.items() if size >= settings.min_activation]
    return [name for _, name in nsmallest(settings.max_active, ranked)]
