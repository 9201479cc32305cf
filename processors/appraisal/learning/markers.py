"""Somatic markers: what outcomes have left on traits, signatures, objects and parameters.

One mechanism serves all four. An experience moves every marker that it touches, and a gut feeling
weighs those that a situation shares with the past, the exact ones most. A clade also owns a marker
for each tool, which `calls/` moves.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from heapq import nsmallest
from math import exp, sqrt

from msgspec import Struct, json, msgpack
from msgspec.structs import astuple

from daimon.processors.appraisal.feelings import UsualSize
from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables, by_name
from daimon.schemas.experience import Lessons, Marker, TrackRecord, situation_key
from daimon.schemas.pad import clamp, decay_factor
from daimon.schemas.records import FirsthandExperience
from daimon.schemas.settings import MarkerSettings
from daimon.schemas.texts import TextReference
from daimon.schemas.times import DAY_MS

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
#: Of any call of a tool, against a failed one.
_CALL_WORTH = 0.02
_IDLE_HALF_LIFE_MS = 7 * DAY_MS

ParamValues = Mapping[str, float | bool | str]


class Situation:
    """The keys of the markers that an experience touches."""

    __slots__ = ("exact", "loose", "params", "thing", "traits")

    def __init__(
        self, traits: list[str], thing: str | None = None, params: ParamValues | None = None
    ) -> None:
        self.traits = traits
        self.thing = thing
        self.params = params
        named = sorted(set(traits))
        each = [f"trait:{trait}" for trait in named]
        #: The keys of this very situation, and those that it shares with others.
        self.exact = each
        self.loose: list[str] = []
        if len(named) > 1:
            self.exact = [situation_key(named)]
            self.loose = each
        if thing:
            self.exact.append(f"object:{thing}")

    def all_keys(self) -> list[str]:
        point = self.params_key()
        return [*self.exact, *self.loose, *([point] if point else [])]

    def params_key(self) -> str | None:
        if not self.params:
            return None
        # Rounded, so that nearly equal settings add up to one point.
        plain = {k: f"{v:.2g}" if type(v) is float else v for k, v in sorted(self.params.items())}
        return f"params:{json.encode(plain).decode()}"


class Occasion(Struct, frozen=True, gc=False):
    """The event that an experience came with."""

    event_id: str
    at_ms: int
    withheld: TextReference | None = None
    #: It is history that a move has brought, so the clade must not learn from it.
    is_private: bool = False


class Standing(Struct, frozen=True, gc=False, array_like=True):
    """What results have made of a marker."""

    key: str
    valence: float
    confidence: float
    outcomes: int

    @classmethod
    def of(cls, marker: Marker) -> "Standing":
        return cls(marker.key, marker.valence, marker.confidence, marker.outcomes)


class _Vote(Struct, frozen=True, gc=False):
    """One marker's part in a hunch."""

    marker: Marker
    weight: float
    #: How much of its valence counts.
    share: float
    confidence: float


class Hunch(Struct, frozen=True, gc=False):
    valence: float
    confidence: float
    #: The markers behind it, weightiest first.
    markers: list[Marker]


class OutcomeHistory(Struct, gc=False, array_like=True):
    outcomes: int = 0
    #: The usual size of an outcome.
    scale: float = 0.0
    #: The keys that the latest setback touched, unless something has gone well since.
    last_setback_keys: list[str] = []
    #: The keys that name the worst recent shock, and its signal less the gains made since.
    shock_keys: list[str] = []
    shock: float = 0.0


class _PackedMarker(Struct, gc=False, array_like=True):
    """The fields of `Marker` between its key and its source, in order, without their names."""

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
    #: Left out when it is None.
    record: TrackRecord | None = None


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(_PackedMarker).decode


