"""The rules of contagion in version 1, where later versions differ."""

from daimon.processors.contagion.trust import Forecast, Trust
from daimon.processors.contagion.variants import Variants
from daimon.schemas.records import Appraised, Shared


def _hear_if_caught(trust: Trust, item: Appraised, shared: Shared, receivers: list[str]) -> None:
    """Words are lost in a cooldown, and a peer's forecast replaces its last, on any subject."""
    forecast = Forecast(shared.valence > 0, shared.traits, item.at_ms) if shared.valence else None
    for name in receivers:
        trust.hear(name, item.reactions[0].golem, item.cause, forecast, about=[])


VARIANTS = Variants(
    tell=lambda trust, hearsay, item, shared, listeners, scoped: [],
    after_catching=_hear_if_caught,
)
