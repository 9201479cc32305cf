"""Mood's part in requests: gut feelings that fire, briefings, dreams that calm, and testaments."""

from collections.abc import Callable

from msgspec import Raw, json

from daimon.processors.fold.tables import StateTable
from daimon.processors.mood.life.recorder import LifeRecorder
from daimon.processors.mood.moves import export_moved_state
from daimon.processors.mood.state import MoodState
from daimon.processors.mood.ticks import TickRecorder
from daimon.schemas import causes, requests
from daimon.schemas.briefing import BriefingParts
from daimon.schemas.emotions import NO_FEELING, Feeling, gut_feeling
from daimon.schemas.events import clade_of
from daimon.schemas.experience import Gut
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.schemas.records import AppraisedEvent, LogRecord, PendingRequest
from daimon.schemas.scoped import ScopedSettings
from daimon.schemas.views import CORTICAL, EFFORT, View, run_key
from daimon.schemas.wording import Reason


def _just_failed(state: MoodState, run: str | None) -> str:
    """The golem's latest event in words, if that was a failure and not another run's."""
    if state.last_row is None:
        return ""
    if state.last_row.trigger == "strategy.call":
        has_failed = bool(state.run and state.run.streak and run in (None, state.run.name))
    else:
        has_failed = state.last_row.trigger == "strategy.failure"
    return state.last_row.cause if has_failed else ""


class MoodRequests:
    def __init__(
        self,
        states: StateTable[MoodState],
        life_recorder: LifeRecorder,
        ticks: TickRecorder,
        scoped: ScopedSettings,
        view: Callable[[str], View | None],
    ) -> None:
        self._view = view
        self._states = states
        self._life_recorder = life_recorder
        self._ticks = ticks
        self._scoped = scoped

    def handle(self, pending: PendingRequest) -> list[LogRecord]:
        """Do mood's part of the request, serialize its draft, and return what is to be logged."""
        logged = self._add_to_draft(pending)
        pending.answer, pending.draft = json.encode(pending.draft), None
        return logged

    def _add_to_draft(self, pending: PendingRequest) -> list[LogRecord]:
        name = pending.golem
        state = self._states.get(name)
        if pending.repeat or pending.error:
            return []
        if state is None:
            if isinstance(pending.ask, requests.AskTestament | requests.AskPlaybook):
                pending.error = f"no golem {name!r} has ever had an event"
            return []
        pending.clock_ms = max(state.affect.at_ms, state.clock.memory_ms or state.affect.at_ms)
        pending.mood = state.mood(pending.clock_ms, self._scoped.of(pending.golem))
        match ask := pending.ask:
            case requests.AskGut(peek=False) if not state.dead:
                return self._apply_gut_feeling(pending, pending.draft)
            case requests.Brief():
                return self._brief(pending, ask, state)
            case requests.AskMovedState():
                export_moved_state(pending.draft, name, state, self._life_recorder)
            case requests.Dream():
                return self._dream(pending, ask.ids)
            case requests.Forget():
                self._life_recorder.forget(name, ask.memory)
            case requests.AskTestament() if self._scoped.of(pending.golem).mortality.death_review:
                pending.draft = self._life_recorder.testament(name, state, pending.draft)
            case requests.AskTestament():
                pending.error = "`mortality.death_review` is off, so no life is recorded"
        return []

    def _brief(
        self, pending: PendingRequest, ask: requests.Brief, state: MoodState
    ) -> list[LogRecord]:
        """The gut feeling about a situation fires first, so that the advice shows it."""
        parts: BriefingParts = pending.draft
        parts.error = parts.error or _just_failed(state, ask.run)
        fires = ask.situation and not ask.only_reads and not state.dead
        logged = self._apply_gut_feeling(pending, parts.gut) if fires else []
        for name in (CORTICAL + pending.golem, EFFORT + run_key(pending.golem, ask.run)):
            if view := self._view(name):
                parts.views[name] = Raw(json.encode(view))
        return logged

    def _apply_gut_feeling(self, pending: PendingRequest, gut: Gut) -> list[LogRecord]:
        """A warning tightens advice until the next gut feeling or result."""
        fired = gut.verdict in ("warning", "confident")
        if not fired and self._states[pending.golem].risk.gut_scale == 1:
            return []
        state = self._states.edit(pending.golem)
        state.ceiling = None
        risk = state.risk
        strength = gut.valence * gut.confidence
        about = gut.markers[0].partition(":")[2][:200] if gut.markers else "something new"
        template = causes.BAD_GUT_FEELING if gut.verdict == "warning" else causes.NO_BAD_GUT_FEELING
        cause = template(about=about)
        tightened = max(self._scoped.of(pending.golem).advice.min_scale, 1 + strength)
        risk.gut_scale = tightened if gut.verdict == "warning" else 1.0
        risk.gut_reason = cause.text
        # It becomes the emotion held but does not pull the mood, or asking twice would count twice.
        row, logged = self._tick(
            pending, "gut", cause, gut_feeling(strength) if fired else NO_FEELING
        )
        if fired:
            row.marker = about
            row.marker_valence = gut.valence
        return logged

    def _dream(self, pending: PendingRequest, ids: list[str] | None) -> list[LogRecord]:
        left = self._scoped.of(pending.golem).memory.depotentiation
        self._life_recorder.calm(pending.golem, ids, left)
        affect = self._states.edit(pending.golem).affect
        excess = max(0.0, affect.own.arousal - affect.baseline.arousal)
        affect.own = affect.own.plus(Pad(arousal=excess), left - 1)
        _, logged = self._tick(pending, "dream", causes.DREAMT(), NO_FEELING)
        return logged

    def _tick(
        self, pending: PendingRequest, trigger: str, cause: Reason, feeling: Feeling
    ) -> tuple[Row, list[LogRecord]]:
        """At the golem's own time. The request's is today's, and would end a backtest's past."""
        state = self._states[pending.golem]
        at_ms = state.affect.at_ms
        item = AppraisedEvent(
            origin=pending.origin,
            event_id=f"{trigger}@{at_ms}",
            trigger=trigger,
            at_ms=at_ms,
            clade=clade_of(pending.golem),
            cause=cause,
            asset=None,
            reactions=[],
        )
        before = state.mood(at_ms, self._scoped.of(pending.golem))
        return self._ticks.record(pending.golem, state, item, feeling, before)
