"""Recall speed against LanceDB, in one run on one thread: python benchmarks/recall_speed.py

Needs `pip install lancedb`. Both sides get the same clustered vectors and are handed the query's
vector, so neither embeds. Daimon also runs BM25 over 20-word texts, scores all four factors, keeps
its contrarian schedule and records the access; LanceDB only finds the nearest ten. The filter
keeps a tenth of the rows. At 100,000 the HNSW build takes minutes.
"""

# ruff: noqa: E402
import os

from daimon.processors.retrieval.memory.lifecycle.creation import remember
from daimon.processors.retrieval.memory.search.recall import recall

for _variable in ("OMP_NUM_THREADS", "LANCE_CPU_THREADS", "RAYON_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from statistics import median

import numpy as np

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.memory.storage.store import MemoryStore
from daimon.schemas.emotions import PROTOTYPES, nearest_emotion
from daimon.schemas.events import Remember
from daimon.schemas.memory import EmotionalTag, Query
from daimon.schemas.pad import Pad
from daimon.schemas.times import MINUTE_MS
from daimon.state.embeddings.embedder import open_embedder

DIMENSION = 384
QUERIES = 60
K = 10
MAX_VALENCE = -103
START_MS = 1_700_000_000_000
VOCABULARY = 20_000
#: Zipf's law, without the hundred commonest words, which are stop words.
WORD_SHARES = 1 / np.arange(100, 100 + VOCABULARY)


class Corpus:
    def __init__(self, size: int) -> None:
        self.size = size
        self._random = np.random.default_rng(0)
        self._topics = self._random.standard_normal((200, DIMENSION), np.float32)
        self.vectors, self.texts = self._vectors(size), self._texts(size, 20)
        self.query_vectors, self.query_texts = self._vectors(QUERIES), self._texts(QUERIES, 6)
        self.valences = self._random.integers(-128, 128, size)
        self.importances = self._random.random(size)
        self.pads = self._random.uniform(-1, 1, (size, 3))

    def _vectors(self, count: int) -> np.ndarray:
        vectors = self._random.standard_normal((count, DIMENSION), np.float32)
        vectors += self._topics[self._random.integers(len(self._topics), size=count)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _texts(self, count: int, length: int) -> list[str]:
        words = self._random.choice(VOCABULARY, (count, length), p=WORD_SHARES / WORD_SHARES.sum())
        return [" ".join(f"w{word}" for word in row) for row in words.tolist()]


def median_ms(search: Callable[[int], object]) -> float:
    search(0)
    times = []
    for number in range(QUERIES):
        start = time.perf_counter()
        search(number)
        times.append(time.perf_counter() - start)
    return 1_000 * median(times)


def filled(corpus: Corpus) -> MemoryStore:
    tables = Tables()
    store = MemoryStore(tables, open_embedder("none", None))
    for row, text in enumerate(corpus.texts):
        pad = Pad(*corpus.pads[row].tolist())
        event = Remember(
            golem="g",
            text=text.encode().decode(),  # A copy, so that its bytes are counted.
            importance=float(corpus.importances[row]),
            valence=int(corpus.valences[row]),
            vector=corpus.vectors[row].tolist(),
        )
        tag = EmotionalTag(pad, nearest_emotion(pad), 0.5, "benchmark")
        remember(store, "g", f"m{row}", START_MS + row * MINUTE_MS, event, tag)
    tables.take_changes()
    return store


def time_daimon(corpus: Corpus) -> dict[str, float]:
    store, now_ms = filled(corpus), START_MS + corpus.size * MINUTE_MS
    start = time.perf_counter()
    store.warm("g")
    build_ms = 1_000 * (time.perf_counter() - start)

    def search(number: int, max_valence: int | None = None) -> None:
        text, vector = corpus.query_texts[number], corpus.query_vectors[number].tolist()
        query = Query(text=text, vector=vector, k=K, max_valence=max_valence)
        assert len(recall(store, "g", query, PROTOTYPES["fear"], now_ms).hits) == K

    return {
        "Daimon": median_ms(search),
        "Daimon, filtered": median_ms(lambda number: search(number, MAX_VALENCE)),
        "Daimon, index build": build_ms,
    }


def time_lancedb(corpus: Corpus, hnsw: bool) -> dict[str, float]:
    import lancedb
    import pyarrow as pa
    from lancedb.index import HnswSq

    vectors = pa.FixedSizeListArray.from_arrays(corpus.vectors.ravel(), DIMENSION)
    rows = pa.table({"vector": vectors, "text": corpus.texts, "valence": corpus.valences})
    with tempfile.TemporaryDirectory() as folder:
        table = lancedb.connect(folder).create_table("memories", rows)

        def search(number: int, filtered: bool = False) -> None:
            query = table.search(corpus.query_vectors[number]).distance_type("cosine").limit(K)
            if filtered:
                query = query.where(f"valence <= {MAX_VALENCE}", prefilter=True)
            query.select(["text", "_distance"]).to_arrow()

        times = {"LanceDB flat": median_ms(search)}
        if hnsw:
            table.create_index("vector", config=HnswSq(distance_type="cosine"))
            times["LanceDB HNSW"] = median_ms(search)
            times["LanceDB HNSW, filtered"] = median_ms(lambda number: search(number, True))
        return times


def bytes_per_entry(corpus: Corpus) -> tuple[float, float]:
    """Of state and of index, as Python's allocator counts them."""
    tracemalloc.start()
    store = filled(corpus)
    state = tracemalloc.get_traced_memory()[0]
    store.warm("g")
    both = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return state / corpus.size, (both - state) / corpus.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--no-hnsw", action="store_true", help="skip the slow HNSW build")
    arguments = parser.parse_args()
    sizes, ours = sorted(arguments.sizes), []
    for size in sizes:
        corpus = Corpus(size)
        times = time_daimon(corpus) | time_lancedb(corpus, hnsw=not arguments.no_hnsw)
        ours.append(times["Daimon"])
        print(f"{size:,} x {DIMENSION}: ms, and as a multiple of Daimon's unfiltered median")
        for name, ms in times.items():
            print(f"  {name:<24}{ms:9.2f}{ms / ours[-1]:9.1f}x", flush=True)
    if len(sizes) > 1:
        print(f"{sizes[-1] / sizes[0]:.0f}x the memories take {ours[-1] / ours[0]:.1f}x the time")
    state, index = bytes_per_entry(Corpus(sizes[0]))
    print(f"Bytes per entry at {sizes[0]:,}: {state:,.0f} of state, {index:,.0f} of index")


if __name__ == "__main__":
    main()
