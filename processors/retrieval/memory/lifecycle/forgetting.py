"""How memories are removed: on request, to make room, or by fading."""

from daimon.processors.retrieval.memory.lifecycle.inheritance import descendants, inherited_id
from daimon.processors.retrieval.memory.storage.records import StoredMemory
from daimon.processors.retrieval.memory.storage.store import MemoryStore


def forget(store: MemoryStore, golem: str, *memory_ids: str) -> int:
    """Remove memories, their insights and descendants' copies. Return how many were removed."""
    memories = store.memories(golem)
    # A memory may be long gone while an insight or an heir still quotes it.
    ids = {memories.aliases.get(memory_id, memory_id) for memory_id in memory_ids}
    ids |= {alias for alias, survivor in memories.aliases.items() if survivor in ids}
    erased = remove_with_insights(store, golem, ids)
    copies = ids | {inherited_id(golem, original) for original in ids}
    for heir in descendants(store, golem):
        erased += remove_with_insights(store, heir, copies, inherited_only=True)
    return erased


def remove_with_insights(
    store: MemoryStore, golem: str, ids: set[str], *, inherited_only: bool = False
) -> int:
    """Remove memories and the insights drawn from them. Return how many were removed."""
    memories = store.memories(golem)
    to_remove = {key: memories.entries[key] for key in sorted(ids) if key in memories.entries}
    for insight in memories.insights.values():
        provenance = insight.content.provenance
        if provenance and not ids.isdisjoint(provenance.sources):
            to_remove[insight.id] = insight
    entries = [entry for entry in to_remove.values() if entry.content.lineage or not inherited_only]
    for entry in entries:
        store.remove(entry)
    return len(entries)


def make_room_for_episode(store: MemoryStore, golem: str, now_ms: int) -> None:
    """Drop the faintest episodes. Pinned episodes go only when they outnumber the rest."""
    settings = store.settings
    episodes = store.memories(golem).episodes.values()

    def vividness(entry: StoredMemory) -> float:
        return entry.salience(settings) * entry.retention(settings, now_ms)

    while len(episodes) >= settings.max_episodes:
        pinned = [entry for entry in episodes if entry.stats.pinned]
        unpinned = [entry for entry in episodes if not entry.stats.pinned]
        store.remove(min(pinned if len(pinned) > len(unpinned) else unpinned, key=vividness))


def prune(store: MemoryStore, golem: str, now_ms: int, at_most: int) -> list[str]:
    """Remove faded memories, except pinned or validated ones and, by default, callers' own."""
    settings = store.settings
    faded = [
        entry
        for entry in store.memories(golem).entries.values()
        if (settings.prune_remembered or entry.content.origin != "remembered")
        and not entry.stats.pinned
        and entry.stats.validated <= entry.stats.contradicted
        and entry.confidence * entry.retention(settings, now_ms) < settings.prune_below
    ][:at_most]
    for entry in faded:
        store.remove(entry)
    return [entry.id for entry in faded]


def find_episode(
    store: MemoryStore, golem: str, likely_id: str, at_ms: int, trigger: str | None
) -> str | None:
    """Return the id of the episode that the event at `at_ms` created, or None.

    That is `likely_id`, unless an upgrade renumbered the ticks; then `trigger` and the time find
    the episode. The id of a removed episode is still returned, since an heir may have a copy.
    """
    memories = store.memories(golem)
    likely = memories.entries.get(likely_id)
    if likely and at_ms in (likely.content.ts, likely.stats.first_ms):
        return likely_id
    for entry in memories.episodes.values() if trigger else ():
        tag = entry.content.tag
        if entry.content.ts == at_ms and tag and tag.trigger == trigger:
            return entry.id
    return None if likely else likely_id
