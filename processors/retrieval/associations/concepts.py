"""Canonical concepts: the registry that collapses different names for one idea.

A name is either canonical, with its vector, or an alias of a canonical name; never both. Other
state is filed under what a name resolved to, so a resolution is never evicted or revised.
"""

from msgspec import Struct

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations.jsonrpc import LIMIT_REACHED, RpcError
from daimon.processors.retrieval.associations.storage import golem_of, join_key, split_key
from daimon.processors.retrieval.associations.vectors import Embedding, cosines
from daimon.schemas.associations import AssociationSettings
from daimon.schemas.errors import InvalidInput


class Resolution(Struct, frozen=True, gc=False, array_like=True):
    concept: str
    similarity: float = 1.0


class Concepts:
    def __init__(self, tables: Tables) -> None:
        self._concept_rows = tables.open("assoc_concepts", Embedding, golem_of)
        self._alias_rows = tables.open("assoc_aliases", Resolution, golem_of)
        self._vectors: dict[str, dict[str, Embedding]] = {}
        self._aliases: dict[str, dict[str, Resolution]] = {}
        tables.derive(self._build, {*self._concept_rows.owners(), *self._alias_rows.owners()})

    def _build(self, golem: str) -> None:
        self._vectors.pop(golem, None)
        self._aliases.pop(golem, None)
        for key, vector in self._concept_rows.of(golem):
            _, name = split_key(key)
            self._vectors.setdefault(golem, {})[name] = vector
        for key, resolution in self._alias_rows.of(golem):
            _, name = split_key(key)
            self._aliases.setdefault(golem, {})[name] = resolution

    def size(self, golem: str) -> int:
        return len(self._vectors.get(golem, ()))

    def alias_count(self, golem: str) -> int:
        return len(self._aliases.get(golem, ()))

    def canonical(self, golem: str, name: str) -> str:
        """Return the concept that `name` is an alias of, or else `name` itself."""
        alias = self._aliases.get(golem, {}).get(name)
        return name if alias is None else alias.concept

    def cached(self, golem: str, name: str) -> Resolution | None:
        if name in self._vectors.get(golem, ()):
            return Resolution(name)
        return self._aliases.get(golem, {}).get(name)

    def check(self, golem: str, name: str, vector: Embedding) -> None:
        """Refuse a vector that cannot be compared with those the golem already has."""
        known = next(iter(self._vectors.get(golem, {}).values()), vector)
        if not vector.comparable(known):
            raise InvalidInput(
                f"the embedding of {name!r} has {vector.describe()}, but this golem's concepts "
                f"have {known.describe()}; use one model per golem"
            )

    def nearest(self, golem: str, vector: Embedding) -> Resolution | None:
        """Return the most similar canonical concept. A tie goes to the first by name."""
        vectors = self._vectors.get(golem)
        if not vectors:
            return None
        scored = zip(vectors, cosines(vector, list(vectors.values())), strict=True)
        return Resolution(*min(scored, key=lambda pair: (-pair[1], pair[0])))

    def add(self, golem: str, name: str, vector: Embedding, settings: AssociationSettings) -> None:
        _require_room(self.size(golem), settings.max_concepts, "max_concepts")
        self._concept_rows.put(join_key(golem, name), vector)
        self._vectors.setdefault(golem, {})[name] = vector

    def add_alias(
        self, golem: str, name: str, resolution: Resolution, settings: AssociationSettings
    ) -> None:
        _require_room(self.alias_count(golem), settings.max_aliases, "max_aliases")
        self._alias_rows.put(join_key(golem, name), resolution)
        self._aliases.setdefault(golem, {})[name] = resolution

    def drop(self, golem: str, name: str) -> None:
        """Remove an alias, or a canonical concept with all its aliases."""
        self._concept_rows.drop(join_key(golem, name))
        self._vectors.get(golem, {}).pop(name, None)
        aliases = self._aliases.get(golem, {})
        for alias, resolution in list(aliases.items()):
            if name in (alias, resolution.concept):
                self._alias_rows.drop(join_key(golem, alias))
                del aliases[alias]


def _require_room(size: int, limit: int, setting: str) -> None:
    if size >= limit:
        raise RpcError(
            LIMIT_REACHED,
            f"this golem has reached `{setting}` ({limit}); "
            "call `forget_concept`, or raise the setting",
        )
