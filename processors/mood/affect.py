"""A golem's emotion, mood and personality, and how a feeling changes them."""

from math import log

from msgspec import Struct

from daimon.schemas import reasons
from daimon.schemas.emotions import Emotion, Feeling, describe
from daimon.schemas.log import Trend
from daimon.schemas.outputs import Recent
from daimon.schemas.pad import NEUTRAL, Pad, clamp, decay_factor
from daimon.schemas.settings import ContagionSettings, MoodSettings
from daimon.schemas.times import HOUR_MS, MINUTE_MS

RECENT_KEPT = 8
_DOMINANCE = Pad(dominance=1.0)
_LN_2 = log(2)


class Affect(Struct, gc=False, array_like=True):
    baseline: Pad
    #: The golem's own mood at `at_ms`, the time of its latest own event.
    own: Pad
    at_ms: int
    #: The last mood sent as a MoodUpdate.
    reported: Pad
    emotion_ms: int
    #: What it caught, held apart so that it fades by itself and is never passed on.
    caught: Pad = NEUTRAL
    caught_ms: int = 0
    emotion: Emotion = "neutral"
    intensity: float = 0.0
    pad: Pad = NEUTRAL
    #: The held emotion in words, with its cause.
    reason: str = ""
    #: The tick at which it took up that emotion.
    held_tick: int = 0
    #: The arousal of recent events other than prices, which fades like an emotion.
    alertness: float = 0.0
    curiosity: float = 0.0
    recent: list[Recent] = []
    #: The dominance that comes of how much it may risk. It lasts as long as its causes do.
    control: float = 0.0
    #: Grows as time and later feelings wear `own` away. What is left of an earlier change to `own`
    #: is `exp` of the difference.
    log_decay: float = 0.0

    def relax(self, at_ms: int, settings: MoodSettings) -> None:
        """Let time pass. An idle golem needs no timer, and a late event never rewinds time."""
        elapsed_ms = at_ms - self.at_ms
        if elapsed_ms <= 0:
            return
        slow = decay_factor(elapsed_ms, settings.half_life_hours * HOUR_MS)
        self.at_ms = at_ms
        self.own = self.baseline.toward(self.own, slow)
        self.log_decay += _LN_2 * elapsed_ms / (settings.half_life_hours * HOUR_MS)
        self.curiosity *= slow
        self.decay_emotion(at_ms, settings)

    def decay_emotion(self, at_ms: int, settings: MoodSettings) -> None:
        """Fade the emotion alone. A catch does this without moving the golem's own clock."""
        fast = decay_factor(
            abs(at_ms - self.emotion_ms), settings.emotion_half_life_minutes * MINUTE_MS
        )
        self.emotion_ms = at_ms
        self.intensity *= fast
        self.alertness *= fast

    def pull(self, feeling: Feeling, settings: MoodSettings) -> None:
        """A discrete event draws the mood toward its emotion, as far as it is salient."""
        share = settings.pull * feeling.salience
        self.own = self.own.toward(feeling.pad, share)
        self.log_decay -= log(max(1 - share, 1e-9))
        if feeling.emotion in ("surprise", "anticipation"):
            self.curiosity += 3 * min(share, 1 / 3) * (1 - self.curiosity)

    def alert(self, feeling: Feeling) -> None:
        self.alertness = max(self.alertness, feeling.intensity * feeling.pad.arousal)

    def update_emotion(
        self, feeling: Feeling, cause: str, tick: int, settings: MoodSettings
    ) -> Emotion | None:
        """Take up the emotion if it clearly outdoes the one held; returns one that was let go.

        The margin on the way in and the lower bar on the way out keep noise from flipping it.
        """
        was = self.emotion
        margin = settings.shift_margin
        bar = self.intensity + margin if feeling.emotion != was else self.intensity
        # A dying golem's acceptance replaces whatever it felt, however strong.
        if feeling.intensity and (feeling.intensity >= bar or feeling.goal == "legacy"):
            self.emotion = feeling.emotion
            self.intensity = feeling.intensity
            self.pad = feeling.pad
            emotion = describe(feeling.emotion, feeling.intensity)
            self.reason = reasons.EMOTION(emotion=emotion, cause=cause).text
            self.held_tick = tick
        elif self.intensity < margin / 2:
            self.emotion = "neutral"
            self.intensity = 0.0
            self.reason = ""
        return None if self.emotion == was else was

    def retract(self, tick: int) -> None:
        """Drop the emotion of that tick, also as the one held if it still is."""
        self.recent = [felt for felt in self.recent if felt.tick != tick]
        if self.held_tick == tick:
            self.intensity = 0.0
            self.alertness = 0.0

    def note(self, recent: Recent) -> None:
        self.recent.append(recent)
        del self.recent[:-RECENT_KEPT]

    def mood(self, at_ms: int, settings: MoodSettings, contagion: ContagionSettings) -> Pad:
        """Own and caught feeling together, at `at_ms` or the golem's own time if that is later."""
        own = self.own
        if at_ms > self.at_ms:
            left = decay_factor(at_ms - self.at_ms, settings.half_life_hours * HOUR_MS)
            own = self.baseline.toward(own, left)
        else:
            at_ms = self.at_ms
        if self.control:
            own = own.plus(_DOMINANCE, self.control)
        if not (self.caught.pleasure or self.caught.arousal):
            return own
        return own.plus(self.caught, self._caught_left(at_ms, contagion))

    def resting(self) -> Pad:
        """The mood that is left when every feeling has faded."""
        return self.baseline.plus(_DOMINANCE, self.control) if self.control else self.baseline

    def caught_arousal(self, at_ms: int, settings: ContagionSettings) -> float:
        arousal = self.caught.arousal
        return arousal * self._caught_left(at_ms, settings) if arousal else 0.0

    def catch(
        self, now: Pad, sender: Pad, weight: float, at_ms: int, settings: ContagionSettings
    ) -> bool:
        """Move from the mood `now` toward `sender`, never in dominance. True if the cap held it."""
        left = self.caught.scaled(self._caught_left(at_ms, settings))
        arousal = left.arousal + weight * settings.arousal * (sender.arousal - now.arousal)
        pleasure = left.pleasure + weight * settings.pleasure * (sender.pleasure - now.pleasure)
        self.caught = Pad(
            clamp(pleasure), clamp(arousal, -settings.arousal_cap, settings.arousal_cap)
        )
        self.caught_ms = at_ms
        return arousal > settings.arousal_cap

    def _caught_left(self, at_ms: int, settings: ContagionSettings) -> float:
        # In both directions: when siblings' histories are run one after another, what was
        # caught from the end of one must not colour the start of the next.
        return decay_factor(abs(at_ms - self.caught_ms), settings.half_life_hours * HOUR_MS)

    def report(self, mood: Pad, settings: MoodSettings) -> Trend | None:
        """The trend, if a MoodUpdate is due. Measured from the last one, so slow drift counts."""
        if mood.distance(self.reported) <= settings.report_distance:
            return None
        change = mood.pleasure - self.reported.pleasure
        self.reported = mood
        return "improving" if change > 0.05 else "declining" if change < -0.05 else "stable"
