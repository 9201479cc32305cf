"""What a golem has been told about situations, and how far that moves its gut feeling.

A claim is kept as it was made, and weighed when it is read. So a peer who loses the golem's trust
takes all its earlier claims down with it, and nothing that was heard is mixed into the markers that
the golem's own results left.
"""

from collections.abc import Iterator
from heapq import nsmallest
from math import sqrt

from msgspec import Struct, msgpack
from msgspec.structs import replace

from daimon.processors.contagion.trust import Trust
from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables
from daimon.schemas.experience import VERDICT_THRESHOLD, Gut, Marker, situation_key, verdict_of
from daimon.schemas.moves import HeardClaim
from daimon.schemas.records import FirsthandExperience, KnowledgeRetracted

#: Peers whose claims on one situation are kept.
_VOICES = 4
#: A stranger's word counts as one of the golem's own results, and all voices as at most this many.
_MOST_RESULTS = 3.0
#: What a sure hunch that comes only from similar situations counts as, in results.
_ANALOGY = 0.25
_INHERITED = 0.85
#: No trait holds a control character.
_SEPARATOR = "\x1f"


class Claim(Struct, frozen=True, gc=False, array_like=True):
    source: str
    valence: float
    event_id: str
    at_ms: int


class _Report(Struct, frozen=True, gc=False):
    """All that was heard of one situation, as it bears on the one asked about."""

    key: str
    sources: list[str]
    valence: float
    confidence: float
    #: Its weight, and that of the golem's own experience against it, in results.
    weight: float
    own_results: int


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Claim]).decode


class Hearsay:
    def __init__(self, tables: Tables, trust: Trust) -> None:
        #: By golem and by the situation's sorted traits, the most trusted first.
        self._claims = tables.open_packed("hearsay")
        self._trust = trust

    def hear(self, golem: str, traits: list[str], claim: Claim, limit: int) -> None:
        """A peer has one claim on a situation, its latest, however often it speaks."""
        key = _SEPARATOR.join(sorted(set(traits)))
        held = self._claims.get(golem, {}).get(key)
        claims = [*(_decode(held) if held else ()), claim]
        latest = {each.source: each for each in sorted(claims, key=lambda c: c.at_ms)}
        best = sorted(
            latest.values(), key=lambda c: (-self._trust.credence(golem, c.source), -c.at_ms)
        )
        self._claims.put(golem, key, _encode(best[:_VOICES]))
        self._prune(golem, limit)

    def unhear(self, golem: str, untold: KnowledgeRetracted) -> None:
        key = _SEPARATOR.join(untold.traits)
        if held := self._claims.get(golem, {}).get(key):
            retracted = (untold.source, untold.event_id)
            if left := [c for c in _decode(held) if (c.source, c.event_id) != retracted]:
                self._claims.put(golem, key, _encode(left))
            else:
                self._claims.drop(golem, key)

    def inherit(self, parent: str, child: str, limit: int) -> None:
        """An heir starts with no trust of its own, so the parent's is counted in now."""
        for key, packed in sorted(self._claims.get(parent, {}).items()):
            claims = [
                replace(c, valence=c.valence * _INHERITED * self._trust.weight(parent, c.source))
                for c in _decode(packed)
                if c.source != child and self._trust.credence(parent, c.source) >= VERDICT_THRESHOLD
            ]
            if claims and key not in self._claims.get(child, ()):
                self._claims.put(child, key, _encode(claims))
        self._prune(child, limit)

    def claims(self, golem: str) -> Iterator[tuple[str, Claim]]:
        """Each with the key of its marker."""
        for key, packed in sorted(self._claims.get(golem, {}).items()):
            yield from ((situation_key(key.split(_SEPARATOR)), claim) for claim in _decode(packed))

    def heard(self, golem: str) -> list[HeardClaim]:
        return [
            HeardClaim(key.split(_SEPARATOR), c.source, c.valence, c.event_id, c.at_ms)
            for key, packed in sorted(self._claims.get(golem, {}).items())
            for c in _decode(packed)
        ]

    def markers(self, golem: str) -> Iterator[Marker]:
        for key, packed in sorted(self._claims.get(golem, {}).items()):
            yield from self._weighed(golem, key, packed)

    def colour(self, golem: str, gut: Gut, firsthand: FirsthandExperience) -> Gut:
        """`gut` as hearsay leaves it. A warning goes before a tip, and no tip lifts a warning."""
        reports = [
            report
            for report in self._reports(golem, firsthand)
            if report.valence < 0 or (report.valence > 0 and gut.verdict != "warning")
        ]
        if not reports:
            return gut
        report = min(reports, key=lambda r: (not _warns(r, gut), -abs(_pull(r, gut)), r.key))
        valence = gut.valence + _pull(report, gut)
        agrees = valence * report.valence > 0
        confidence = max(gut.confidence, report.confidence) if agrees else gut.confidence
        verdict = verdict_of(valence, confidence)
        keys = [*gut.markers, report.key] if verdict == gut.verdict else [report.key, *gut.markers]
        return replace(
            gut,
            valence=valence,
            confidence=confidence,
            verdict=verdict,
            markers=list(dict.fromkeys(keys)),
            sources=report.sources,
        )

    def _reports(self, golem: str, firsthand: FirsthandExperience) -> Iterator[_Report]:
        """On the situation or a part of it, and more weakly on one that it is a part of."""
        asked = set(firsthand.traits)
        for key, packed in self._claims.get(golem, {}).items():
            traits = set(key.split(_SEPARATOR))
            common = traits & asked
            if not common or common not in (traits, asked):
                continue
            cover = sqrt(len(common) / len(traits))
            markers = self._weighed(golem, key, packed)
            credence = add_up(marker.confidence for marker in markers)
            yield _Report(
                key=markers[0].key,
                sources=[marker.source for marker in markers if marker.source],
                valence=cover * add_up(m.valence * m.confidence for m in markers) / credence,
                confidence=cover * max(marker.confidence for marker in markers),
                weight=cover * min(_MOST_RESULTS, 2 * credence),
                own_results=max(
                    (count for met, count in firsthand.results if common.issubset(met)), default=0
                ),
            )

    def _weighed(self, golem: str, key: str, packed: bytes) -> list[Marker]:
        return [
            Marker(
                key=situation_key(key.split(_SEPARATOR)),
                valence=claim.valence * self._trust.weight(golem, claim.source),
                confidence=self._trust.credence(golem, claim.source),
                last_ms=claim.at_ms,
                episodes=[(claim.event_id, claim.valence)],
                source=claim.source,
            )
            for claim in _decode(packed)
        ]

    def _prune(self, golem: str, limit: int) -> None:
        """Drop what says least, and of equals the oldest: an eighth at once, to spread the cost."""
        held = self._claims.get(golem, {})
        if len(held) > limit:
            worth = (
                max((abs(m.valence) * m.confidence, m.last_ms, key) for m in markers)
                for key, packed in held.items()
                for markers in [self._weighed(golem, key, packed)]
            )
            for _, _, key in nsmallest(len(held) - limit * 7 // 8, worth):
                self._claims.drop(golem, key)


def _pull(report: _Report, gut: Gut) -> float:
    """How far it moves the valence. A mild warning does not soften a worse hunch, nor a tip dull a
    better one."""
    own = report.own_results + _ANALOGY * gut.confidence
    gap = report.valence - gut.valence
    return gap * report.weight / (report.weight + own) if gap * report.valence > 0 else 0.0


def _warns(report: _Report, gut: Gut) -> bool:
    confidence = max(gut.confidence, report.confidence)
    return verdict_of(gut.valence + _pull(report, gut), confidence) == "warning"
