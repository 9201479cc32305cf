"""The JSON-RPC methods of the associative network, and its hooks for the rest of the engine."""

from collections.abc import Mapping, Sequence
from functools import partial
from heapq import nsmallest
from itertools import combinations
from typing import Any, TypeVar

from msgspec import UnsetType
from msgspec.structs import asdict, replace

from daimon.processors.fold.tables import Tables, by_name
from daimon.processors.retrieval.associations import activation, jsonrpc
from daimon.processors.retrieval.associations.activation import WorkingMemory
from daimon.processors.retrieval.associations.concepts import Concepts, Resolution
from daimon.processors.retrieval.associations.jsonrpc import ReplyObject, RpcMethod
from daimon.processors.retrieval.associations.synapses import Synapse, Synapses
from daimon.processors.retrieval.associations.transitions import Transitions
from daimon.processors.retrieval.associations.vectors import Embed, cosines, embedding_of
from daimon.processors.retrieval.budget import WorkBudget
from daimon.schemas import associations as params
from daimon.schemas import limits
from daimon.schemas.errors import InvalidInput
from daimon.schemas.pad import clamp

#: The concepts that outcomes are filed under.
GAIN = "gain"
LOSS = "loss"
#: The cost of embedding one name. A step is about the work of reading one synapse.
EMBEDDING_STEPS = 500

T = TypeVar("T")
RpcResult = dict[str, Any]


