"""Closing a tick: its row, the alerts that the row calls for, and its place in the golem's life."""

from daimon.processors.mood.advice.portfolio import PortfolioCache
from daimon.processors.mood.alerts.monitor import AlertMonitor
from daimon.processors.mood.alerts.statistics import HELPLESSNESS
from daimon.processors.mood.life.recorder import LifeRecorder
from daimon.processors.mood.rows import next_row
from daimon.processors.mood.state import MoodState
from daimon.schemas.emotions import Feeling, name_mood
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.schemas.records import AppraisedEvent, CaughtEmotion, LogRecord
from daimon.schemas.scoped import ScopedSettings


class TickRecorder:
    def __init__(
        self, alerts: AlertMonitor, life_recorder: LifeRecorder, scoped: ScopedSettings
    ) -> None:
        self._alerts = alerts
        self._life_recorder = life_recorder
        self._scoped = scoped
        self._combiner = PortfolioCache()

    def invalidate(self, name: str) -> None:
        """Drop what is cached for a golem."""
        self._combiner.invalidate(name)

    def record(
        self,
        name: str,
        state: MoodState,
        item: AppraisedEvent | CaughtEmotion,
        feeling: Feeling,
        before: Pad,
    ) -> tuple[Row, list[LogRecord]]:
        """The row, for the caller to add to, and all that goes to the log, starting with it.

        `before` is the mood as it would have been without `item`.
        """
        settings = self._scoped.of(name)
        regime_before = state.last_row.regime if state.last_row else "unknown"
        since_ms = state.last_row.as_of if state.last_row else item.at_ms
        asset = item.asset if isinstance(item, AppraisedEvent) else None
        portfolio = self._combiner.summarize(
            name, state.risk, asset, state.affect.at_ms, settings.advice
        )
        row = next_row(name, state, item, feeling, before, portfolio, settings)
        mood = Pad(row.pleasure, row.arousal, row.dominance)
        logged: list[LogRecord] = [row]
        label = name_mood(mood).mood
        symptoms = state.alert_stats
        was_helpless = symptoms.helpless
        # Without the sense of control: to trade small in a long storm is not to be helpless.
        symptoms.observe(row.tick, row.as_of, row.dominance - state.affect.control, label)
        if symptoms.helpless:
            self._alerts.see("helplessness", name, "it has lost control")
            if not was_helpless:
                row.marker = HELPLESSNESS
                row.marker_valence = -0.8
        if symptoms.is_stuck(row.tick, row.as_of):
            resting = ("neutral", name_mood(state.affect.resting()).mood)
            if label not in resting:
                self._alerts.see("stuck_mood", name, f"it has long been {label}")
        self._alerts.add_row(row, state, portfolio.invested, settings, since_ms)
        logged += self._life_recorder.record(state, row, mood, item, feeling, settings)
        if (
            feeling.intensity
            and settings.mortality.death_review
            and row.trigger.startswith("market.")
            and (row.trigger == "market.regime" or regime_before not in ("unknown", row.regime))
        ):
            self._life_recorder.note_regime_shift(row, feeling, item.cause)
        return row, logged
