"""The account of a golem's recent results, which a late result or a retraction recounts.

Results are kept in order of time, each with the account as it stood before. A late result is
inserted at its place, a retracted one is removed, and the later ones are counted again.
"""

from math import exp

from msgspec import Struct

from daimon.processors.fold.dedup import id_hash
from daimon.processors.fold.recent import RecentEntries
from daimon.processors.fold.tables import Tables
from daimon.processors.mood.advice.risk import Account, RiskState
from daimon.processors.mood.life.biographer import Biographer, story_pad
from daimon.processors.mood.life.packing import Axes, pack_pad, unpack_pad
from daimon.processors.mood.mind import Mind
from daimon.schemas.emotions import Feeling
from daimon.schemas.pad import Pad
from daimon.schemas.records import (
    ActionResult,
    AppraisedEvent,
    EventRetracted,
    LogRecord,
    MemoryRetracted,
    Revival,
)
from daimon.schemas.settings import AdviceSettings, Settings
from daimon.schemas.times import ERA_MS

#: A late result is put before at most this many newer ones.
_REORDERED = 32


class _Counted(Struct, gc=False, array_like=True):
    """An event that changed the account or may have left an episode, and the account before it."""

    mark: bytes
    tick: int
    at_ms: int
    trigger: str
    before: Account
    #: How far it moved the mood, and `Affect.fading` just afterwards.
    moved: Axes
    fading: float
    #: How a result entered the life's story.
    story: Axes | None = None
    pnl_pct: float | None = None
    felt: float = 0.0
    #: It came too late to be counted at its place in time.
    is_history: bool = False

    def count_in(self, risk: RiskState, settings: AdviceSettings) -> None:
        if self.is_history:
            risk.count_history(self.pnl_pct or 0.0, settings)
        else:
            risk.count_result(self.pnl_pct, self.felt, settings)

    def may_follow(self, at_ms: int) -> bool:
        """Whether a result of that time can be counted before this entry."""
        return self.at_ms > at_ms or self.is_history or not (self.pnl_pct or self.felt)


def _recount(
    risk: RiskState, start: Account, entries: list[_Counted], settings: AdviceSettings
) -> None:
    risk.account = start
    for entry in entries:
        entry.before = risk.account
        entry.count_in(risk, settings)


class Corrections:
    def __init__(self, tables: Tables, biographer: Biographer) -> None:
        self._counted = RecentEntries[_Counted](tables, "counted", _Counted)
        self._biographer = biographer

    def count(
        self,
        golem: str,
        mind: Mind,
        item: AppraisedEvent,
        feeling: Feeling,
        felt: float,
        own_before: Pad,
        settings: Settings,
    ) -> None:
        """Enter a result or an alarm that has just moved the mood from `own_before`.

        `felt` is the signed intensity with which a result counts as a success or a setback.
        """
        risk, affect, at_ms = mind.risk, mind.affect, item.at_ms
        entry = _Counted(
            mark=id_hash(item.event_id),
            tick=mind.next_tick,
            at_ms=at_ms,
            trigger=item.trigger,
            before=risk.account,
            moved=pack_pad(affect.own.plus(own_before, -1)),
            fading=affect.fading,
        )
        keep = settings.appraisal.retraction_reach + _REORDERED
        if type(item.detail) is ActionResult:
            entry.story = pack_pad(story_pad(feeling.pad, feeling.intensity))
            newest_ms = risk.result_ms = (
                at_ms if risk.result_ms is None else max(risk.result_ms, at_ms)
            )
            entry.pnl_pct, entry.felt = item.detail.pnl_pct, felt
            entry.is_history = newest_ms - at_ms > ERA_MS
            if at_ms < newest_ms and not entry.is_history:
                self._insert(golem, risk, entry, keep, settings.advice)
                return
            entry.count_in(risk, settings.advice)
        self._counted.add(golem, entry, keep)

    def _insert(
        self, golem: str, risk: RiskState, late: _Counted, keep: int, settings: AdviceSettings
    ) -> None:
        entries = self._counted.read(golem)
        place = len(entries)
        while place > max(0, len(entries) - _REORDERED) and entries[place - 1].may_follow(
            late.at_ms
        ):
            place -= 1
        # Its true place is out of reach, and a gain that was put here could repay a newer loss.
        is_too_late = place > 0 and entries[place - 1].may_follow(late.at_ms)
        late.is_history = is_too_late and (late.pnl_pct is not None or late.felt > 0)
        start = entries[place].before if place < len(entries) else late.before
        entries.insert(place, late)
        _recount(risk, start, entries[place:], settings)
        self._counted.replace(golem, entries[-keep:])

    def retract(
        self,
        golem: str,
        mind: Mind,
        retracted: EventRetracted,
        text_key: str | None,
        settings: Settings,
    ) -> list[LogRecord]:
        """Gives what retrieval is to forget."""
        mind.streak = retracted.streak
        if retracted.was_memory:
            return [MemoryRetracted(golem, retracted.of, text_key=text_key)]
        entries = self._counted.read(golem)
        places = [place for place, each in enumerate(entries) if each.mark == id_hash(retracted.of)]
        if not places:  # It was shared knowledge, or was quarantined here.
            return []
        gone = entries.pop(places[-1])
        _recount(mind.risk, gone.before, entries[places[-1] :], settings.advice)
        self._counted.replace(golem, entries)
        affect = mind.affect
        affect.own = affect.own.plus(unpack_pad(gone.moved), -exp(gone.fading - affect.fading))
        affect.take_back(gone.tick)
        story = None if gone.story is None else unpack_pad(gone.story)
        episode_id = self._biographer.take_back(golem, mind, gone.tick, story)
        has_twin = any((each.at_ms, each.trigger) == (gone.at_ms, gone.trigger) for each in entries)
        return [MemoryRetracted(golem, episode_id, gone.at_ms, None if has_twin else gone.trigger)]

    def revive(self, golem: str, mind: Mind, revival: Revival) -> None:
        mind.dead = False
        mind.risk.end = None
        mind.vitality = revival.vitality
        mind.phase = revival.phase
        for asset in mind.risk.holdings.keys() - {held.asset for held in revival.holdings}:
            mind.risk.let_go(asset)
        if mind.last:
            mind.affect.take_back(mind.last.tick)
            self._biographer.revive(golem, mind.last.tick)
