"""How memories are made: by a caller, or by an event intense enough to leave an episode."""

from collections.abc import Sequence
from itertools import islice

from daimon.processors.retrieval.memory import forgetting, spaces
from daimon.processors.retrieval.memory.entries import Content, StoredMemory, Trace, quantised
from daimon.processors.retrieval.memory.store import Store
from daimon.processors.retrieval.memory.words import person_speaking
from daimon.processors.valence.lean import lean_of
from daimon.processors.valence.score import valence_of
from daimon.schemas.events import Remember
from daimon.schemas.memory import EmotionalTag
from daimon.schemas.times import DAY_MS, MINUTE_MS

_FLASHBULB_INTENSITY = 0.5
_FLASHBULB_IMPORTANCE = 0.9
#: Within the cooldown, an experience is new only if it is this much more intense.
_ESCALATION = 0.1
_RECENT_EPISODES = 32


def remember(
    store: Store, golem: str, memory_id: str, at_ms: int, event: Remember, tag: EmotionalTag | None
) -> StoredMemory:
    vector = None if event.vector is None else quantised(event.vector)
    shelf = store.shelf(golem)
    spaces.check_memory(shelf, golem, memory_id, vector)
    valence = valence_of(event.text, event.source) if event.valence is None else event.valence
    content = Content(
        text=event.text,
        ts=at_ms,
        known_ms=at_ms,
        origin="remembered",
        valence=valence,
        kind=event.kind,
        tags=tuple(dict.fromkeys(event.tags or ())),
        source=event.source,
        user=event.user,
        tag=tag,
        vector=vector,
        lean=lean_of(event.text, valence) if event.valence is None else None,
    )
    if memory_id in shelf.entries:
        forgetting.erase(store, golem, {memory_id})
    importance = store.settings.default_importance
    intense = abs(valence) >= store.settings.flashbulb_valence
    if intense and event.valence is not None:
        # The caller has chosen it, so it is not rationed.
        trace = _flashbulb(at_ms, importance)
    else:
        # In conversation, "wow, amazing!" is good manners and not news.
        intense = intense and not (valence > 0 and person_speaking(event.text))
        trace = _first_trace(store, golem, at_ms, intense or _arousing(store, tag), importance)
    if event.importance is not None:
        trace.importance = event.importance
    return store.add(golem, memory_id, content, trace)


def episode(
    store: Store,
    golem: str,
    memory_id: str,
    at_ms: int,
    text: str,
    tag: EmotionalTag,
    traits: Sequence[str],
) -> StoredMemory | None:
    tags = tuple(sorted(set(traits)))
    if store.shelf(golem).find(memory_id) or _repeats(store, golem, at_ms, tag, tags):
        return None
    content = Content(
        text=text,
        ts=at_ms,
        known_ms=at_ms,
        origin="episode",
        valence=round(127 * tag.pad.pleasure),
        kind="episode",
        tags=tags,
        tag=tag,
    )
    forgetting.make_room_for_episode(store, golem, at_ms)
    trace = _first_trace(store, golem, at_ms, _arousing(store, tag), tag.intensity)
    return store.add(golem, memory_id, content, trace)


def _repeats(
    store: Store, golem: str, at_ms: int, tag: EmotionalTag, tags: tuple[str, ...]
) -> bool:
    """A crash is one experience, however many prices report it."""
    cooldown_ms = store.settings.episode_cooldown_minutes * MINUTE_MS
    recent = islice(reversed(store.shelf(golem).episodes.values()), _RECENT_EPISODES)
    return any(
        abs(at_ms - content.ts) < cooldown_ms
        and content.tag
        and (content.tag.trigger, content.tag.emotion) == (tag.trigger, tag.emotion)
        and content.tags == tags
        and tag.intensity < content.tag.intensity + _ESCALATION
        for content in (entry.content for entry in recent)
    )


def _arousing(store: Store, tag: EmotionalTag | None) -> bool:
    return (
        tag is not None
        and tag.pad.arousal > store.settings.flashbulb_arousal
        and tag.intensity >= _FLASHBULB_INTENSITY
    )


def _first_trace(store: Store, golem: str, at_ms: int, intense: bool, importance: float) -> Trace:
    """Pins an intense memory, while the day's allowance lasts."""
    if intense:
        totals = store.totals(golem)
        today = [pinned_ms for pinned_ms in totals.flashbulbs_ms if at_ms - pinned_ms < DAY_MS]
        if len(today) < store.settings.flashbulbs_per_day:
            totals.flashbulbs_ms = (*today, at_ms)
            return _flashbulb(at_ms, importance)
    return Trace(importance=importance, accessed_ms=at_ms)


def _flashbulb(at_ms: int, importance: float) -> Trace:
    return Trace(importance=max(importance, _FLASHBULB_IMPORTANCE), accessed_ms=at_ms, pinned=True)
