"""The order in which the peaks of a life are shown."""

from daimon.schemas.experience import Moment


def largest_first(peaks: list[Moment]) -> list[Moment]:
    """Feelings have a ceiling, so many peaks tie. Of those, the larger move or result is first."""
    return sorted(peaks, key=lambda p: (p.intensity * abs(p.pad.arousal), p.size_pct), reverse=True)
