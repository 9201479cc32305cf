"""Closing a tick: its row, the alerts that the row calls for, and its place in the golem's life."""

from daimon.processors.mood.advice.holdings import Combiner
from daimon.processors.mood.alerts.monitor import Monitor
from daimon.processors.mood.alerts.symptoms import HELPLESSNESS
from daimon.processors.mood.life.biographer import Biographer
from daimon.processors.mood.mind import Mind
from daimon.processors.mood.rows import next_row
from daimon.schemas.emotions import Feeling, name_mood
from daimon.schemas.log import Row
from daimon.schemas.pad import Pad
from daimon.schemas.records import AppraisedEvent, CaughtEmotion, LogRecord
from daimon.schemas.scoped import ScopedSettings


class Ticks:
    def __init__(self, alerts: Monitor, biographer: Biographer, scoped: ScopedSettings) -> None:
        self._alerts = alerts
        self._biographer = biographer
        self._scoped = scoped
        self._combiner = Combiner()

    def forget(self, name: str) -> None:
        """Drop what is cached for a golem."""
        self._combiner.forget(name)

    def close(
        self,
        name: str,
        mind: Mind,
        item: AppraisedEvent | CaughtEmotion,
        feeling: Feeling,
        before: Pad,
    ) -> tuple[Row, list[LogRecord]]:
        """The row, for the caller to add to, and all that goes to the log, starting with it.

        `before` is the mood as it would have been without `item`.
        """
        settings = self._scoped.of(name)
        regime_before = mind.last.regime if mind.last else "unknown"
        since_ms = mind.last.as_of if mind.last else item.at_ms
        asset = item.asset if isinstance(item, AppraisedEvent) else None
        holdings = self._combiner.combine(
            name, mind.risk, asset, mind.affect.at_ms, settings.advice
        )
        row = next_row(name, mind, item, feeling, before, holdings, settings)
        mood = Pad(row.pleasure, row.arousal, row.dominance)
        logged: list[LogRecord] = [row]
        label = name_mood(mood).mood
        symptoms = mind.symptoms
        was_helpless = symptoms.helpless
        # Without the sense of control: to trade small in a long storm is not to be helpless.
        symptoms.observe(row.tick, row.as_of, row.dominance - mind.affect.control, label)
        if symptoms.helpless:
            self._alerts.see("helplessness", name, "it has lost control")
            if not was_helpless:
                row.marker = HELPLESSNESS
                row.marker_valence = -0.8
        if symptoms.is_stuck(row.tick, row.as_of):
            resting = ("neutral", name_mood(mind.affect.resting()).mood)
            if label not in resting:
                self._alerts.see("stuck_mood", name, f"it has long been {label}")
        self._alerts.note_row(row, mind, holdings.invested, settings, since_ms)
        logged += self._biographer.record(mind, row, mood, item, feeling, settings)
        if (
            feeling.intensity
            and settings.mortality.death_review
            and row.trigger.startswith("market.")
            and (row.trigger == "market.regime" or regime_before not in ("unknown", row.regime))
        ):
            self._biographer.note_regime_shift(row, feeling, item.cause)
        return row, logged
