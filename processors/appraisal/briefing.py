"""What appraisal chooses for a briefing: the markers that warn, and the beliefs that apply."""

from daimon.processors.appraisal.learning.beliefs import applies
from daimon.processors.appraisal.learning.markers import Markers, Situation
from daimon.schemas.experience import Belief, Marker, verdict_of

_WARNINGS = 3
_BELIEFS = 3


def warnings(markers: Markers, golem: str, situation: Situation) -> list[Marker]:
    """The strongest warnings, skipping a marker that the same events as another have formed."""
    chosen: list[Marker] = []
    for marker in markers.estimate(golem, situation).markers:
        is_bad = verdict_of(marker.valence, marker.confidence) == "warning"
        if is_bad and not any(_same_history(marker, other) for other in chosen):
            chosen.append(marker)
    return chosen[:_WARNINGS]


def _same_history(one: Marker, other: Marker) -> bool:
    return bool(one.episodes) and (one.outcomes, one.episodes) == (other.outcomes, other.episodes)


def relevant_beliefs(beliefs: list[Belief], situation: Situation) -> list[Belief]:
    """Matching beliefs, then general ones. For an empty situation, the most confident."""
    if not situation.exact:
        return sorted(beliefs, key=lambda belief: -belief.confidence)[:_BELIEFS]
    relevant = [belief for belief in beliefs if _is_general(belief) or applies(belief, situation)]
    return sorted(relevant, key=lambda belief: (_is_general(belief), -belief.confidence))[:_BELIEFS]


def _is_general(belief: Belief) -> bool:
    return not (belief.traits or belief.trait_filters)
