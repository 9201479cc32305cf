"""Chain-of-Emotion: a model may refine what the rules felt, but not contradict the facts."""

from msgspec.structs import replace

from daimon.processors.mood.mind import Mind
from daimon.schemas.emotions import UNMOVED, Feeling
from daimon.schemas.log import Grounding
from daimon.schemas.records import Claimed
from daimon.schemas.settings import AppraisalSettings, Settings
from daimon.schemas.times import MINUTE_MS


def weigh_claim(
    mind: Mind, claimed: Claimed, cause: str, settings: Settings
) -> tuple[Grounding, Feeling, str]:
    """What becomes of a model's claim: the verdict, the feeling to log, and its cause.

    The rules' own emotion has been felt already, so a claim that is turned down changes nothing.
    """
    affect = mind.affect
    claim = claimed.feeling
    if settings.appraisal.mode == "rule_based":
        return "ignored", UNMOVED, "appraisal is by rules alone"
    if claim is None:
        return "unreadable", UNMOVED, cause
    recent_ms = 2 * settings.mood.emotion_half_life_minutes * MINUTE_MS
    ruled = mind.ruled[0] if mind.ruled and affect.at_ms - mind.ruled[1] <= recent_ms else None
    if reason := _objection(claim, claimed.trigger, ruled, settings.appraisal):
        return "overridden", UNMOVED, f"the model's {claim.emotion} was overridden: {reason}"
    if ruled:  # The claim takes the place of the rules' emotion, and does not add to it.
        affect.own = affect.own.plus(ruled.pad, -settings.mood.pull * ruled.salience)
        affect.intensity = 0.0
        mind.ruled = None
    feeling = UNMOVED if claim.emotion == "neutral" or not claim.intensity else claim
    feeling = replace(feeling, goal=ruled.goal if ruled else "task")
    affect.pull(feeling, settings.mood)
    return "accepted", feeling, cause


def _objection(
    claim: Feeling, trigger: str, ruled: Feeling | None, settings: AppraisalSettings
) -> str | None:
    """Why the rules' result stands, or None if the claim may replace it.

    `ruled` is what the rules made of the event that the claim is about, if there was one.
    """
    if not settings.grounding_validation:
        return None
    if not trigger:
        return "it names no trigger"
    if ruled is None:
        return "no recent event could have triggered it"
    if (distance := claim.pad.distance(ruled.pad)) > settings.grounding_distance:
        return f"it is {distance:.2f} from the rules' {ruled.emotion}"
    if claim.emotion == "joy" and ruled.pad.pleasure <= 0:
        return "joy needs something to have gone well"
    if claim.emotion == "fear" and ruled.pad.pleasure >= 0 and ruled.goal != "survival":
        return "fear needs something to have gone badly"
    if claim.emotion == "surprise" and ruled.emotion != "surprise" and ruled.intensity < 0.3:
        return "surprise needs something unexpected"
    return None
