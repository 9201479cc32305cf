"""The longest that one recall or consolidation takes: python benchmarks/memory_worst_cases.py

Each case fills a store, makes the same call twice, and prints the processor seconds of each. The
first call also builds indexes and embeds, with nothing cached. Under the first rules, some of the
cases take many minutes.
"""

import argparse
import time
from collections.abc import Callable
from itertools import accumulate
from random import Random
from typing import Any, NamedTuple

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.memory.consolidation.consolidate import consolidate
from daimon.processors.retrieval.memory.lifecycle.creation import remember
from daimon.processors.retrieval.memory.search.recall import recall
from daimon.processors.retrieval.memory.storage.store import MemoryStore
from daimon.schemas import limits
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Remember
from daimon.schemas.memory import MemorySettings, Query
from daimon.schemas.pad import Pad
from daimon.schemas.times import to_ms
from daimon.state.embeddings.embedder import open_embedder

NOW_MS = to_ms("2024-03-01")
MOOD = Pad(-0.6, 0.8, -0.5)
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aiou"]
WORDS = [a + b + c for a in SYLLABLES for b in SYLLABLES for c in SYLLABLES[:8]]
#: Zipf's law, without the stop words.
SHARES = list(accumulate(1 / (100 + rank) for rank in range(len(WORDS))))
SHORT = 20
#: As many words as the longest text holds.
LONG = limits.TEXT_LENGTH // 7


class Case(NamedTuple):
    golems: int
    memories: int
    words: int
    #: The words of a recall's query, or None to consolidate.
    query_words: int | None
    model: bool = False
    dimension: int = 0
    alike: bool = False


CASES = {
    "recall, 100,000 notes": Case(1, 100_000, SHORT, 6),
    "recall, 20,000 notes, model": Case(1, 20_000, SHORT, 6, model=True),
    "recall, 1,000 longest notes and query": Case(1, 1_000, LONG, LONG),
    "shared recall, 10,000 golems of 10": Case(limits.CLADE_SIZE, 10, SHORT, 6),
    "shared recall, 10,000 golems, longest query": Case(limits.CLADE_SIZE, 1, SHORT, LONG),
    "shared recall, 700 golems of 500": Case(700, 500, SHORT, 6),
    "consolidate, 100,000 notes": Case(1, 100_000, SHORT, None),
    "consolidate, 20,000 notes, model": Case(1, 20_000, SHORT, None, model=True),
    "consolidate, 1,000 longest notes": Case(1, 1_000, LONG, None),
    "consolidate, 5,000 longest vectors": Case(1, 5_000, SHORT, None, dimension=4_096),
    "consolidate, 100,000 duplicates": Case(1, 100_000, SHORT, None, alike=True),
}


def text_of(random: Random, words: int) -> str:
    return " ".join(random.choices(WORDS, cum_weights=SHARES, k=words))


def call_of(case: Case) -> Callable[[], Any]:
    random = Random(0)
    store = MemoryStore(
        Tables(), open_embedder(MemorySettings().model if case.model else "none", None)
    )
    for golem in (f"clade/{number}" for number in range(case.golems)):
        for number in range(case.memories):
            text = text_of(Random(0) if case.alike else random, case.words)
            vector = list(map(float, random.randbytes(case.dimension))) or None
            event = Remember(golem=golem, text=text, valence=0, vector=vector)
            remember(store, golem, str(number), NOW_MS, event, None)
    if case.query_words is None:
        return lambda: consolidate(store, "clade/0", NOW_MS)
    query = Query(text=text_of(random, case.query_words), clade=case.golems > 1)
    return lambda: recall(store, "clade/0", query, MOOD, NOW_MS)


def timed(call: Callable[[], Any]) -> str:
    start = time.process_time()
    try:
        call()
    except InvalidInput:
        return f"refused in {time.process_time() - start:.2f}"
    return f"{time.process_time() - start:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    arguments = parser.parse_args()
    for name, case in CASES.items():
        if arguments.only in name:
            call = call_of(case)
            print(f"{name:46}{timed(call):>18}{timed(call):>18}", flush=True)


if __name__ == "__main__":
    main()
