"""Version 1 merges by similarity, into the earlier memory, and has no bound but its batch."""

import re

from daimon.processors.retrieval.memory import (
    consolidation,
    duplicates,
    forgetting,
    insights,
    words,
)
from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.insights import Similarity
from daimon.processors.retrieval.memory.store import Store
from daimon.schemas.memory import Consolidated

_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)*")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|without)\b|n['\u2019]t\b", re.I)


def consolidate(store: Store, golem: str, now_ms: int) -> Consolidated:
    summary = consolidation.summarise(store, golem)
    batch = consolidation.most_pressing(store, golem)
    merged: dict[str, str] = {}
    formed: list[str] = []
    notes: tuple[str, ...] = ()
    if batch:
        index = store.index(golem)
        notes = consolidation.embed(store, index, index.alive())
        similar = Similarity(index, index.alive(), by_words=bool(notes))
        merged = _merge(store, batch, similar)
        survivors = [entry for entry in batch if entry.id not in merged]
        formed = insights.group(store, golem, survivors, similar, now_ms)
    return Consolidated(
        examined=len(batch),
        merged=merged,
        insights=formed,
        pruned=forgetting.prune(store, golem, now_ms, at_most=None),
        summary=summary,
        notes=notes,
    )


def _merge(store: Store, batch: list[StoredMemory], similar: Similarity) -> dict[str, str]:
    """Fold each memory into an earlier duplicate, or else record how novel it is."""
    index = similar.index
    merged = dict[str, str]()
    # Oldest first, so that a survivor is never absorbed later in the same pass.
    for entry in sorted(batch, key=lambda entry: entry.trace.seq):
        rows, likeness = similar.to(entry)
        earlier = rows < index.row_of[entry.id]
        claim = _claim(entry)
        twins = similar.nearest(
            rows[earlier], likeness[earlier], store.settings.duplicate_similarity
        )
        if twin := next((twin for twin in twins if _claim(twin) == claim), None):
            duplicates.absorb(store, twin, entry)
            merged[entry.id] = twin.id
        else:
            consolidation.note_novelty(store, entry, float(likeness[earlier].max(initial=0)))
    return merged


def _claim(entry: StoredMemory) -> tuple[object, ...]:
    text = entry.content.text
    return (
        duplicates.labels(entry),
        _NUMBER.findall(text),
        len(_NEGATION.findall(text)),
        words.speaker_of(text),
    )
