"""Dreams: revisiting emotional memories to take the sting out of them."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import islice

from msgspec.structs import replace

from daimon.processors.fold.sums import add_up
from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.store import Shelf, Store
from daimon.schemas.errors import InvalidInput
from daimon.schemas.memory import Dreamt, Replay
from daimon.schemas.pad import Pad

#: Above this arousal a memory is one that a dream calms.
CHARGED = 0.5
_LOAD_EPISODES = 50
_VALIDATED_STRENGTH = 0.5


def load(shelf: Shelf) -> float:
    recent = list(islice(reversed(shelf.felt.values()), _LOAD_EPISODES))
    return add_up(abs(entry.felt.arousal) for entry in recent) / len(recent) if recent else 0.0


def select(store: Store, golem: str, mood: Pad, now_ms: int) -> list[StoredMemory]:
    """By priority and fit with the mood. The faded and the much dreamt give way to the fresh."""
    settings = store.settings

    def pull(entry: StoredMemory) -> float:
        fit = (1 + mood.cosine(entry.felt)) / 2
        freshness = (1 + entry.retention(settings, now_ms)) / (1 + entry.trace.dream_cycles)
        return entry.priority(settings) * fit * freshness

    return nlargest(settings.dream_episodes, store.shelf(golem).felt.values(), key=pull)


def dream(
    store: Store,
    golem: str,
    mood: Pad,
    now_ms: int,
    ids: Sequence[str] | None,
    validated: Sequence[str],
) -> Dreamt:
    shelf = store.shelf(golem)
    if ids is None:
        entries = select(store, golem, mood, now_ms)
    else:
        # An outside engine takes its time, and some of what it chose may be gone by now.
        entries = list({entry.id: entry for entry in map(shelf.find, ids) if entry}.values())
        if stray := sorted(set(validated) - set(ids)):
            raise InvalidInput(f"{stray[0]!r} is validated but was not dreamt; add it to `ids`")
    confirmed = {entry.id for entry in map(shelf.find, validated) if entry}

    load_before = load(shelf)
    replays = []
    for entry in entries:
        before = entry.felt
        with store.editing(entry) as trace:
            if before.arousal > CHARGED:
                calmer = before.arousal * store.settings.depotentiation
                trace.dreamt_pad = replace(before, arousal=calmer)
            if entry.id in confirmed:
                trace.strength += _VALIDATED_STRENGTH
            trace.dream_cycles += 1
            trace.accessed_ms = max(trace.accessed_ms, now_ms)
        replays.append(Replay(entry.id, entry.content.text, before, entry.felt))
    if replays and golem in store.habits:
        store.habits.edit(golem).brooding = b""
    return Dreamt(replays=replays, load_before=load_before, load_after=load(shelf))
