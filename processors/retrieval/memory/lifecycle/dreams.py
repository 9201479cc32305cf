"""Dreams: revisiting emotional memories to take the sting out of them."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import islice

from msgspec.structs import replace

from daimon.processors.fold.sums import add_up
from daimon.processors.retrieval.memory.storage.golem_memories import GolemMemories
from daimon.processors.retrieval.memory.storage.records import StoredMemory
from daimon.processors.retrieval.memory.storage.store import MemoryStore
from daimon.schemas.errors import InvalidInput
from daimon.schemas.memory import DreamResult, Replay
from daimon.schemas.pad import Pad

#: Above this arousal a memory is one that a dream calms.
_CALMED_ABOVE = 0.5
_LOAD_EPISODES = 50
_VALIDATED_STRENGTH = 0.5


def emotional_load(memories: GolemMemories) -> float:
    recent = list(islice(reversed(memories.emotional.values()), _LOAD_EPISODES))
    return (
        add_up(abs(entry.emotion_pad.arousal) for entry in recent) / len(recent) if recent else 0.0
    )


def select(store: MemoryStore, golem: str, mood: Pad, now_ms: int) -> list[StoredMemory]:
    """By priority and fit with the mood. The faded and the much dreamt give way to the fresh."""
    settings = store.settings

    def dream_score(entry: StoredMemory) -> float:
        fit = (1 + mood.cosine(entry.emotion_pad)) / 2
        freshness = (1 + entry.retention(settings, now_ms)) / (1 + entry.stats.dream_cycles)
        return entry.priority(settings) * fit * freshness

    return nlargest(
        settings.dream_episodes, store.memories(golem).emotional.values(), key=dream_score
    )


def dream(
    store: MemoryStore,
    golem: str,
    mood: Pad,
    now_ms: int,
    ids: Sequence[str] | None = None,
    validated: Sequence[str] = (),
) -> DreamResult:
    memories = store.memories(golem)
    if ids is None:
        entries = select(store, golem, mood, now_ms)
    else:
        # An outside engine takes its time, and some of what it chose may be gone by now.
        entries = list({entry.id: entry for entry in map(memories.find, ids) if entry}.values())
        if stray := sorted(set(validated) - set(ids)):
            raise InvalidInput(f"{stray[0]!r} is validated but was not dreamt; add it to `ids`")
    confirmed = {entry.id for entry in map(memories.find, validated) if entry}

    load_before = emotional_load(memories)
    replays = []
    for entry in entries:
        before = entry.emotion_pad
        with store.editing(entry) as stats:
            if before.arousal > _CALMED_ABOVE:
                calmer = before.arousal * store.settings.depotentiation
                stats.dreamt_pad = replace(before, arousal=calmer)
            if entry.id in confirmed:
                stats.strength += _VALIDATED_STRENGTH
            stats.dream_cycles += 1
            stats.accessed_ms = max(stats.accessed_ms, now_ms)
        replays.append(Replay(entry.id, entry.content.text, before, entry.emotion_pad))
    if replays and golem in store.recall_states:
        store.recall_states.edit(golem).negative_recalls = b""
    return DreamResult(
        replays=replays, load_before=load_before, load_after=emotional_load(memories)
    )
