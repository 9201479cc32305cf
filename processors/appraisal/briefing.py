"""What appraisal chooses for a briefing: the markers that warn, and the beliefs that apply."""

import re

from daimon.processors.appraisal.learning.beliefs import applies
from daimon.processors.appraisal.learning.markers import Markers, Situation
from daimon.schemas.experience import Belief, Marker, verdict_of

_WARNINGS = 3
_BELIEFS = 3
_WORD = re.compile(r"[^\W_]+")


def traits_named(query: str, markers: Markers, golem: str) -> list[str]:
    """The golem's known traits that `query` spells out, for a caller who gives no situation."""
    if not query:
        return []
    words = _words(query)
    known = (marker.key.partition(":") for marker in markers.of(golem))
    traits = (name for kind, _, name in known if kind == "trait")
    return [trait for trait in traits if (own := _words(trait)) and own <= words]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _WORD.findall(text.casefold())}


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
