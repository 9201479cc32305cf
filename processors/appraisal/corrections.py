"""Taking an event back, and undoing a death.

Each event that can be retracted leaves a note of how things stood before it. A retraction goes
through the later ones again from there, so the golem learns what it would have without it.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.appraisal.calls.appraiser import Calls
from daimon.processors.appraisal.calls.forecast import CountedCall
from daimon.processors.appraisal.learning import markers as learning
from daimon.processors.appraisal.learning.markers import Markers, OutcomeHistory, Standing
from daimon.processors.appraisal.market.markets import Markets
from daimon.processors.appraisal.roster import EVERYTHING, Roster
from daimon.processors.fold.dedup import id_hash
from daimon.processors.fold.recent import RecentEntries
from daimon.processors.fold.tables import Tables, by_name
from daimon.schemas.alarms import Alarm, Threat
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Anomaly, Retraction
from daimon.schemas.experience import Marker
from daimon.schemas.records import EventRetracted, KnowledgeRetracted, Revival
from daimon.schemas.settings import MarkerSettings, Settings


class _Effect(Struct, gc=False, array_like=True, tag_field="kind"):
    #: Of its event's id.
    mark: bytes


class Learnt(_Effect, tag=0):
    """A result. `streak`, `markers` and `usual` are as they were before it."""

    signal: float
    #: Whether markers were moved by the signal, as in an interaction, and not toward it.
    is_change: bool
    #: Above 0 if it ended a run of setbacks, and below if it added to one.
    felt: int
    streak: int
    markers: list[Standing]
    pnl_pct: float | None = None
    usual: tuple[int, float] = (0, 0.0)
    #: Set if it also counted as a call of a tool.
    call: CountedCall | None = None


class Alarmed(_Effect, tag=1):
    threat: Threat
    at_ms: int
    #: The word on that danger which stood for the golem before.
    replaced: Alarm | None = None

    def is_behind(self, alarm: Alarm | None) -> bool:
        """Whether `alarm` is the one that this event raised."""
        if alarm is None or alarm.threat != self.threat:
            return False
        return self.at_ms == (alarm.since_ms if alarm.raised_ms is None else alarm.raised_ms)


class Memorised(_Effect, tag=2):
    pass


class Spoke(_Effect, tag=3):
    at_ms: int
    source: str
    traits: list[str]
    wording: bytes | None

    def undone(self, golem: str, event_id: str) -> KnowledgeRetracted:
        return KnowledgeRetracted(
            golem, event_id, self.at_ms, self.source, self.traits, self.wording
        )


Effect = Learnt | Alarmed | Memorised | Spoke


class _BeforeDeath(Struct, gc=False, array_like=True):
    exposures: dict[str, float]
    markers: list[Standing]


class _Relearning:
    """Markers, the usual size and the run of setbacks, taken through results from a start."""

    def __init__(self, start: Learnt, settings: MarkerSettings) -> None:
        self._settings = settings
        self._markers: dict[str, Marker] = {}
        self._touch(start)
        self.streak = start.streak
        self.history = OutcomeHistory(*start.usual) if start.pnl_pct is not None else None

    def _touch(self, result: Learnt) -> list[Marker]:
        for was in result.markers:
            new = Marker(was.key, was.valence, was.confidence, outcomes=was.outcomes)
            self._markers.setdefault(was.key, new)
        return [self._markers[was.key] for was in result.markers]

    def standing(self, key: str) -> Standing:
        return Standing.of(self._markers[key])

    def standings(self) -> list[Standing]:
        return [Standing.of(marker) for marker in self._markers.values()]

    def take(self, result: Learnt) -> Learnt:
        """Gives the note that it would have left."""
        touched = self._touch(result)
        note = replace(result, streak=self.streak, markers=[Standing.of(m) for m in touched])
        if self.history and result.pnl_pct is not None:
            note.usual = (self.history.outcomes, self.history.scale)
            note.signal = learning.weigh_outcome(self.history, result.pnl_pct, self._settings)
        for marker in touched:
            if result.is_change:
                learning.move_by(marker, note.signal, "")
            else:
                learning.move_toward(marker, note.signal, "", self._settings)
        if result.felt:
            self.streak = 0 if result.felt > 0 else self.streak + 1
        return note


class Corrections:
    def __init__(
        self, tables: Tables, roster: Roster, markets: Markets, markers: Markers, calls: Calls
    ) -> None:
        self._calls = calls
        self._roster = roster
        self._markets = markets
        self._markers = markers
        self._effects = RecentEntries[Effect](tables, "effects", Effect)
        self._deaths = tables.open("before_death", _BeforeDeath, by_name)

    def note(self, golem: str, effect: Effect, settings: Settings) -> None:
        self._effects.add(golem, effect, settings.appraisal.retraction_reach)

    def forget_memory(self, golem: str, memory_id: str) -> None:
        """Leave its id to the next memory, or a retraction could not tell which is meant."""
        gone = Memorised(id_hash(memory_id))
        self._effects.replace(golem, [each for each in self._effects.read(golem) if each != gone])

    def take_back_share(self, golem: str, event_id: str) -> Iterator[KnowledgeRetracted]:
        """For a golem that has died or moved, and so can send no retraction."""
        effects, mark = self._effects.read(golem), id_hash(event_id)
        for effect in effects:
            if isinstance(effect, Spoke) and effect.mark == mark:
                self._effects.replace(golem, [each for each in effects if each is not effect])
                yield effect.undone(golem, event_id)
                return

    def drop_texts(self, golem: str) -> None:
        """After a move, memories and shares cannot be retracted: the old name has their texts."""
        effects = self._effects.read(golem)
        self._effects.replace(golem, [e for e in effects if not isinstance(e, Memorised | Spoke)])

    def retract(self, event: Retraction, settings: Settings, *, is_known: bool) -> EventRetracted:
        """`is_known` says whether the golem has lately had an event with that id."""
        name = event.golem
        of = str(event.of)
        reach = settings.appraisal.retraction_reach
        effects = self._effects.read(name)[-reach:]
        places = [place for place, effect in enumerate(effects) if effect.mark == id_hash(of)]
        if len(places) != 1:
            raise InvalidInput(f"`of`: {_why_not(name, of, len(places), reach, is_known=is_known)}")
        effect = effects.pop(places[0])
        golem = self._roster.golems.edit(name)
        retracted = EventRetracted(of, golem.streak, was_memory=isinstance(effect, Memorised))
        if isinstance(effect, Alarmed):
            retracted.restored_alarm = self._replace_alarm(name, effect)
            for later in effects[places[0] :]:
                if isinstance(later, Alarmed) and effect.is_behind(later.replaced):
                    later.replaced = effect.replaced
        elif isinstance(effect, Spoke):
            retracted.knowledge = effect.undone(name, of)
        elif isinstance(effect, Learnt):
            since = effects[places[0] :]
            effects[places[0] :] = self._unlearn(name, of, effect, since, settings.markers)
            golem.profit_pct -= effect.pnl_pct or 0.0
            retracted.streak = golem.streak
            if effect.call:
                self._calls.uncount(name, effect.call, of, settings.markers)
        self._effects.replace(name, effects)
        return retracted

    def _replace_alarm(self, name: str, alarmed: Alarmed) -> Alarm:
        """What now stands. It is dated just after the alarm, so that a later one overrides it."""
        kind, asset = alarmed.threat.kind, alarmed.threat.asset
        at_ms = alarmed.at_ms + 1
        standing = self._markets.standing(name, alarmed.threat, alarmed.at_ms)
        if alarmed.is_behind(standing) and standing:
            at_ms = standing.since_ms + 1
        alarm = Alarm(Threat(kind, asset, 0.0), at_ms, "retracted")
        if earlier := alarmed.replaced:
            raised_ms = earlier.since_ms if earlier.raised_ms is None else earlier.raised_ms
            alarm = replace(earlier, since_ms=max(at_ms, earlier.since_ms), raised_ms=raised_ms)
        self._markets.keep_alarm(Anomaly(golem=name, kind=kind, asset=asset), alarm)
        return alarm

    def _unlearn(
        self,
        name: str,
        event_id: str,
        result: Learnt,
        later: list[Effect],
        settings: MarkerSettings,
    ) -> list[Effect]:
        """Gives the notes of the later events as they would have been."""
        as_it_went = _Relearning(result, settings)
        without = _Relearning(result, settings)
        as_it_went.take(result)
        notes = []
        for effect in later:
            if isinstance(effect, Learnt):
                as_it_went.take(effect)
            notes.append(without.take(effect) if isinstance(effect, Learnt) else effect)
        for was in as_it_went.standings():
            self._markers.correct(name, was, without.standing(was.key), event_id)
        self._markers.correct_history(name, without.history, [was.key for was in result.markers])
        self._roster.golems.edit(name).streak = without.streak
        return notes

    def before_death(self, name: str) -> None:
        fatal = self._markers.standings(name, self._markers.fatal_keys(name))
        self._deaths.put(name, _BeforeDeath(dict(self._roster.golems[name].exposures), fatal))

    def revive(self, name: str, at_ms: int) -> Revival:
        self._roster.revive(name)
        before = self._deaths[name]
        self._deaths.drop(name)
        for asset, exposure in before.exposures.items():
            self._roster.hold(name, asset, exposure)
        now = self._markers.standings(name, [was.key for was in before.markers])
        for is_now, was in zip(now, before.markers, strict=True):
            self._markers.correct(name, is_now, was, "")
        golem = self._roster.golems[name]
        if not before.exposures:
            golem.hedges = None
        return self.catch_up(name, at_ms)

    def missed_alarms(self, name: str, at_ms: int) -> tuple[Alarm, ...]:
        """Those on everything, to go with `catch_up`. Mood drops any that have run out."""
        at_ms = min(at_ms, self._roster.golems[name].active_ms)
        return self._markets.alarms(name, EVERYTHING, at_ms)

    def catch_up(self, name: str, at_ms: int) -> Revival:
        """What a golem that no event could reach must now be told."""
        golem = self._roster.golems[name]
        at_ms = min(at_ms, golem.active_ms)  # An operator's clock must not end the golem's alarms.
        holdings = [self._markets.held(name, asset, at_ms) for asset in golem.exposures]
        if golem.clocks:
            return Revival(holdings, golem.clocks.vitality, golem.clocks.phase)
        return Revival(holdings, 1.0, "thriving")


def _why_not(name: str, of: str, matches: int, reach: int, *, is_known: bool) -> str:
    if matches:
        return f"{matches} events of {name!r} go by {of!r}, since they were sent with no id"
    if is_known:
        return (
            f"{of!r} is too old, was retracted already, or is of a kind that cannot be. A "
            f"retraction reaches the last {reach:,} results, memories, alarms and shares; "
            "correct a position or vitals by sending new ones, and a death with `mortality.revived`"
        )
    return f"{name!r} has no recent event with the id {of!r}"
