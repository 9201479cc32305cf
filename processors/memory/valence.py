"""Text valence, under the name that the documentation gives users."""

from daimon.processors.valence.score import band, valence_of

__all__ = ["band", "valence_of"]
