"""Does a two-hop propagation cost what it touches, or what the network holds?

Builds a small and a large random network of one degree through `rpc`, then times the same
number of propagations in each. Exits with 1 if the large one costs over twice as much.
"""

import argparse
import gc
import sys
from random import Random
from statistics import median
from time import process_time

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations import Associations
from daimon.schemas.associations import AssociationSettings

GOLEM = "bench"
ALLOWED_RATIO = 2.0
ROUNDS = 15
WAVES = 200


class Network:
    """A union of random rings, so every concept has the same degree and hops share no locality."""

    def __init__(self, synapses: int, degree: int) -> None:
        self._rng = Random(synapses)
        self._names = [f"concept-{n}" for n in range(2 * synapses // degree)]
        self._associations = Associations(Tables(), embed=lambda text: None)
        self._associations.settings = AssociationSettings(max_synapses=synapses)
        for _ in range(degree // 2):
            ring = self._rng.sample(self._names, len(self._names))
            for n, name in enumerate(ring):
                importance = self._rng.uniform(0.2, 1)
                self._call(
                    "reinforce_association", src=ring[n - 1], tgt=name, importance=importance
                )
        self.synapses = self._call("network_size")["synapses"]
        self.costs_us: list[float] = []
        self.reached: list[int] = []

    def measure(self) -> None:
        """Time waves from random concepts, each into an empty working memory."""
        spent = 0.0
        for concept in self._rng.choices(self._names, k=WAVES):
            started = process_time()
            result = self._call("propagate_activation", concept=concept, hops=2)
            spent += process_time() - started
            self.reached.append(result["active"])
            self._call("decay_activations", rate=1)
        self.costs_us.append(spent / WAVES * 1e6)

    def _call(self, method: str, **params: object) -> dict[str, int]:
        (reply,) = self._associations.rpc(GOLEM, {"method": method, "params": params})
        result: dict[str, int] = reply["result"]
        return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=100_000, help="synapses")
    parser.add_argument("--large", type=int, default=1_000_000, help="synapses")
    parser.add_argument("--degree", type=int, default=10, help="an even number")
    args = parser.parse_args()

    small, large = Network(args.small, args.degree), Network(args.large, args.degree)
    gc.collect()
    # In turns, so that other load on the machine falls on both alike.
    for _ in range(ROUNDS):
        small.measure()
        large.measure()

    for network in (small, large):
        print(
            f"{network.synapses:>9,} synapses: {median(network.costs_us):6.1f} µs of CPU per wave, "
            f"reaching {median(network.reached):.0f} concepts"
        )
    ratio = median(large.costs_us) / median(small.costs_us)
    print(f"ratio: {ratio:.2f} (allowed: {ALLOWED_RATIO:g})")
    return int(ratio > ALLOWED_RATIO)


if __name__ == "__main__":
    sys.exit(main())
