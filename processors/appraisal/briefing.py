"""What appraisal chooses for a briefing: the markers that warn, and the beliefs that apply."""

from daimon.processors.appraisal.learning.beliefs import applies
from daimon.processors.appraisal.learning.markers import Markers, Situation
from daimon.schemas.experience import Belief, Marker, verdict_of

_WARNINGS = 3
_BELIEFS = 3


def warnings(markers: Markers, golem: str, situation: Situation) -> list[Marker]:
    """The worst first. One that only the same events have moved would say the same again."""
    chosen: list[Marker] = []
    for marker in markers.hunch(golem, situation).markers:
        is_bad = verdict_of(marker.valence, marker.confidence) == "warning"
        if is_bad and not any(_same_history(marker, other) for other in chosen):
            chosen.append(marker)
    return chosen[:_WARNINGS]


def _same_history(one: Marker, other: Marker) -> bool:
    return bool(one.episodes) and (one.outcomes, one.episodes) == (other.outcomes, other.episodes)


def apt_beliefs(beliefs: list[Belief], situation: Situation) -> list[Belief]:
    """Those about this situation, then the general ones. With nothing to go by, the surest."""
    if not situation.exact:
        return sorted(beliefs, key=lambda belief: -belief.confidence)[:_BELIEFS]
    apt = [belief for belief in beliefs if _is_general(belief) or applies(belief, situation)]
    return sorted(apt, key=lambda belief: (_is_general(belief), -belief.confidence))[:_BELIEFS]


def _is_general(belief: Belief) -> bool:
    return not (belief.traits or belief.trait_filters)
