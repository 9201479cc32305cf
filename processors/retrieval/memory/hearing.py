"""What a peer has said becomes a memory in each listener, and one however often it is said."""

from hashlib import blake2b
from math import floor

from msgspec.structs import replace

from daimon.processors.retrieval.memory.entries import Content, Trace
from daimon.processors.retrieval.memory.store import Store
from daimon.schemas.records import KnowledgeDelivered


def hear(store: Store, told: KnowledgeDelivered) -> None:
    """Its importance is the listener's credence. Of peers who say the same, the best is named."""
    said = "\n".join([*told.traits, " ".join(told.text.split())])
    memory_id = f"heard:{blake2b(said.encode(), digest_size=12).hexdigest()}"
    content = Content(
        text=told.text,
        ts=told.at_ms,
        known_ms=told.at_ms,
        origin="remembered",
        valence=min(127, floor(128 * told.valence)),
        kind="warning" if told.valence < 0 else "tip",
        tags=tuple(told.traits),
        source=told.source,
        heard=True,
    )
    for golem, credence in told.listeners:
        known = store.shelf(golem).find(memory_id)
        if known is None:
            store.add(golem, memory_id, content, Trace(importance=credence, accessed_ms=told.at_ms))
            continue
        with store.editing(known) as trace:
            trace.occurrences += 1
            trace.accessed_ms = max(trace.accessed_ms, told.at_ms)
        is_update = known.content.source == told.source and told.at_ms >= known.content.ts
        if is_update or credence > trace.importance:
            renewed = replace(trace, importance=credence, first_ms=min(known.known_ms, told.at_ms))
            store.renew(known, content, renewed)
