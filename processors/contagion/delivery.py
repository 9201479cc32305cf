"""Deliver shared knowledge to its listeners, as a forecast to score, a claim and a memory."""

from daimon.processors.contagion.hearsay import Hearsay, PeerClaim
from daimon.processors.contagion.trust import Forecast, Trust
from daimon.schemas.records import AppraisedEvent, KnowledgeDelivered, KnowledgeShared
from daimon.schemas.scoped import ScopedSettings
from daimon.schemas.texts import PLACEHOLDER

#: A text of less valence than this claims nothing.
_MIN_CLAIM_VALENCE = 0.1


def deliver(
    trust: Trust,
    hearsay: Hearsay,
    item: AppraisedEvent,
    shared: KnowledgeShared,
    listeners: list[str],
    scoped: ScopedSettings,
) -> list[KnowledgeDelivered]:
    """Update trust and hearsay. Return the memory for retrieval to store, if there is one."""
    source = shared.source or item.reactions[0].golem
    traits = sorted(set(shared.traits))
    text = shared.text or ""
    text_key = item.text_key if text else None
    words = f"{PLACEHOLDER}{text_key}" if text_key else item.cause.text
    valence = shared.read_valence if shared.valence is None else shared.valence
    is_claim = shared.valence is not None or bool(traits and abs(valence) >= _MIN_CLAIM_VALENCE)
    claim = PeerClaim(source, valence, item.event_id, item.at_ms)
    forecast = Forecast(valence > 0, traits, item.at_ms) if is_claim and valence else None
    for name in listeners:
        trust.record_message(name, source, words, forecast)
        if is_claim and traits and (settings := scoped.of(name).markers).enabled:
            hearsay.add(name, traits, claim, settings.max_markers)
    if not text and traits and valence:
        text = f"Expect things to go {'well' if valence > 0 else 'badly'} with {', '.join(traits)}"
    if not text or not listeners:
        return []
    weighted = [(name, trust.confidence_in(name, source)) for name in listeners]
    return [
        KnowledgeDelivered(
            item.origin, item.at_ms, source, text, valence, traits, weighted, text_key
        )
    ]
