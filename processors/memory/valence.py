"""How good or bad a text sounds, as a signed byte."""

from functools import cache
from typing import Any

#: Inclusive ranges that cover the byte without overlap.
BANDS: dict[str, tuple[int, int]] = {
    "strongly_negative": (-128, -50),
    "mildly_negative": (-49, -11),
    "neutral": (-10, 10),
    "mildly_positive": (11, 49),
    "strongly_positive": (50, 127),
}

_SOURCE_BIAS = {"error": -40, "warning": -20, "success": 30, "praise": 55}


@cache
def _analyzer() -> Any:
    from vaderSentiment import vaderSentiment  # type: ignore[import-untyped]

    return vaderSentiment.SentimentIntensityAnalyzer()


def valence_of(text: str, source: str | None = None) -> int:
    """From -128 to 127. A source that is not known adds nothing."""
    score: float = _analyzer().polarity_scores(text[:1000])["compound"]
    return max(-128, min(127, round(127 * score) + _SOURCE_BIAS.get(source or "", 0)))


def band(valence: int) -> str:
    return next(name for name, (_, high) in BANDS.items() if min(valence, 127) <= high)
