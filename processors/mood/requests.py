"""Mood's part in requests: gut feelings that fire, briefings, dreams that calm, and testaments."""

from collections.abc import Callable

from msgspec import Raw, json

from daimon.processors.fold.tables import StateTable
from daimon.processors.mood.life.biographer import Biographer
from daimon.processors.mood.mind import Mind
from daimon.processors.mood.moves import add_to_estate
from daimon.processors.mood.ticks import Ticks
from daimon.schemas import causes, requests
from daimon.schemas.briefing import BriefingParts
from daimon.schemas.emotions import UNMOVED, Feeling, gut_feeling
from daimon.schemas.events import clade_of
from daimon.schemas.experience import Gut
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.schemas.records import AppraisedEvent, LogRecord, PendingRequest
from daimon.schemas.scoped import ScopedSettings
from daimon.schemas.views import CORTICAL, EFFORT, View, run_key
from daimon.schemas.wording import Reason


def _just_failed(mind: Mind, run: str | None) -> str:
    """The golem's latest event in words, if that was a failure and not another run's."""
    if mind.last is None:
        return ""
    if mind.last.trigger == "strategy.call":
        has_failed = bool(mind.run and mind.run.streak and run in (None, mind.run.name))
    else:
        has_failed = mind.last.trigger == "strategy.failure"
    return mind.last.cause if has_failed else ""


class MoodRequests:
    def __init__(
        self,
        minds: StateTable[Mind],
        biographer: Biographer,
        ticks: Ticks,
        scoped: ScopedSettings,
        view: Callable[[str], View | None],
    ) -> None:
        self._view = view
        self._minds = minds
        self._biographer = biographer
        self._ticks = ticks
        self._scoped = scoped

    def carry_out(self, pending: PendingRequest) -> list[LogRecord]:
        """Do mood's part of the request, serialize its draft, and return what is to be logged."""
        logged = self._add_to_draft(pending)
        pending.answer, pending.draft = json.encode(pending.draft), None
        return logged

    def _add_to_draft(self, pending: PendingRequest) -> list[LogRecord]:
        name = pending.golem
        mind = self._minds.get(name)
        if pending.repeat or pending.error:
            return []
        if mind is None:
            if isinstance(pending.ask, requests.AskTestament | requests.AskPlaybook):
                pending.error = f"no golem {name!r} has ever had an event"
            return []
        pending.clock_ms = max(mind.affect.at_ms, mind.clock.memory_ms or mind.affect.at_ms)
        pending.mood = mind.mood(pending.clock_ms, self._scoped.of(pending.golem))
        match ask := pending.ask:
            case requests.AskGut(peek=False) if not mind.dead:
                return self._apply_gut_feeling(pending, pending.draft)
            case requests.Brief():
                return self._brief(pending, ask, mind)
            case requests.AskMovedState():
                add_to_estate(pending.draft, name, mind, self._biographer)
            case requests.Dream():
                return self._dream(pending, ask.ids)
            case requests.Forget():
                self._biographer.forget(name, ask.memory)
            case requests.AskTestament() if self._scoped.of(pending.golem).mortality.death_review:
                pending.draft = self._biographer.testament(name, mind, pending.draft)
            case requests.AskTestament():
                pending.error = "`mortality.death_review` is off, so no life is recorded"
        return []

    def _brief(self, pending: PendingRequest, ask: requests.Brief, mind: Mind) -> list[LogRecord]:
        """The gut feeling about a situation fires first, so that the advice shows it."""
        parts: BriefingParts = pending.draft
        parts.error = parts.error or _just_failed(mind, ask.run)
        fires = ask.situation and not ask.only_reads and not mind.dead
        logged = self._apply_gut_feeling(pending, parts.gut) if fires else []
        for name in (CORTICAL + pending.golem, EFFORT + run_key(pending.golem, ask.run)):
            if view := self._view(name):
                parts.views[name] = Raw(json.encode(view))
        return logged

    def _apply_gut_feeling(self, pending: PendingRequest, gut: Gut) -> list[LogRecord]:
        """A warning tightens advice until the next gut feeling or result."""
        fired = gut.verdict in ("warning", "confident")
        if not fired and self._minds[pending.golem].risk.gut_scale == 1:
            return []
        mind = self._minds.edit(pending.golem)
        mind.ceiling = None
        risk = mind.risk
        strength = gut.valence * gut.confidence
        about = gut.markers[0].partition(":")[2][:200] if gut.markers else "something new"
        template = causes.BAD_GUT_FEELING if gut.verdict == "warning" else causes.NO_BAD_GUT_FEELING
        cause = template(about=about)
        tightened = max(self._scoped.of(pending.golem).advice.min_scale, 1 + strength)
        risk.gut_scale = tightened if gut.verdict == "warning" else 1.0
        risk.gut_reason = cause.text
        # It becomes the emotion held but does not pull the mood, or asking twice would count twice.
        row, logged = self._tick(pending, "gut", cause, gut_feeling(strength) if fired else UNMOVED)
        if fired:
            row.marker = about
            row.marker_valence = gut.valence
        return logged

    def _dream(self, pending: PendingRequest, ids: list[str] | None) -> list[LogRecord]:
        left = self._scoped.of(pending.golem).memory.depotentiation
        self._biographer.calm(pending.golem, ids, left)
        affect = self._minds.edit(pending.golem).affect
        excess = max(0.0, affect.own.arousal - affect.baseline.arousal)
        affect.own = affect.own.plus(Pad(arousal=excess), left - 1)
        _, logged = self._tick(pending, "dream", causes.DREAMT(), UNMOVED)
        return logged

    def _tick(
        self, pending: PendingRequest, trigger: str, cause: Reason, feeling: Feeling
    ) -> tuple[Row, list[LogRecord]]:
        """At the golem's own time. The request's is today's, and would end a backtest's past."""
        mind = self._minds[pending.golem]
        at_ms = mind.affect.at_ms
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
        before = mind.mood(at_ms, self._scoped.of(pending.golem))
        return self._ticks.close(pending.golem, mind, item, feeling, before)
