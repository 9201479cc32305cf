"""Chain-of-Emotion: a model may refine what the rules felt, but not contradict the facts."""

from daimon.schemas.emotions import Feeling
from daimon.schemas.settings import AppraisalSettings


def objection(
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
