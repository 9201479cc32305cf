"""What a golem's past recalls leave behind: learned weights, contrarian schedule, rumination."""

from math import ceil

from msgspec import Struct, field

from daimon.processors.retrieval.memory.storage.records import PerFactor
from daimon.schemas.memory import Factors, MemorySettings
from daimon.schemas.pad import clamp

#: A mood whose pleasure is nearer to zero than this is neither good nor bad.
MIN_MOOD_PLEASURE = 0.05
_RUMINATING_SHARE = 0.8


class RecallState(Struct, omit_defaults=True):
    #: Each weight's learned change, as a share of its setting.
    drift: PerFactor = (0.0, 0.0, 0.0, 0.0)
    since_contrarian: int = 0
    #: One byte per recent recall: 1 if it returned mostly unpleasant memories in a bad mood.
    negative_recalls: bytes = field(default=b"", name="brooding")

    def weights(self, settings: MemorySettings, *, clade: bool = False) -> Factors:
        emotional = settings.clade_emotional_weight if clade else settings.emotional_weight
        base = settings.recency_weight, settings.importance_weight, settings.relevance_weight
        bound = settings.max_weight_drift
        pairs = zip((*base, emotional), self.drift, strict=True)
        return Factors(*(weight * (1 + clamp(drift, -bound, bound)) for weight, drift in pairs))

    def learn(self, factor_deltas: PerFactor, good: bool, settings: MemorySettings) -> None:
        """Raise the weights of the factors that favoured a useful hit; lower them for a bad hit."""
        step = settings.learning_rate if good else -settings.learning_rate
        bound = settings.max_weight_drift
        self.drift = tuple(
            clamp(drift + step * delta, -bound, bound)
            for drift, delta in zip(self.drift, factor_deltas, strict=True)
        )

    def contrarian_due(self, settings: MemorySettings) -> bool:
        """Space contrarian hits evenly, so that every sliding window has its share of them."""
        needed = ceil(round(settings.contrarian_share * settings.contrarian_window, 9))
        if not needed:
            return False
        spacing = settings.contrarian_window // needed
        return self.since_contrarian + 1 >= spacing or self.ruminating(settings)

    def ruminating(self, settings: MemorySettings) -> bool:
        window = settings.rumination_recalls
        recent = self.negative_recalls[-window:]
        return len(recent) == window and recent.count(1) > _RUMINATING_SHARE * window

    def record_recall(self, was_negative: bool, settings: MemorySettings) -> None:
        recalls = self.negative_recalls + bytes([was_negative])
        self.negative_recalls = recalls[-settings.rumination_recalls :]
