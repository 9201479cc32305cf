"""The associative network's settings, and the parameters of its JSON-RPC methods.

A number left out is `UNSET` and takes its setting. It is not `None`, because JSON encoders
write NaN as null, and a NaN must be refused rather than read as "use the default".
`rpc.discover` publishes the names and docstrings of the parameter classes.
"""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from daimon.schemas.events import Name, Vector
from daimon.schemas.pad import Signed, Unit

EPISODE_LENGTH = 256

Share = Annotated[float, Meta(gt=0, le=1)]
PositiveCount = Annotated[int, Meta(ge=1, le=10_000)]
Capacity = Annotated[int, Meta(ge=1, le=10_000_000)]


class AssociationSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[associations]` table of `daimon.toml`. Every `max_` on state is per golem."""

    #: Each reinforcement multiplies a synapse's stability by this, up to `max_stability`.
    stability_growth: Annotated[float, Meta(ge=1, le=10)] = 1.5
    max_stability: Annotated[float, Meta(ge=1, le=1e9)] = 1_000.0
    #: Forgetting is slower by a factor of 1 + this * |valence|.
    valence_protection: Annotated[float, Meta(ge=0, le=100)] = 2.0
    forgetting_rate: Unit = 0.05
    #: Forgetting removes a synapse that falls below this.
    min_weight: Share = 0.001
    target_mean: Share = 0.5

    #: The share of a signal that survives each hop.
    attenuation: Share = 0.8
    inhibition: Unit = 0.5
    activation_decay: Unit = 0.5
    #: A weaker signal does not travel, and a weaker activation is dropped.
    min_activation: Share = 0.001

    #: The cosine from which two names are one concept.
    collapse_threshold: Share = 0.8

    #: The importance of one outcome; 0 turns learning from outcomes off.
    outcome_importance: Unit = 0.2
    #: How many of a situation's traits are linked to one another. Pairs grow as its square.
    paired_traits: Annotated[int, Meta(ge=0, le=16)] = 6
    inherited_synapses: Annotated[int, Meta(ge=0, le=100_000)] = 1_000

    max_batch: PositiveCount = 256
    #: The work that one batch may do. A step is about the work of reading one synapse.
    max_steps: Annotated[int, Meta(ge=1, le=1_000_000_000)] = 200_000
    max_hops: Annotated[int, Meta(ge=2, le=32)] = 8
    max_active: PositiveCount = 256
    max_synapses: Capacity = 50_000
    max_transitions: Capacity = 20_000
    max_concepts: Annotated[int, Meta(ge=1, le=100_000)] = 4_096
    max_aliases: Capacity = 16_384


class Call(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What every method takes. `user_id`, if given, must be the golem that was addressed."""

    user_id: Name | None = None


class Reinforce(Call, frozen=True):
    """Negative `importance` inhibits. Without `valence` the synapse keeps the one it has."""

    src: Name
    tgt: Name
    importance: Signed = 1.0
    valence: Signed | UnsetType = UNSET


class GetSynapse(Call, frozen=True):
    src: Name
    tgt: Name


class Lookup(Call, frozen=True):
    """The first `limit` answers about one concept."""

    concept: Name
    limit: PositiveCount = 10


class Propagate(Call, frozen=True):
    concept: Name
    strength: Unit = 1.0
    hops: Annotated[int, Meta(ge=0)] = 2


class Inhibit(Call, frozen=True):
    strength: Unit | UnsetType = UNSET


class Decay(Call, frozen=True):
    """The share to lose, under either name."""

    rate: Unit | UnsetType = UNSET
    decay_rate: Unit | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.rate is not UNSET and self.decay_rate is not UNSET:
            raise ValueError("`rate` and `decay_rate` are the same parameter; give one")


class Homeostasis(Call, frozen=True):
    target_mean: Share | UnsetType = UNSET


class Episode(Call, frozen=True):
    """Concepts in the order that they happened."""

    concepts: Annotated[list[Name], Meta(min_length=2, max_length=EPISODE_LENGTH)]


class Resolve(Call, frozen=True):
    """Without `embedding`, Daimon's own embedder reads `name`."""

    name: Name
    embedding: Vector | None = None
    threshold: Share | UnsetType = UNSET


class Forget(Call, frozen=True):
    concept: Name


class Probe(Call, frozen=True):
    """Without embeddings, Daimon's own embedder reads the names."""

    name_a: Name
    name_b: Name
    embedding_a: Vector | None = None
    embedding_b: Vector | None = None
    threshold: Share | UnsetType = UNSET

    def __post_init__(self) -> None:
        if (self.embedding_a is None) != (self.embedding_b is None):
            raise ValueError(
                "give both `embedding_a` and `embedding_b`, or neither: "
                "vectors from two models cannot be compared"
            )
