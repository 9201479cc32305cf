"""Beliefs and the rolling text: what a model may suggest, and never dictate."""

from collections.abc import Iterable

from msgspec import Struct

from daimon.processors.tables import Tables
from daimon.schemas.experience import Belief
from daimon.schemas.records import Noted

MAX_BIAS = 0.1
_TEXT_LENGTH = 1_000
_BELIEFS_KEPT = 32
_EVIDENCE_KEPT = 20
#: They keep a belief modest until there is real evidence.
_IMAGINED_COUNTEREXAMPLES = 3
_BELIEFS_SHOWN = 3


class Creed(Struct, gc=False, array_like=True):
    beliefs: dict[str, Belief] = {}
    text: str = ""


def weigh(belief: Belief, supporting: Iterable[str], opposing: Iterable[str]) -> None:
    """Add evidence. An event counts once, and confidence follows from the evidence alone."""
    pro, con = belief.evidence, belief.counter_evidence
    for side, events in ((pro, supporting), (con, opposing)):
        for event_id in events:
            if event_id not in pro and event_id not in con:
                side.append(event_id)
                # The share in favour, then a moving one, so that old support can be outlived.
                seen = min(len(pro) + len(con), _EVIDENCE_KEPT) + _IMAGINED_COUNTEREXAMPLES
                belief.confidence += ((side is pro) - belief.confidence) / seen
        del side[:-_EVIDENCE_KEPT]


class Beliefs:
    def __init__(self, tables: Tables) -> None:
        self._creeds = tables.open("creeds", Creed)

    def of(self, golem: str) -> Creed:
        return self._creeds.get(golem) or Creed()

    def about(self, golem: str, traits: list[str]) -> list[Belief]:
        beliefs = self._creeds[golem].beliefs.values() if golem in self._creeds else ()
        return [b for b in beliefs if b.traits and b.bias and set(b.traits) <= set(traits)]

    def test(self, golem: str, traits: list[str], signal: float, event_id: str) -> Noted | None:
        """A result is evidence for or against every belief about its situation."""
        if not signal or not (beliefs := self.about(golem, traits)):
            return None
        self._creeds.edit(golem)
        for belief in beliefs:
            agrees = (signal > 0) == (belief.bias > 0)
            weigh(belief, [event_id] * agrees, [event_id] * (not agrees))
        return self.noted(golem)

    def hold(self, golem: str, belief: Belief) -> None:
        beliefs = self._creeds.put(golem, self.of(golem)).beliefs
        beliefs[belief.id] = belief
        if len(beliefs) > _BELIEFS_KEPT:
            others = (other for other in beliefs.values() if other is not belief)
            del beliefs[min(others, key=lambda other: other.confidence).id]

    def append(self, golem: str, text: str) -> None:
        creed = self._creeds.put(golem, self.of(golem))
        creed.text = f"{creed.text} {text.strip()}".strip()[-_TEXT_LENGTH:]

    def noted(self, golem: str) -> Noted:
        creed = self.of(golem)
        best = sorted(creed.beliefs.values(), key=lambda belief: -belief.confidence)
        shown = [f"{belief.confidence:.0%}: {belief.text}" for belief in best[:_BELIEFS_SHOWN]]
        return Noted(golem, shown, creed.text)
