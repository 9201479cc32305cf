"""Somatic markers: what outcomes have left on traits, signatures, objects and parameters.

One mechanism serves all four. An experience moves every marker that it touches, and a gut feeling
weighs those that a situation shares with the past, the exact ones most.
"""

from collections.abc import Iterable, Mapping
from heapq import nsmallest
from math import exp, sqrt
from typing import NamedTuple

from msgspec import Struct, json, msgpack
from msgspec.structs import astuple

from daimon.processors.sums import add_up
from daimon.processors.tables import Tables
from daimon.schemas.experience import Lessons, Marker
from daimon.schemas.pad import clamp
from daimon.schemas.settings import MarkerSettings

#: A usual gain is this far up the scale of valence, which leaves room for rare, large ones.
_USUAL = 0.5
_EXACT_WEIGHT = 3.0
_TRAIT_CONFIDENCE = 0.8
_NEIGHBOURS = 5
#: The relative distance between parameters at which a neighbour counts for about a third.
_REACH = 0.2
_STRONG = 0.7
#: A signal this bad, from a loss of about three times the usual size, can be what killed a golem.
_SHOCK = -2.0
_EPISODES_KEPT = 3
_DETAILS_KEPT = 16

ParamValues = Mapping[str, float | bool | str]


class Situation:
    """The keys of the markers that an experience touches."""

    __slots__ = ("exact", "loose", "params", "traits")

    def __init__(
        self, traits: list[str], thing: str | None = None, params: ParamValues | None = None
    ) -> None:
        self.traits, self.params = traits, params
        named = sorted(set(traits))
        each = [f"trait:{trait}" for trait in named]
        #: Those of this very situation, and those shared with others. A lone trait is the former.
        self.exact, self.loose = (
            ([f"signature:{'|'.join(named)}"], each) if len(named) > 1 else (each, [])
        )
        if thing:
            self.exact.append(f"object:{thing}")

    def params_key(self) -> str | None:
        if not self.params:
            return None
        # Rounded, so that nearly equal settings add up to one point.
        plain = {k: f"{v:.2g}" if type(v) is float else v for k, v in sorted(self.params.items())}
        return f"params:{json.encode(plain).decode()}"


class Hunch(NamedTuple):
    valence: float
    confidence: float
    #: The markers behind it, weightiest first.
    markers: list[Marker]


class History(Struct, gc=False, array_like=True):
    outcomes: int = 0
    #: The usual size of an outcome.
    scale: float = 0.0
    #: The keys that the latest setback touched, unless something has gone well since.
    last_hurt: list[str] = []
    #: The keys that name the worst recent shock, and its signal less the gains made since.
    shocked: list[str] = []
    shock: float = 0.0


class _PackedMarker(Struct, gc=False, array_like=True):
    """The fields of `Marker` after its key, in the same order, stored without their names."""

    valence: float
    confidence: float
    familiarity: float
    outcomes: int
    last_ms: int
    episodes: list[tuple[str, float]]
    interactions: dict[str, int]
    associations: dict[str, float]
    params: dict[str, float | bool | str] | None
    inherited_from: str | None


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(_PackedMarker).decode


