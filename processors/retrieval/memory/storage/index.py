"""One golem's memories as columns, postings and a matrix of vectors. A cache, never state.

Rows are in the order written, and a removed memory leaves a hole that no selection includes. So
the rows selected for a query hold the same values in the same order however the index grew, and
every sum over them comes out the same to the last bit.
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

# Rows gathered at once for a filtered scan: few enough to stay in the processor's cache.
_GATHER = 1_024
# Measured costs of Python's own objects, for the budget.
_TERM_BYTES = 220
_ROW_BYTES = 80


class Column(IntEnum):
    # What use changes.
    ACCESSED = 0
    HALF_LIFE = auto()
    CONFIDENCE = auto()
    PLEASURE = auto()  # This and the next two are its feeling.
    AROUSAL = auto()
    DOMINANCE = auto()
    KNOWN = auto()
    # What was written.
    TS = auto()
    SEQ = auto()
    VALENCE = auto()
    INHERITED = auto()
    REMEMBERED = auto()  # By a caller or a sibling: it is no episode or insight.
    WORDS = auto()
    DISTINCT_WORDS = auto()
    WORDS_CHECKSUM = auto()
    SPEAKER = auto()  # 0 for none.
    IS_QUESTION = auto()
    STANCE_INFERRED = auto()  # For its lean, as the caller gave no valence.
    TRUNCATED = auto()  # The model reads only its beginning.
    NOT_LATIN = auto()  # A share of its letters.
    EMBEDDING_STEPS = auto()
    NORM = auto()  # Of its vector; 0 while it has none.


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
        #: For each term, pairs of row and count.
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
        """The values at ascending `rows`, or at all. Not to be written to."""
        values: Floats = self._columns[column, : len(self.entries)]
        return values if rows is None or len(rows) == len(values) else values.take(rows)

    def postings(self, term: str) -> tuple[Rows, NDArray[np.int32]]:
        """The ascending rows that have `term`, holes included, and how often each has it."""
        pairs = np.array(self._postings.get(term, ()), np.int32)
        return pairs[::2].astype(np.intp), pairs[1::2]

    def rows_with_any(self, terms: Iterable[str]) -> Mask:
        """Which rows have any of `terms`."""
        mask = np.zeros(len(self.entries), np.bool_)
        for term in terms:
            mask[self.postings(term)[0]] = True
        return mask

    def embed(self, rows: Rows, embedder: Embedder) -> None:
        """Have the model embed those of `rows` that it has not yet. May raise `Unavailable`."""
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
        """Of `vector` with each of ascending `rows`; NaN for a row that has no vector."""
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
    # Integer arithmetic, so exact. numpy has no fast kernel for bytes: it takes six times longer.
    return np.asarray(numkong.dot(matrix, probe), np.float64).reshape(-1)


def _norm(vector: NDArray[np.int8]) -> float:
    return float(np.sqrt(_dots(vector, vector)[0]))
