"""One golem's search index: numeric columns, an inverted index and a matrix of int8 vectors.

The index is a cache and is never checkpointed. Rows are in the order written, and a removed memory
leaves a tombstone that no selection includes. A query therefore selects the same values in the same
order however the index grew, and every sum over them is identical to the last bit.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum, auto
from zlib import crc32

import numkong
import numpy as np
from numpy.typing import NDArray

from daimon.processors.retrieval.memory.storage import analyzer, step_costs
from daimon.processors.retrieval.memory.storage.records import StoredMemory
from daimon.schemas.memory import Embedder, MemorySettings

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

# A filtered scan gathers this many rows at once, few enough to fit in the CPU's cache.
_GATHER = 1_024
# The measured overheads of Python's objects, which count against `index_budget_mb`.
_TERM_BYTES = 220
_ROW_BYTES = 80


class Column(IntEnum):
    # These columns follow `MemoryStats`, and must stay in front of `TS`.
    ACCESSED = 0
    HALF_LIFE = auto()
    CONFIDENCE = auto()
    PLEASURE = auto()  # This and the next two are `congruence_pad`.
    AROUSAL = auto()
    DOMINANCE = auto()
    KNOWN = auto()
    # These columns are set once, when the memory is indexed.
    TS = auto()
    SEQ = auto()
    VALENCE = auto()
    INHERITED = auto()
    REMEMBERED = auto()  # 1 if a caller or a peer wrote it; 0 for an episode or an insight.
    WORDS = auto()
    DISTINCT_WORDS = auto()
    WORDS_CHECKSUM = auto()
    SPEAKER = auto()  # A number for each speaker, or 0 if the text names none.
    IS_QUESTION = auto()
    STANCE_INFERRED = auto()  # 1 if the caller gave no valence.
    TRUNCATED = auto()  # 1 if the model reads only the beginning of the text.
    NOT_LATIN = auto()  # The share of letters outside the Latin alphabet.
    EMBEDDING_STEPS = auto()
    NORM = auto()  # The norm of the vector, or 0 while there is none.


class Index:
    def __init__(
        self, entries: Iterable[StoredMemory], dimension: int, settings: MemorySettings
    ) -> None:
        self.dimension = dimension
        self.used = True
        self.entries: list[StoredMemory | None] = []
        self.row_of: dict[str, int] = {}
        self._settings = settings
        self._unindexed = {entry.id: entry for entry in entries}
        self._alive = np.zeros(0, np.bool_)
        self._columns = np.zeros((len(Column), 0))
        self._vectors = np.zeros((0, dimension), np.int8)
        #: For each term, a flat array of (row, term frequency) pairs.
        self._postings: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._pairs = 0
        self._speakers = {"": 0}

    @property
    def nbytes(self) -> int:
        arrays = self._alive.nbytes + self._columns.nbytes + self._vectors.nbytes
        postings = 8 * self._pairs + _TERM_BYTES * len(self._postings)
        return arrays + postings + _ROW_BYTES * len(self.entries)

    @property
    def mostly_deleted(self) -> bool:
        return len(self.entries) > 2 * len(self.row_of)

    def add(self, entry: StoredMemory) -> None:
        self._unindexed[entry.id] = entry

    def refresh(self, entry: StoredMemory) -> None:
        if (row := self.row_of.get(entry.id)) is not None:
            self._columns[: Column.TS, row] = self._mutable_columns(entry)

    def remove(self, entry: StoredMemory) -> None:
        if self._unindexed.pop(entry.id, None) is None:
            row = self.row_of.pop(entry.id)
            self.entries[row] = None
            self._alive[row] = False
            self._vectors[row] = 0

    def sync(self) -> None:
        """Index what was added since the last search."""
        self.used = True
        self._reserve(len(self.entries) + len(self._unindexed))
        for entry in self._unindexed.values():
            self._append(entry)
        self._unindexed = {}

    def entry(self, row: int) -> StoredMemory:
        entry = self.entries[row]
        assert entry is not None
        return entry

    def alive(self) -> Mask:
        return self._alive[: len(self.entries)].copy()

    def column(self, column: Column, rows: Rows | None = None) -> Floats:
        """Return the values at ascending `rows`, or at all rows. Do not modify the result."""
        values: Floats = self._columns[column, : len(self.entries)]
        return values if rows is None or len(rows) == len(values) else values.take(rows)

    def postings(self, term: str) -> tuple[Rows, NDArray[np.int32]]:
        """Return the ascending rows with `term`, tombstones included, and its frequencies."""
        pairs = np.array(self._postings.get(term, ()), np.int32)
        return pairs[::2].astype(np.intp), pairs[1::2]

    def rows_with_any(self, terms: Iterable[str]) -> Mask:
        mask = np.zeros(len(self.entries), np.bool_)
        for term in terms:
            mask[self.postings(term)[0]] = True
        return mask

    def embed(self, rows: Rows, embedder: Embedder) -> None:
        """Embed the `rows` that have no vector yet. May raise `Unavailable`."""
        missing = rows[self.column(Column.NORM, rows) == 0].tolist()
        if missing:
            vectors = embedder.embed([self.entry(row).content.text for row in missing])
            if not self._vectors.shape[1]:
                self._vectors = np.zeros((len(self._alive), len(vectors[0])), np.int8)
            for row, vector in zip(missing, vectors, strict=True):
                self._set_vector(row, vector)

    def vector(self, row: int) -> bytes | None:
        return self._vectors[row].tobytes() if self._columns[Column.NORM, row] else None

    def cosines(self, vector: bytes, rows: Rows) -> Floats:
        """Return the cosine of `vector` with each of ascending `rows`, NaN if it has no vector."""
        probe = np.frombuffer(vector, np.int8)
        if len(rows) == len(self.entries):
            dots = _dots(self._vectors[: len(rows)], probe)
        else:
            blocks = (rows[start : start + _GATHER] for start in range(0, len(rows), _GATHER))
            dots = np.concatenate([_dots(self._gathered(block), probe) for block in blocks])
        with np.errstate(invalid="ignore"):
            return dots / (self.column(Column.NORM, rows) * _norm(probe))

    def _gathered(self, rows: Rows) -> NDArray[np.int8]:
        first = rows[0]
        last = rows[-1]
        if last - first + 1 == len(rows):
            return self._vectors[first : last + 1]
        return self._vectors.take(rows, axis=0)

    def _append(self, entry: StoredMemory) -> None:
        row = self.row_of[entry.id] = len(self.entries)
        self.entries.append(entry)
        content = entry.content
        counts = analyzer.term_counts(content)
        terms = dict.fromkeys(analyzer.metadata_terms(content), 1) | counts
        for term, count in terms.items():
            self._postings[term].extend((row, count))
        self._pairs += len(terms)
        speaker = analyzer.person_speaking(content.text) if content.origin == "remembered" else ""
        self._alive[row] = True
        self._columns[: Column.NORM, row] = (
            *self._mutable_columns(entry),
            content.ts,
            entry.stats.seq,
            content.valence,
            content.lineage is not None,
            content.origin == "remembered",
            counts.total(),
            len(counts),
            crc32(" ".join(sorted(counts)).encode()),
            self._speakers.setdefault(speaker, len(self._speakers)),
            "?" in content.text,
            content.stance is not None,
            len(content.text) > step_costs.MODEL_CHARACTERS,
            analyzer.share_not_latin(content.text[: step_costs.MODEL_CHARACTERS]),
            step_costs.embedding_steps(content.text),
        )
        if content.vector:
            self._set_vector(row, content.vector)

    def _mutable_columns(self, entry: StoredMemory) -> tuple[float, ...]:
        pad = entry.congruence_pad
        return (
            entry.stats.accessed_ms,
            entry.half_life_ms(self._settings),
            entry.confidence,
            pad.pleasure,
            pad.arousal,
            pad.dominance,
            entry.known_ms,
        )

    def _set_vector(self, row: int, vector: bytes) -> None:
        self._vectors[row] = np.frombuffer(vector, np.int8)
        self._columns[Column.NORM, row] = _norm(self._vectors[row])

    def _reserve(self, rows: int) -> None:
        if rows > len(self._alive):
            extra = rows + rows // 8 - len(self._alive)
            self._alive = np.pad(self._alive, (0, extra))
            self._columns = np.pad(self._columns, ((0, 0), (0, extra)))
            self._vectors = np.pad(self._vectors, ((0, extra), (0, 0)))


def _dots(matrix: NDArray[np.int8], probe: NDArray[np.int8]) -> Floats:
    # The products are exact. numpy has no fast int8 kernel, and takes six times as long.
    return np.asarray(numkong.dot(matrix, probe), np.float64).reshape(-1)


def _norm(vector: NDArray[np.int8]) -> float:
    return float(np.sqrt(_dots(vector, vector)[0]))