class Markers:
    """They are held packed, in a sixth of the memory, so each that is read is a copy."""

    def __init__(self, tables: Tables) -> None:
        self._packed = tables.open_packed("markers")
        self._histories = tables.open("marker_history", OutcomeHistory, by_name)

    def of(self, golem: str) -> list[Marker]:
        return self._find(golem, sorted(self._packed.get(golem, ())))

    def find(self, owner: str, key: str) -> Marker | None:
        return next(iter(self._find(owner, [key])), None)

    def store(self, owner: str, marker: Marker, settings: MarkerSettings) -> None:
        self._put_back(owner, [marker], settings)

    def keys(self, owners: Collection[str], *, changed_only: bool) -> list[tuple[str, str]]:
        """Each with its owner: all, or those changed or dropped since the last checkpoint."""
        if changed_only:
            return [(owner, key) for owner, key in self._packed.changed if owner in owners]
        return [(owner, key) for owner in owners for key in self._packed.get(owner, ())]

    def traits(self, golem: str) -> list[str]:
        """Those that it has markers for."""
        keys = self._packed.get(golem, ())
        return sorted(key.removeprefix("trait:") for key in keys if key.startswith("trait:"))

    def with_traits(self, *, changed_only: bool) -> set[str]:
        """The golems that have a marker for a trait, or that have changed or dropped one."""
        keys = self._packed.changed if changed_only else self.keys(self._packed, changed_only=False)
        return {owner for owner, key in keys if key.startswith("trait:")}

    def drop(self, owner: str, key: str) -> None:
        self._packed.drop(owner, key)

    def drop_all(self, owner: str) -> None:
        for key in list(self._packed.get(owner, ())):
            self._packed.drop(owner, key)
        self._packed.pop(owner, None)

    def replace_all(self, golem: str, markers: list[Marker]) -> None:
        self.drop_all(golem)
        for marker in markers:
            self._keep(golem, marker)

    def usual_size(self, golem: str) -> UsualSize:
        history = self._histories.get(golem)
        return UsualSize(history.outcomes, history.scale) if history else UsualSize(0, 0.0)

    def signal(self, golem: str, pnl_pct: float, settings: MarkerSettings) -> float:
        """An outcome against the golem's own history, uncapped: capped, a rare ruinous loss
        would count no more than a common small one."""
        return weigh_outcome(self._history(golem), pnl_pct, settings)

    def standings(self, golem: str, keys: list[str]) -> list[Standing]:
        known = {marker.key: marker for marker in self._find(golem, keys)}
        return [Standing.of(known.get(key) or Marker(key)) for key in keys]

    def fatal_keys(self, golem: str) -> list[str]:
        """Those that `mark_fatal` may change."""
        history = self._histories.get(golem, OutcomeHistory())
        return list(dict.fromkeys([*history.last_setback_keys, *history.shock_keys]))

    def correct(self, golem: str, was: Standing, should_be: Standing, event_id: str) -> None:
        """Move a marker by the difference, so that what else has moved it since still counts."""
        if marker := self.find(golem, was.key):
            marker.valence = clamp(marker.valence + should_be.valence - was.valence)
            confidence = marker.confidence + should_be.confidence - was.confidence
            marker.confidence = clamp(confidence, 0.0, 1.0)
            marker.outcomes += should_be.outcomes - was.outcomes
            marker.episodes = [episode for episode in marker.episodes if episode[0] != event_id]
            if marker.outcomes > 0 or was == should_be:
                self._keep(golem, marker)
            else:
                self._packed.drop(golem, was.key)

    def correct_history(self, golem: str, usual: OutcomeHistory | None, keys: list[str]) -> None:
        """After the result that touched `keys` was retracted, a death is not blamed on it."""
        history = self._history(golem)
        if usual:
            history.outcomes = usual.outcomes
            history.scale = usual.scale
        if history.last_setback_keys == keys:
            history.last_setback_keys = []
        if set(history.shock_keys) <= set(keys):
            history.shock_keys = []
            history.shock = 0.0

    def learn(
        self,
        golem: str,
        situation: Situation,
        signal: float,
        occasion: Occasion,
        settings: MarkerSettings,
    ) -> None:
        """Move each marker toward `signal`: a running mean at first, then a moving one."""
        touched = self._touch(golem, situation, signal, occasion.at_ms, settings)
        for marker in touched:
            move_toward(marker, signal, occasion.event_id, settings)
        self._put_back(golem, touched, settings)

    def interact(
        self,
        golem: str,
        situation: Situation,
        action: str,
        effects: Mapping[str, float],
        occasion: Occasion,
        settings: MarkerSettings,
    ) -> float:
        """Move each marker by the weighted sum of `effects`, and return that."""
        change = add_up(settings.weights[name] * size for name, size in effects.items())
        touched = self._touch(golem, situation, change, occasion.at_ms, settings)
        for marker in touched:
            if change:
                move_by(marker, change, occasion.event_id)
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
        if golem not in self._packed:
            return Hunch(0.0, 0.0, [])
        votes = [
            _Vote(marker, _EXACT_WEIGHT, 1.0, marker.confidence)
            for marker in self._find(golem, situation.exact)
            if marker.confidence
        ]
        known = [marker for marker in self._find(golem, situation.loose) if marker.confidence]
        for marker in known:
            cover = sqrt(len(known) / len(situation.loose))
            votes.append(_Vote(marker, 1.0, cover, _TRAIT_CONFIDENCE * cover * marker.confidence))
        if situation.params:
            votes += self._votes_of_nearby_params(golem, situation.params)
        total = valence = confidence = 0.0
        for vote in votes:
            weight = vote.weight * vote.marker.confidence
            total += weight
            valence += weight * vote.marker.valence * vote.share
            confidence = max(confidence, vote.confidence)
        if not total:
            return Hunch(0.0, 0.0, [])
        votes.sort(
            key=lambda vote: -abs(vote.marker.valence) * vote.weight * vote.marker.confidence
        )
        return Hunch(clamp(valence / total), confidence, [vote.marker for vote in votes])

    def firsthand(self, golem: str, traits: list[str]) -> FirsthandExperience:
        """Its results with exactly these traits, with each alone, and with any set of them."""
        named = sorted(set(traits))
        met = {situation_key(named): named} | {situation_key([trait]): [trait] for trait in named}
        if len(named) > 2:
            present = set(named)
            for key in sorted(self._packed.get(golem, ())):
                kind, _, name = key.partition(":")
                if kind == "signature" and present.issuperset(parts := name.split("|")):
                    met.setdefault(key, parts)
        return FirsthandExperience(
            named, [(met[m.key], m.outcomes) for m in self._find(golem, met)]
        )

    def _votes_of_nearby_params(self, golem: str, params: ParamValues) -> Iterator[_Vote]:
        """Neighbours' confidence adds up, since a tuner may never try the same values twice."""
        tried = self._find(golem, [key for key in self._packed[golem] if key.startswith("params:")])
        points = ((_distance(params, m.params), m.key, m) for m in tried if m.params)
        doubt = 1.0
        for distance, _, marker in nsmallest(_NEIGHBOURS, points):
            near = exp(-((distance / _REACH) ** 2))
            if near > 0.01 and marker.confidence:
                doubt *= 1 - near * marker.confidence
                yield _Vote(marker, _EXACT_WEIGHT * near, near, 1 - doubt)

    def mark_fatal(self, golem: str) -> None:
        """At death, make certain the markers of the last setback: they cannot be tested again.

        The situation of a large loss that was never won back becomes as bad as a marker can be,
        however well it paid before.
        """
        history = self._histories.get(golem, OutcomeHistory())
        for marker in self._find(golem, history.last_setback_keys):
            if marker.valence < 0:
                marker.confidence = 1.0
                self._keep(golem, marker)
        for marker in self._find(golem, history.shock_keys if history.shock <= _SHOCK else ()):
            marker.valence = -1.0
            marker.confidence = 1.0
            self._keep(golem, marker)

    def inherit(self, parent: str, child: str, settings: MarkerSettings) -> None:
        for marker in self.of(parent):
            if marker.confidence > _STRONG and marker.key not in self._packed.get(child, ()):
                marker.confidence = marker.confidence / 2
                marker.inherited_from = parent
                marker.familiarity = 0.0
                marker.interactions = {}
                # Few enough that the child's own experience can overrule it.
                marker.outcomes = 4
                self._keep(child, marker)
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

    def _history(self, golem: str) -> OutcomeHistory:
        return self._histories.put(golem, self._histories.get(golem) or OutcomeHistory())

    def _touch(
        self, golem: str, situation: Situation, signal: float, at_ms: int, settings: MarkerSettings
    ) -> list[Marker]:
        """The situation's markers, for the caller to move and put back."""
        point = situation.params_key()
        keys = situation.all_keys()
        if not settings.enabled or not keys:
            return []
        if signal:
            history = self._history(golem)
            history.last_setback_keys = keys if signal < 0 else []
            if signal <= min(_SHOCK, history.shock):
                # Only its signature and parameters. Single traits and the asset also occur in
                # situations that did no harm.
                history.shock_keys = [*situation.exact[:1], *([point] if point else [])]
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
            self._prune(golem, touched, settings)

    def _find(self, golem: str, keys: Iterable[str]) -> list[Marker]:
        own = self._packed.get(golem, {})
        return [Marker(key, *astuple(_decode(own[key]))) for key in keys if key in own]

    def _keep(self, golem: str, marker: Marker) -> None:
        _, *fields, record, _source = astuple(marker)
        self._packed.put(golem, marker.key, _encode([*fields, record] if record else fields))

    def _prune(self, golem: str, spared: Iterable[Marker], settings: MarkerSettings) -> None:
        """Drop those that say least, an eighth at a time so that the cost is spread."""
        own = self._packed.get(golem, {})
        if len(own) > settings.max_markers:
            others = self._find(golem, own.keys() - {marker.key for marker in spared})
            newest_ms = max((marker.last_ms for marker in others), default=0)
            worth = ((_worth(marker, newest_ms), marker.last_ms, marker.key) for marker in others)
            for _, _, key in nsmallest(len(own) - settings.max_markers * 7 // 8, worth):
                self._packed.drop(golem, key)


def _worth(marker: Marker, newest_ms: int) -> float:
    """How much would be lost with the marker.

    A tool that fails now and then has a valence near 0, although its record is the most useful.
    So a tool's worth is its failures, then its calls, and fades while nobody calls it.
    """
    if marker.record is None:
        return abs(marker.valence) * marker.confidence
    evidence = marker.record.recent_failures + _CALL_WORTH * marker.record.recent_calls
    return evidence * decay_factor(newest_ms - marker.last_ms, _IDLE_HALF_LIFE_MS)


def weigh_outcome(history: OutcomeHistory, pnl_pct: float, settings: MarkerSettings) -> float:
    """Its signal. It is added to `history` too."""
    size = pnl_pct / (history.scale or abs(pnl_pct)) if pnl_pct else 0.0
    history.outcomes += 1
    history.scale += max(1 / history.outcomes, 0.02) * (abs(pnl_pct) - history.scale)
    return clamp(_USUAL * size * (settings.loss_aversion if size < 0 else 1.0), -1e3, 1e3)


def move_toward(marker: Marker, signal: float, event_id: str, settings: MarkerSettings) -> None:
    rate = max(1 / (marker.outcomes + 1), settings.learning_rate)
    _move(marker, rate * (signal - marker.valence), signal, event_id)


def move_by(marker: Marker, change: float, event_id: str) -> None:
    _move(marker, change, 3 * change, event_id)


def _move(marker: Marker, change: float, signal: float, event_id: str) -> None:
    """A first sighting gives confidence 0.3 and a second 0.5; a shock counts for more.
    A result of the other sign takes some away."""
    marker.valence = clamp(marker.valence + change)
    marker.outcomes += 1
    if signal * marker.valence >= 0:
        marker.confidence += (1 - marker.confidence) * 0.3 * clamp(abs(signal), 1.0, 3.0)
    else:
        marker.confidence *= 0.97
    episodes = marker.episodes
    if len(episodes) < _EPISODES_KEPT or abs(signal) >= abs(episodes[-1][1]):
        episodes.insert(0, (event_id, signal))
        episodes.sort(key=lambda episode: -abs(episode[1]))
        del episodes[_EPISODES_KEPT:]


def _distance(pending: ParamValues, known: ParamValues) -> float:
    """Relative differences, so that parameters of any unit compare. From 0 to 1."""
    total = 0.0
    for name, a in sorted(pending.items()):
        b = known.get(name)
        if type(a) is float and type(b) is float and a != b:
            total += ((a - b) / (abs(a) + abs(b))) ** 2
        elif a != b:
            total += 1.0
    return sqrt(total / len(pending))