class Associations:
    """The networks of all golems in a partition. No golem's results depend on another's.

    `embed` is called only to compare names that came without vectors. `settings` may be replaced
    between calls. `rpc.discover` publishes the first line of each method's docstring.
    """

    def __init__(self, tables: Tables, embed: Embed) -> None:
        self.settings = params.AssociationSettings()
        self._embedder = embed
        self._budget = WorkBudget(self.settings.max_steps, _over_budget)
        self._synapses = Synapses(tables)
        self._transitions = Transitions(tables)
        self._concepts = Concepts(tables)
        # A working memory is one row, because it is small and most changes touch all of it.
        self._working_memories = tables.open("assoc_activations", WorkingMemory, by_name)
        self.methods: dict[str, RpcMethod[Any]] = {
            "reinforce_association": RpcMethod(params.Reinforce, self._reinforce),
            "get_synapse": RpcMethod(params.GetSynapse, self._get_synapse),
            "get_associations": RpcMethod(params.Lookup, self._get_associations),
            "apply_forgetting": RpcMethod(params.Decay, self._apply_forgetting),
            "apply_homeostasis": RpcMethod(params.Homeostasis, self._apply_homeostasis),
            "propagate_activation": RpcMethod(params.Propagate, self._propagate),
            "apply_lateral_inhibition": RpcMethod(params.Inhibit, self._inhibit),
            "decay_activations": RpcMethod(params.Decay, self._decay_activations),
            "get_activations": RpcMethod(params.Call, self._get_activations),
            "hedonic_state": RpcMethod(params.Call, self._hedonic_state),
            "record_episode": RpcMethod(params.Episode, self._record_episode),
            "predict_next": RpcMethod(params.Lookup, self._predict_next),
            "resolve_concept": RpcMethod(params.Resolve, self._resolve_concept),
            "probe_similarity": RpcMethod(params.Probe, self._probe_similarity),
            "forget_concept": RpcMethod(params.Forget, self._forget_concept),
            "network_size": RpcMethod(params.Call, self._network_size),
            "rpc.discover": RpcMethod(params.Call, self._discover),
        }

    def rpc(self, golem: str, requests: object) -> list[ReplyObject]:
        """Answer one request or a batch, in order, within `max_steps` of work for them all.

        A refused request changes nothing.
        """
        self._budget = WorkBudget(self.settings.max_steps, _over_budget)
        return jsonrpc.serve(self.methods, golem, requests, max_batch=self.settings.max_batch)

    def learn_outcome(self, golem: str, traits: Sequence[str], valence: float) -> None:
        """Link a situation's traits to one another, and to `GAIN` or `LOSS` by `valence`.

        `valence` is in [-1, 1]. Only the first `limits.TRAITS` traits count, and only the first
        `paired_traits` are paired. A full network makes room, so this never refuses.
        """
        rate = self.settings.outcome_importance
        valence = clamp(valence)
        if not rate:
            return
        name = partial(self._concepts.canonical, golem)
        outcome, opposite = (name(GAIN), name(LOSS)) if valence > 0 else (name(LOSS), name(GAIN))
        distinct = dict.fromkeys(map(name, traits[: limits.TRAITS]))
        concepts = [concept for concept in distinct if concept not in (outcome, opposite)]
        for a, b in combinations(concepts[: self.settings.paired_traits], 2):
            self._reinforce_link(golem, a, b, rate, valence)
        importance = rate * abs(valence)
        for concept in concepts if importance else ():
            # Weaken the opposite link, or a trait with mixed results would saturate both.
            if rival := self._synapses.neighbours(golem, concept).get(opposite):
                weakened = rival.scaled(1 - importance)
                self._synapses.put(golem, concept, opposite, weakened, self.settings)
            self._reinforce_link(golem, concept, outcome, importance, valence)

    def active_concepts(self, golem: str, limit: int) -> list[str]:
        """Return the concepts with a positive activation, the strongest first."""
        active = [concept for concept, each in self._active(golem).items() if each.level > 0]
        return active[: max(limit, 0)]

    def inherit(self, parent: str, child: str) -> None:
        """Copy the parent's strongest synapses, except where the child has its own.

        Their stability is reset to 1, so that they fade unless the child reinforces them.
        """
        settings = self.settings
        room = min(settings.inherited_synapses, settings.max_synapses - self._synapses.size(child))
        for src, tgt, synapse in self._synapses.strongest(parent, room, settings):
            a, b = self._canonical(child, src, tgt)
            if a != b and b not in self._synapses.neighbours(child, a):
                self._synapses.put(child, a, b, replace(synapse, stability=1.0), settings)

    def _reinforce(self, golem: str, call: params.Reinforce) -> RpcResult:
        """Create or strengthen the two-way synapse between two concepts."""
        src, tgt = self._canonical(golem, call.src, call.tgt)
        if src == tgt:
            raise InvalidInput(f"`src` and `tgt` are both the concept {src!r}; a link needs two")
        synapse, evicted = self._reinforce_link(
            golem, src, tgt, call.importance, _or_default(call.valence, None)
        )
        return {"src": src, "tgt": tgt, **asdict(synapse), "evicted": evicted}

    def _get_synapse(self, golem: str, call: params.GetSynapse) -> RpcResult | None:
        """Read a synapse's weight, valence and stability; null if there is none."""
        src, tgt = self._canonical(golem, call.src, call.tgt)
        synapse = self._synapses.neighbours(golem, src).get(tgt)
        return None if synapse is None else {"src": src, "tgt": tgt, **asdict(synapse)}

    def _get_associations(self, golem: str, call: params.Lookup) -> list[RpcResult]:
        """List a concept's synapses, the strongest of either sign first."""
        neighbours = self._read_neighbours(golem, self._concepts.canonical(golem, call.concept))
        names = nsmallest(
            call.limit, neighbours, key=lambda name: (-abs(neighbours[name].weight), name)
        )
        return [{"concept": name, **asdict(neighbours[name])} for name in names]

    def _apply_forgetting(self, golem: str, call: params.Decay) -> RpcResult:
        """Weaken every synapse; stable and emotional ones least."""
        rate = _or_default(call.rate, _or_default(call.decay_rate, self.settings.forgetting_rate))
        self._budget.spend(self._synapses.size(golem))
        removed = self._synapses.forget(golem, rate, self.settings)
        return {"synapses": self._synapses.size(golem), "removed": removed}

    def _apply_homeostasis(self, golem: str, call: params.Homeostasis) -> RpcResult:
        """Scale all weights toward a mean size, keeping their ratios."""
        self._budget.spend(self._synapses.size(golem))
        target_mean = _or_default(call.target_mean, self.settings.target_mean)
        mean = self._synapses.normalise(golem, target_mean)
        return {"synapses": self._synapses.size(golem), "mean": mean}

    def _propagate(self, golem: str, call: params.Propagate) -> RpcResult:
        """Activate a concept and spread the signal through its synapses."""
        if call.hops > self.settings.max_hops:
            raise InvalidInput(f"`hops` is {call.hops}, but `max_hops` is {self.settings.max_hops}")
        stimulus = replace(call, concept=self._concepts.canonical(golem, call.concept))
        neighbours = partial(self._read_neighbours, golem)
        active = activation.propagate(self._active(golem), stimulus, neighbours, self.settings)
        return self._set_active(golem, active)

    def _inhibit(self, golem: str, call: params.Inhibit) -> RpcResult:
        """Let the most active concepts suppress the others."""
        strength = _or_default(call.strength, self.settings.inhibition)
        return self._set_active(golem, activation.inhibit(self._active(golem), strength))

    def _decay_activations(self, golem: str, call: params.Decay) -> RpcResult:
        """Fade working memory, leaving the synapses alone."""
        rate = _or_default(call.rate, _or_default(call.decay_rate, self.settings.activation_decay))
        return self._set_active(golem, activation.decay(self._active(golem), rate))

    def _get_activations(self, golem: str, _: params.Call) -> dict[str, float]:
        """Map each concept in working memory to its activation."""
        return {concept: each.level for concept, each in self._active(golem).items()}

    def _hedonic_state(self, golem: str, _: params.Call) -> float:
        """Say how good what is in mind feels, from -1 to 1."""
        for concept in self._active(golem):
            self._read_neighbours(golem, concept)
        return activation.hedonic_tone(self._active(golem), partial(self._synapses.valence, golem))

    def _record_episode(self, golem: str, call: params.Episode) -> RpcResult:
        """Learn from a sequence of concepts what follows what."""
        concepts = self._canonical(golem, *call.concepts)
        self._budget.spend(len(concepts))
        evicted = self._transitions.record(golem, concepts, self.settings.max_transitions)
        return {"steps": len(concepts) - 1, "evicted": evicted}

    def _predict_next(self, golem: str, call: params.Lookup) -> list[RpcResult]:
        """List what has followed a concept, the likeliest first."""
        concept = self._concepts.canonical(golem, call.concept)
        self._budget.spend(self._transitions.fan_out(golem, concept))
        return self._transitions.predict(golem, concept, call.limit)

    def _resolve_concept(self, golem: str, call: params.Resolve) -> RpcResult:
        """Collapse a name into a similar canonical concept, or register it as a new one."""
        name = call.name
        cached = self._concepts.cached(golem, call.name)
        # Check a given vector even for a cached name, so that a wrong one is reported at once.
        if cached is None or call.embedding is not None:
            vector = embedding_of(name, call.embedding, self._embed)
            self._concepts.check(golem, name, vector)
        if cached is not None:
            return {**asdict(cached), "cached": True}
        # Both searches run many times faster than a walk over synapses.
        self._budget.spend(self._concepts.size(golem) // 8 + self._transitions.size(golem) // 64)
        # A name that is in use never becomes an alias, which would hide what it has learned.
        in_use = self._synapses.neighbours(golem, name) or self._transitions.mentions(golem, name)
        nearest = None if in_use else self._concepts.nearest(golem, vector)
        threshold = _or_default(call.threshold, self.settings.collapse_threshold)
        if nearest and nearest.similarity >= threshold:
            self._concepts.add_alias(golem, name, nearest, self.settings)
            return {**asdict(nearest), "cached": False}
        self._concepts.add(golem, name, vector, self.settings)
        return {**asdict(Resolution(name)), "cached": False}

    def _probe_similarity(self, _: str, call: params.Probe) -> RpcResult:
        """Say whether two names are similar enough to collapse, without storing either."""
        a = embedding_of(call.name_a, call.embedding_a, self._embed)
        b = embedding_of(call.name_b, call.embedding_b, self._embed)
        if not a.comparable(b):
            raise InvalidInput(
                f"`embedding_a` has {len(a.values)} dimensions and `embedding_b` has "
                f"{len(b.values)}; both must come from one model"
            )
        (similarity,) = cosines(a, [b])
        threshold = _or_default(call.threshold, self.settings.collapse_threshold)
        collapses = similarity >= threshold
        verdict = "one concept" if collapses else "two concepts"
        return {
            "similarity": similarity,
            "would_collapse": collapses,
            "recommendation": f"treat as {verdict} at a threshold of {threshold:g}",
        }

    def _forget_concept(self, golem: str, call: params.Forget) -> RpcResult:
        """Remove a concept with all that was learned of it; for an alias, only the alias."""
        name = call.concept
        self._read_neighbours(golem, name)
        self._budget.spend(
            (self._concepts.alias_count(golem) + self._transitions.size(golem)) // 16
        )
        self._concepts.drop(golem, name)
        self._synapses.drop_concept(golem, name)
        self._transitions.drop_concept(golem, name)
        self._set_active(golem, {c: v for c, v in self._active(golem).items() if c != name})
        return self._network_size(golem, call)

    def _network_size(self, golem: str, _: params.Call) -> RpcResult:
        """Count what the golem holds against each of its limits."""
        return {
            "synapses": self._synapses.size(golem),
            "active": len(self._active(golem)),
            "transitions": self._transitions.size(golem),
            "concepts": self._concepts.size(golem),
            "aliases": self._concepts.alias_count(golem),
        }

    def _discover(self, _golem: str, _: params.Call) -> RpcResult:
        """List the methods, each with a JSON Schema of its params."""
        return {"methods": jsonrpc.describe(self.methods)}

    def _reinforce_link(
        self, golem: str, a: str, b: str, importance: float, valence: float | None
    ) -> tuple[Synapse, int]:
        known = self._synapses.neighbours(golem, a).get(b, Synapse())
        synapse = known.reinforced(importance, valence, self.settings)
        return synapse, self._synapses.put(golem, a, b, synapse, self.settings)

    def _read_neighbours(self, golem: str, concept: str) -> Mapping[str, Synapse]:
        neighbours = self._synapses.neighbours(golem, concept)
        self._budget.spend(len(neighbours))
        return neighbours

    def _embed(self, name: str) -> Sequence[int] | None:
        self._budget.spend(EMBEDDING_STEPS)
        return self._embedder(name)

    def _canonical(self, golem: str, *names: str) -> list[str]:
        return [self._concepts.canonical(golem, name) for name in names]

    def _active(self, golem: str) -> WorkingMemory:
        return self._working_memories.get(golem, {})

    def _set_active(self, golem: str, active: WorkingMemory) -> RpcResult:
        if kept := activation.most_active(active, self.settings):
            self._working_memories.put(golem, kept)
        else:
            self._working_memories.drop(golem)
        return {"active": len(kept)}


def _or_default(given: float | UnsetType, default: T) -> float | T:
    return default if isinstance(given, UnsetType) else given


def _over_budget(max_steps: int) -> InvalidInput:
    return jsonrpc.RpcError(
        jsonrpc.LIMIT_REACHED,
        f"this batch has used up `max_steps` ({max_steps:,}), so this call changed "
        "nothing; send it in another batch, ask for fewer hops, or raise the setting",
    )
