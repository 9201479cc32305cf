"""How good or bad a text sounds, as a signed byte."""

from math import sqrt

from daimon.processors.fold.sums import add_up
from daimon.processors.valence.lexicon import phrases
from daimon.processors.valence.rules import weigh
from daimon.processors.valence.vocabulary import SOURCE_BIAS
from daimon.schemas.errors import InvalidInput

#: Inclusive ranges that cover the byte without overlap.
BANDS: dict[str, tuple[int, int]] = {
    "strongly_negative": (-128, -50),
    "mildly_negative": (-49, -11),
    "neutral": (-10, 10),
    "mildly_positive": (11, 49),
    "strongly_positive": (50, 127),
}

#: Sets the scale: one warning or success is mild, one outage or breakthrough is strong.
_SOFTNESS = 30
_BIAS = {name: bias for bias, names in SOURCE_BIAS.items() for name in phrases(names)}


def valence_of(text: str, source: str | None = None) -> int:
    """Return -128 to 127, in time linear in the length of `text`.

    A `source` such as `error`, `tool_error` or `praise` shifts the result. Any other adds nothing.
    """
    weights = weigh(text)
    total = add_up(weights)
    # The divisor grows with the number of sentences, or every long text would be extreme.
    score = 128 * total / sqrt(total * total + _SOFTNESS * max(1, len(weights)))
    return max(-128, min(127, round(score) + _bias(source or "")))


def band(valence: int) -> str:
    """Return the name of the band that contains `valence`."""
    for name, (low, high) in BANDS.items():
        if low <= valence <= high:
            return name
    raise InvalidInput(f"valence is {valence}, but must be a whole number from -128 to 127")


def _bias(source: str) -> int:
    parts = "".join(char if char.isalpha() else " " for char in source.lower()).split()
    return next((_BIAS[part] for part in reversed(parts) if part in _BIAS), 0)
