"""How memories go: on request, to make room, or by fading."""

from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.inheritance import descendants, heirloom_id
from daimon.processors.retrieval.memory.store import Store


def forget(store: Store, golem: str, *memory_ids: str) -> int:
    """Remove memories, their insights and descendants' copies, and count what went."""
    shelf = store.shelf(golem)
    # A memory may be long gone while an insight or an heir still quotes it.
    ids = {shelf.aliases.get(memory_id, memory_id) for memory_id in memory_ids}
    ids |= {alias for alias, survivor in shelf.aliases.items() if survivor in ids}
    erased = erase(store, golem, ids)
    copies = ids | {heirloom_id(golem, original) for original in ids}
    for heir in descendants(store, golem):
        erased += erase(store, heir, copies, inherited_only=True)
    return erased


def erase(store: Store, golem: str, ids: set[str], *, inherited_only: bool = False) -> int:
    """Remove these memories and the insights drawn from them, and count what went."""
    shelf = store.shelf(golem)
    doomed = {key: shelf.entries[key] for key in sorted(ids) if key in shelf.entries}
    for insight in shelf.insights.values():
        provenance = insight.content.provenance
        if provenance and not ids.isdisjoint(provenance.sources):
            doomed[insight.id] = insight
    entries = [entry for entry in doomed.values() if entry.content.lineage or not inherited_only]
    for entry in entries:
        store.remove(entry)
    return len(entries)


def make_room_for_episode(store: Store, golem: str, now_ms: int) -> None:
    """Drop the faintest episodes. Pinned ones may fill half of the room, and go only beyond it."""
    settings = store.settings
    episodes = store.shelf(golem).episodes.values()

    def vividness(entry: StoredMemory) -> float:
        return entry.salience(settings) * entry.retention(settings, now_ms)

    while len(episodes) >= settings.max_episodes:
        pinned = [entry for entry in episodes if entry.trace.pinned]
        unpinned = [entry for entry in episodes if not entry.trace.pinned]
        store.remove(min(pinned if len(pinned) > len(unpinned) else unpinned, key=vividness))


def prune(store: Store, golem: str, now_ms: int, at_most: int | None) -> list[str]:
    """Remove what has faded, sparing the pinned, the proven and, by default, callers' memories."""
    settings = store.settings
    faded = [
        entry
        for entry in store.shelf(golem).entries.values()
        if (settings.prune_remembered or entry.content.origin != "remembered")
        and not entry.trace.pinned
        and entry.trace.validated <= entry.trace.contradicted
        and entry.confidence * entry.retention(settings, now_ms) < settings.prune_below
    ][:at_most]
    for entry in faded:
        store.remove(entry)
    return [entry.id for entry in faded]
