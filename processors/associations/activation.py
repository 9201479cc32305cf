"""Working memory: how active each concept is, from -1 (suppressed) to 1.

The rules take levels and return new ones. None depends on the order of a mapping.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from heapq import nsmallest
from math import fsum

from daimon.processors.associations.synapses import Synapse
from daimon.schemas.associations import AssociationSettings, Propagate
from daimon.schemas.pad import clamp

Levels = dict[str, float]


def propagate(
    before: Levels,
    stimulus: Propagate,
    around: Callable[[str], Mapping[str, Synapse]],
    settings: AssociationSettings,
) -> Levels:
    """Add one wave of activation, reading only the synapses of the concepts that fire.

    A concept fires once per wave and hears nothing from later hops, so cycles end and no signal
    echoes. It passes on no more than its level, so a context that damps it also damps what
    follows from it. At most `max_active` concepts fire per hop.
    """
    levels = dict(before)
    source, strength = stimulus.concept, stimulus.strength
    # What is perceived is active, however suppressed the thought of it was.
    levels[source] = clamp(max(levels.get(source, 0.0), 0.0) + strength)
    firing = {source: strength}
    spent: set[str] = set()
    for _ in range(stimulus.hops):
        inputs: defaultdict[str, list[float]] = defaultdict(list)
        for concept, signal in firing.items():
            for neighbour, synapse in around(concept).items():
                if neighbour not in spent:
                    inputs[neighbour].append(signal * synapse.weight)
        spent.update(firing)
        excited = {}
        for concept, signals in inputs.items():
            signal = fsum(signals) * settings.attenuation
            level = levels[concept] = clamp(levels.get(concept, 0.0) + signal)
            if concept not in spent and min(signal, level) > 0:
                excited[concept] = min(signal, level)
        firing = salient(excited, settings)
    return levels


def inhibit(levels: Levels, strength: float) -> Levels:
    """Shrink each active concept by `strength` times how far it trails the leader.

    The order is kept, and repeating it leaves only the leaders. Suppressed concepts stay put.
    """
    peak = max(levels.values(), default=0.0)
    return {
        concept: level * (1 - strength * (1 - level / peak)) if level > 0 else level
        for concept, level in levels.items()
    }


def decay(levels: Levels, rate: float) -> Levels:
    return {concept: level * (1 - rate) for concept, level in levels.items()}


def hedonic_tone(levels: Levels, valence: Callable[[str], float]) -> float:
    """The mean valence of what is in mind, in [-1, 1]. A suppressed concept counts in reverse.

    The divisor is at least 1, so the tone fades with the activations.
    """
    felt = fsum(level * valence(concept) for concept, level in levels.items())
    return clamp(felt / max(1.0, fsum(map(abs, levels.values()))))


def salient(levels: Levels, settings: AssociationSettings) -> Levels:
    """The `max_active` levels furthest from zero, from the most active to the most suppressed."""
    sizes = [(-abs(v), name) for name, v in levels.items() if abs(v) >= settings.min_activation]
    kept = sorted((-levels[name], name) for _, name in nsmallest(settings.max_active, sizes))
    return {name: -negated for negated, name in kept}
