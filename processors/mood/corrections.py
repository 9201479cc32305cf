"""Mood's part in a retraction and a revival. What a mistake did to the mood is left to fade."""

from msgspec import Struct

from daimon.processors.fold.recent import RecentEntries
from daimon.processors.fold.repeats import id_mark
from daimon.processors.fold.tables import Tables
from daimon.processors.mood.advice.risk import RiskState
from daimon.processors.mood.life.biographer import Biographer
from daimon.processors.mood.mind import Mind
from daimon.schemas.emotions import Feeling
from daimon.schemas.records import Appraised, Logged, Result, Retracted, Revival, Unremembered
from daimon.schemas.settings import Settings

#: A golem's drawdown, the part of it that counts, its recent results and its scale for setbacks.
_Account = tuple[float, float, float, float]


class _Counted(Struct, gc=False, array_like=True):
    """An event that changed the account or may have left an episode, and the account before it."""

    mark: bytes
    tick: int
    at_ms: int
    trigger: str
    before: _Account
    pnl_pct: float | None = None
    felt: float = 0.0


def _account(risk: RiskState) -> _Account:
    return risk.drawdown_pct, risk.counted_drawdown_pct, risk.recent_results, risk.setback_scale


class Corrections:
    def __init__(self, tables: Tables, biographer: Biographer) -> None:
        self._counted = RecentEntries[_Counted](tables, "counted", _Counted)
        self._biographer = biographer

    def note(
        self, golem: str, mind: Mind, item: Appraised, feeling: Feeling, settings: Settings
    ) -> None:
        """Before a result or an alarm is counted."""
        mark, before = id_mark(item.event_id), _account(mind.risk)
        counted = _Counted(mark, mind.next_tick, item.at_ms, item.trigger, before)
        if type(item.detail) is Result:
            counted.pnl_pct = item.detail.pnl_pct
            counted.felt = feeling.signed_intensity
        self._counted.add(golem, counted, settings.appraisal.retraction_reach)

    def retract(
        self, golem: str, mind: Mind, retracted: Retracted, text_key: str | None, settings: Settings
    ) -> list[Logged]:
        """Gives what retrieval is to forget."""
        mind.streak = retracted.streak
        if retracted.was_memory:
            return [Unremembered(golem, retracted.of, text_key=text_key)]
        entries = self._counted.read(golem)
        places = [place for place, each in enumerate(entries) if each.mark == id_mark(retracted.of)]
        if not places:  # It was shared knowledge, or was quarantined here.
            return []
        gone = entries.pop(places[-1])
        risk = mind.risk
        risk.drawdown_pct, risk.counted_drawdown_pct, risk.recent_results, risk.setback_scale = (
            gone.before
        )
        for later in entries[places[-1] :]:
            later.before = _account(risk)
            risk.count_result(later.pnl_pct, later.felt, settings.advice)
        self._counted.replace(golem, entries)
        mind.affect.take_back(gone.tick)
        episode_id = self._biographer.take_back(golem, gone.tick)
        has_twin = any((each.at_ms, each.trigger) == (gone.at_ms, gone.trigger) for each in entries)
        return [Unremembered(golem, episode_id, gone.at_ms, None if has_twin else gone.trigger)]

    def revive(self, golem: str, mind: Mind, revival: Revival) -> None:
        mind.dead = False
        mind.vitality = revival.vitality
        mind.phase = revival.phase
        for asset in mind.risk.holdings.keys() - set(revival.assets):
            mind.risk.let_go(asset)
        if mind.last:
            mind.affect.take_back(mind.last.tick)
            self._biographer.revive(golem, mind.last.tick)