class Markers:
    """They are held packed, in a sixth of the memory, so each that is read is a copy."""

    def __init__(self, tables: Tables) -> None:
        self._shelves = tables.shelves("markers")
        self._histories = tables.open("marker_history", History)

    def of(self, golem: str) -> list[Marker]:
        return self._find(golem, sorted(self._shelves.get(golem, ())))

    def signal(self, golem: str, pnl_pct: float, settings: MarkerSettings) -> float:
        """An outcome against the golem's own history, uncapped: capped, a rare ruinous loss
        would count no more than a common small one."""
        history = self._history(golem)
        size = pnl_pct / (history.scale or abs(pnl_pct)) if pnl_pct else 0.0
        history.outcomes += 1
        history.scale += max(1 / history.outcomes, 0.02) * (abs(pnl_pct) - history.scale)
        return clamp(_USUAL * size * (settings.loss_aversion if size < 0 else 1.0), -1e3, 1e3)

    def learn(
        self,
        golem: str,
        situation: Situation,
        signal: float,
        episode: tuple[str, int],
        settings: MarkerSettings,
    ) -> None:
        """Move each marker toward `signal`: a running mean at first, then a moving one."""
        touched = self._touch(golem, situation, signal, episode[1], settings)
        for marker in touched:
            rate = max(1 / (marker.outcomes + 1), settings.learning_rate)
            _move(marker, rate * (signal - marker.valence), signal, episode[0])
        self._put_back(golem, touched, settings)

    def interact(
        self,
        golem: str,
        situation: Situation,
        action: str,
        effects: Mapping[str, float],
        episode: tuple[str, int],
        settings: MarkerSettings,
    ) -> float:
        """Move each marker by the weighted sum of `effects`, and return that."""
        change = add_up(settings.weights[name] * size for name, size in effects.items())
        touched = self._touch(golem, situation, change, episode[1], settings)
        for marker in touched:
            if change:
                _move(marker, change, 3 * change, episode[0])
            if action in marker.interactions or len(marker.interactions) < _DETAILS_KEPT:
                marker.interactions[action] = marker.interactions.get(action, 0) + 1
            for name, size in effects.items():
                if name in marker.associations or len(marker.associations) < _DETAILS_KEPT:
                    strength = marker.associations.get(name, 0.0)
                    marker.associations[name] = strength + 0.5 * size * (1 - strength)
        self._put_back(golem, touched, settings)
        return change

    def nudge(self, golem: str, key: str, change: float) -> bool:
        """Move a marker that exists, without making it any surer."""
        if not (found := self._find(golem, [key])):
            return False
        (marker,) = found
        marker.valence = clamp(marker.valence + change)
        self._keep(golem, marker)
        return True

    def hunch(self, golem: str, situation: Situation) -> Hunch:
        if golem not in self._shelves:
            return Hunch(0.0, 0.0, [])
        # A marker, its weight, how much of its valence counts, and the confidence it gives.
        votes = [(m, _EXACT_WEIGHT, 1.0, m.confidence) for m in self._find(golem, situation.exact)]
        known = [marker for marker in self._find(golem, situation.loose) if marker.confidence]
        cover = sqrt(len(known) / len(situation.loose)) if known else 0.0
        votes += [(m, 1.0, cover, _TRAIT_CONFIDENCE * cover * m.confidence) for m in known]
        if params := situation.params:
            tried = self._find(golem, [k for k in self._shelves[golem] if k.startswith("params:")])
            points = ((_distance(params, m.params), m.key, m) for m in tried if m.params)
            # Neighbours' confidence adds up: a tuner may never try the same values twice.
            doubt = 1.0
            for distance, _, marker in nsmallest(_NEIGHBOURS, points):
                near = exp(-((distance / _REACH) ** 2))
                if near > 0.01:
                    doubt *= 1 - near * marker.confidence
                    votes.append((marker, _EXACT_WEIGHT * near, near, 1 - doubt))
        votes = [vote for vote in votes if vote[0].confidence]
        total = add_up(weight * marker.confidence for marker, weight, _, _ in votes)
        if not total:
            return Hunch(0.0, 0.0, [])
        valence = add_up(w * m.confidence * m.valence * share for m, w, share, _ in votes) / total
        votes.sort(key=lambda vote: -abs(vote[0].valence) * vote[1] * vote[0].confidence)
        return Hunch(clamp(valence), max(vote[3] for vote in votes), [vote[0] for vote in votes])

    def brand(self, golem: str) -> None:
        """At death: what hurt last is taken as certain, since it cannot be tested again.

        A shock that was never made good condemns its situation, however well that paid before.
        """
        history = self._histories.get(golem, History())
        for marker in self._find(golem, history.last_hurt):
            if marker.valence < 0:
                marker.confidence = 1.0
                self._keep(golem, marker)
        for marker in self._find(golem, history.shocked if history.shock <= _SHOCK else ()):
            marker.valence, marker.confidence = -1.0, 1.0
            self._keep(golem, marker)

    def inherit(self, parent: str, child: str, settings: MarkerSettings) -> None:
        for heirloom in self.of(parent):
            if heirloom.confidence > _STRONG and heirloom.key not in self._shelves.get(child, ()):
                heirloom.confidence, heirloom.inherited_from = heirloom.confidence / 2, parent
                heirloom.familiarity, heirloom.interactions = 0.0, {}
                # Few enough that the child's own experience can overrule it.
                heirloom.outcomes = 4
                self._keep(child, heirloom)
        self._prune(child, (), settings)

    def lessons(self, golem: str) -> Lessons:
        telling = [marker for marker in self.of(golem) if abs(marker.valence) >= 0.3]
        telling.sort(key=lambda marker: -abs(marker.valence) * marker.confidence)
        sure = [marker for marker in telling if marker.confidence > _STRONG]
        return Lessons(
            learned=[marker for marker in sure if marker.valence > 0][:10],
            got_wrong=[marker for marker in sure if marker.valence < 0][:10],
            suspected=[marker for marker in telling if marker.confidence <= _STRONG][:10],
        )

    def _history(self, golem: str) -> History:
        return self._histories.put(golem, self._histories.get(golem) or History())

    def _touch(
        self, golem: str, situation: Situation, signal: float, at_ms: int, settings: MarkerSettings
    ) -> list[Marker]:
        """The situation's markers, for the caller to move and put back."""
        point = situation.params_key()
        keys = [*situation.exact, *situation.loose, *([point] if point else [])]
        if not settings.enabled or not keys:
            return []
        if signal:
            history = self._history(golem)
            history.last_hurt = keys if signal < 0 else []
            if signal <= min(_SHOCK, history.shock):
                # Not each trait, nor the asset: they are shared with what did no harm.
                history.shocked = [*situation.exact[:1], *([point] if point else [])]
                history.shock = signal
            elif signal > 0:
                history.shock = min(0.0, history.shock + signal)
        known = {marker.key: marker for marker in self._find(golem, keys)}
        touched = [known.get(key) or Marker(key) for key in keys]
        for marker in touched:
            if marker.key == point and situation.params and not marker.params:
                marker.params = dict(sorted(situation.params.items()))
            marker.familiarity += 0.1 * (1 - marker.familiarity)
            marker.last_ms = max(marker.last_ms, at_ms)
        return touched

    def _put_back(self, golem: str, touched: list[Marker], settings: MarkerSettings) -> None:
        for marker in touched:
            self._keep(golem, marker)
        if touched:
            self._prune(golem, (marker.key for marker in touched), settings)

    def _find(self, golem: str, keys: Iterable[str]) -> list[Marker]:
        own = self._shelves.get(golem, {})
        return [Marker(key, *astuple(_decode(own[key]))) for key in keys if key in own]

    def _keep(self, golem: str, marker: Marker) -> None:
        self._shelves.put(golem, marker.key, _encode(astuple(marker)[1:]))

    def _prune(self, golem: str, spared: Iterable[str], settings: MarkerSettings) -> None:
        """Drop those that say least, an eighth at a time so that the cost is spread."""
        own = self._shelves.get(golem, {})
        if len(own) > settings.max_markers:
            worth = (
                (abs(marker.valence) * marker.confidence, marker.last_ms, marker.key)
                for marker in self._find(golem, own.keys() - set(spared))
            )
            for _, _, key in nsmallest(len(own) - settings.max_markers * 7 // 8, worth):
                self._shelves.drop(golem, key)


def _move(marker: Marker, change: float, signal: float, event_id: str) -> None:
    """A first sighting gives confidence 0.3 and a second 0.5; a shock counts for more.
    A result of the other sign takes some away."""
    marker.valence = clamp(marker.valence + change)
    marker.outcomes += 1
    if signal * marker.valence >= 0:
        marker.confidence += (1 - marker.confidence) * 0.3 * clamp(abs(signal), 1.0, 3.0)
    else:
        marker.confidence *= 0.97
    episodes = [(event_id, signal), *marker.episodes]
    marker.episodes = sorted(episodes, key=lambda episode: -abs(episode[1]))[:_EPISODES_KEPT]


def _distance(asked: ParamValues, known: ParamValues) -> float:
    """Relative differences, so that parameters of any unit compare. From 0 to 1."""
    total = 0.0
    for name, a in sorted(asked.items()):
        b = known.get(name)
        if type(a) is float and type(b) is float and a != b:
            total += ((a - b) / (abs(a) + abs(b))) ** 2
        elif a != b:
            total += 1.0
    return sqrt(total / len(asked))
