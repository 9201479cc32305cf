"""The documented score, memory by memory in plain Python, with no index and no shortcut."""

from itertools import groupby
from math import hypot, log, sqrt
from statistics import fmean, pstdev

from daimon.schemas.memory import Memory, Query
from daimon.schemas.pad import NEUTRAL, Pad
from daimon.schemas.times import DAY_MS, MINUTE_MS


def scores(memories: list[Memory], query: Query, mood: Pad, now_ms: int) -> dict[str, float]:
    """With default settings, for given valences and plain words that are their own stems."""
    pool = [memory for memory in memories if _passes(memory, query)]
    if not pool:
        return {}
    bm25 = _bm25(pool, query.text)
    cosines = [_cosine(memory.vector, query.vector) for memory in pool]
    by_words, by_vector = _z(bm25, 1), _z(cosines, 0.05)
    relevance = _z([a + b for a, b in zip(by_words, by_vector, strict=True)], 1)
    gains = _dialogue(pool, relevance, query.text)
    relevance = _z([value + gains.get(n, 0) for n, value in enumerate(relevance)], 1)

    found = {}
    boosts = _boosts(relevance, bm25, cosines)
    for memory, match, boost in zip(pool, relevance, boosts, strict=True):
        half_life_ms = 14 * DAY_MS * memory.strength * (3 if memory.lineage else 1)
        recency = (
            1 if memory.pinned else 0.5 ** (max(0, now_ms - memory.accessed_ms) / half_life_ms)
        )
        congruence = (1 + mood.dot(_feeling(memory)) / max(0.1, mood.magnitude())) / 2
        score = 0.2 * recency + 0.25 * memory.confidence + 0.35 * match + 0.2 * congruence
        score += 0.2 * boost * min(1, mood.magnitude() / 0.25) * _ramp(congruence, 0.33, 0.67)
        found[memory.id] = score + (0.2 * abs(score) if memory.lineage else 0)
    return found


def _passes(memory: Memory, query: Query) -> bool:
    return (
        (query.max_valence is None or memory.valence <= query.max_valence)
        and (query.min_importance is None or memory.confidence >= query.min_importance)
        and (query.since is None or memory.ts >= query.since)
        and (query.kind is None or memory.kind == query.kind)
    )


def _z(values: list[float], floor: float) -> list[float]:
    mean, spread = fmean(values), max(pstdev(values), floor)
    return [(value - mean) / spread for value in values]


def _cosine(a: list[int], b: list[float]) -> float:
    peak = max(map(abs, b))
    b = [round(value / peak * 127) for value in b]
    return sum(x * y for x, y in zip(a, b, strict=True)) / (hypot(*a) * hypot(*b))


def _bm25(pool: list[Memory], text: str) -> list[float]:
    documents = [memory.text.replace(":", "").replace("?", "").split() for memory in pool]
    average = fmean(map(len, documents))

    def term(word: str, document: list[str]) -> float:
        holders, count = sum(word in other for other in documents), document.count(word)
        idf = log(1 + (len(pool) - holders + 0.5) / (holders + 0.5))
        return idf * count * 2.2 / (count + 1.2 * (0.6 + 0.4 * min(3, len(document) / average)))

    return [sum(term(word, document) for word in set(text.split())) for document in documents]


def _dialogue(pool: list[Memory], relevance: list[float], text: str) -> dict[int, float]:
    turns = [n for n, memory in enumerate(pool) if ":" in memory.text]
    chat_of, chat = {}, 0
    for previous, n in zip(turns[:1] + turns, turns, strict=False):
        chat += abs(pool[n].ts - pool[previous].ts) > 30 * MINUTE_MS
        chat_of[n] = chat
    gains = {}
    for _, members in groupby(turns, chat_of.get):
        run = list(members)
        speakers = [pool[n].text.partition(":")[0] for n in run]
        match = [max(0, relevance[n]) for n in run]
        for place, n in enumerate(run if len(set(speakers)) > 1 else ()):
            shares = {
                -2: 0.3,
                -1: 0.75 if "?" in pool[run[place - 1]].text else 0.5,
                1: 0.5,
                2: 0.3,
            }
            offers = [s * match[place + d] for d, s in shares.items() if 0 <= place + d < len(run)]
            gains[n] = max(offers) + 0.4 * max(match) + 2 * (speakers[place] in text.split())
    return gains


def _boosts(relevance: list[float], bm25: list[float], cosines: list[float]) -> list[float]:
    best = max(relevance)
    least = min(sorted(relevance)[-10:][0], 0.8 * best)
    leaders = [n for n, value in enumerate(relevance) if value >= least]
    by_words = _of_best({n: sqrt(bm25[n]) for n in leaders})
    by_meaning = _of_best({n: max(0, cosines[n] - 0.15) for n in leaders})
    match = _of_best({n: by_words[n] + 2 * by_meaning[n] for n in leaders})
    closeness = [_ramp(match.get(n, 0), 0.35, 0.55) for n in range(len(relevance))]
    lowest = min([0, *(value for value, close in zip(relevance, closeness, strict=True) if close)])
    return [1.5 * (best - lowest + 2) * close for close in closeness]


def _of_best(values: dict[int, float]) -> dict[int, float]:
    return {n: value / (max(values.values()) or 1) for n, value in values.items()}


def _ramp(value: float, low: float, high: float) -> float:
    return min(1, max(0, (value - low) / (high - low)))


def _feeling(memory: Memory) -> Pad:
    pad = memory.tag.pad if memory.tag else NEUTRAL
    if memory.tag and pad.magnitude() < 0.1:
        pad = memory.tag.mood
    stance = memory.valence / hypot(memory.valence, 25)
    share = 0.2 * (1 - abs(stance)) / pad.magnitude() if pad.magnitude() >= 0.1 else 0
    return Pad(0.96 * stance, 0, 0.28 * stance).plus(pad, share)
