"""Embeddings as int8. Integer dot products are exact, so a cosine is the same on any machine."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from daimon.processors.retrieval.associations.jsonrpc import NO_EMBEDDER, RpcError
from daimon.processors.retrieval.memory.storage.records import quantised
from daimon.schemas.errors import InvalidInput

Embed = Callable[[str], Sequence[int] | None]


class Embedding(Struct, frozen=True, gc=False, array_like=True):
    """A non-zero vector. `built_in` is true if Daimon's model made it, and not the caller."""

    values: bytes
    built_in: bool

    def describe(self) -> str:
        source = "the built-in embedder" if self.built_in else "the caller"
        return f"{len(self.values)} dimensions from {source}"

    def comparable(self, other: "Embedding") -> bool:
        return self.built_in == other.built_in and len(self.values) == len(other.values)


def embedding_of(name: str, given: Sequence[float] | None, embed: Embed) -> Embedding:
    """Quantise the caller's vector, or the model's if the caller gave none."""
    vector = embed(name) if given is None else given
    if vector is None:
        raise RpcError(NO_EMBEDDER, f"no embedding model is available; pass a vector for {name!r}")
    if not any(vector):
        raise InvalidInput(f"the embedding of {name!r} is all zeros, so it resembles nothing")
    return Embedding(quantised(vector), built_in=given is None)


def cosines(query: Embedding, others: Sequence[Embedding]) -> list[float]:
    """Return the cosine of `query` with each of `others`, which must all be comparable to it."""
    import numpy as np  # Slow to import, and most golems never compare vectors.

    vector = np.frombuffer(query.values, np.int8).astype(np.int64)
    packed = b"".join(other.values for other in others)
    matrix = np.frombuffer(packed, np.int8).reshape(len(others), len(vector))
    dots = np.einsum("ij,j->i", matrix, vector, dtype=np.int64)
    squares = np.einsum("ij,ij->i", matrix, matrix, dtype=np.int64)
    result: list[float] = (dots / np.sqrt(squares * (vector @ vector))).tolist()
    return result
