"""The order in which the peaks of a life are shown."""

import re

from daimon.schemas.experience import Moment

#: A moment keeps the size of its move or result only in its cause.
_PERCENT = re.compile(r"[-+](\d{1,40}(?:\.\d+)?)%")


def largest_first(peaks: list[Moment]) -> list[Moment]:
    """Feelings have a ceiling, so many peaks tie. Of those, the larger move or result is first."""

    def size(peak: Moment) -> tuple[float, float]:
        percent = _PERCENT.search(peak.cause)
        return peak.intensity * abs(peak.pad.arousal), float(percent[1]) if percent else 0.0

    return sorted(peaks, key=size, reverse=True)
