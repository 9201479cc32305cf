"""Chain-of-Emotion: a model may refine what the rules felt, but not contradict the facts."""

from msgspec.structs import replace

from daimon.processors.mood.mind import Mind
from daimon.schemas import causes
from daimon.schemas.emotions import UNMOVED, Feeling
from daimon.schemas.log import Grounding
from daimon.schemas.records import EmotionClaimed
from daimon.schemas.settings import AppraisalSettings, Settings
from daimon.schemas.times import MINUTE_MS
from daimon.schemas.wording import Reason


def weigh_claim(
    mind: Mind, claimed: EmotionClaimed, cause: Reason, settings: Settings
) -> tuple[Grounding, Feeling, Reason]:
    """What becomes of a model's claim: the verdict, the feeling to log, and its cause.

    The rules' own emotion has been felt already, so a claim that is turned down changes nothing.
    """
    affect = mind.affect
    claim = claimed.feeling
    if settings.appraisal.mode == "rule_based":
        return "ignored", UNMOVED, causes.IGNORED_REFLECTION()
    if claim is None:
        return "unreadable", UNMOVED, cause
    recent_ms = 2 * settings.mood.emotion_half_life_minutes * MINUTE_MS
    by_rules = (
        mind.by_rules[0] if mind.by_rules and affect.at_ms - mind.by_rules[1] <= recent_ms else None
    )
    if objection := _objection(claim, claimed.trigger, by_rules, settings.appraisal):
        cause = causes.OVERRIDDEN_REFLECTION(emotion=claim.emotion, objection=objection)
        return "overridden", UNMOVED, cause
    if by_rules:  # The claim takes the place of the rules' emotion, and does not add to it.
        affect.own = affect.own.plus(by_rules.pad, -settings.mood.pull * by_rules.salience)
        affect.intensity = 0.0
        mind.by_rules = None
    feeling = UNMOVED if claim.emotion == "neutral" or not claim.intensity else claim
    feeling = replace(feeling, goal=by_rules.goal if by_rules else "task")
    affect.pull(feeling, settings.mood)
    affect.alert(feeling)
    return "accepted", feeling, cause


def _objection(
    claim: Feeling, trigger: str, by_rules: Feeling | None, settings: AppraisalSettings
) -> str | None:
    """Why the rules' result stands, or None if the claim may replace it.

    `by_rules` is what the rules made of the event that the claim is about, if there was one.
    """
    if not settings.grounding_validation:
        return None
    if not trigger:
        return "it names no trigger"
    if by_rules is None:
        return "no recent event could have triggered it"
    if (distance := claim.pad.distance(by_rules.pad)) > settings.grounding_distance:
        return f"it is {distance:.2f} from the rules' {by_rules.emotion}"
    if claim.emotion == "joy" and by_rules.pad.pleasure <= 0:
        return "joy needs something to have gone well"
    if claim.emotion == "fear" and by_rules.pad.pleasure >= 0 and by_rules.goal != "survival":
        return "fear needs something to have gone badly"
    if claim.emotion == "surprise" and by_rules.emotion != "surprise" and by_rules.intensity < 0.3:
        return "surprise needs something unexpected"
    return None
