"""Whether a run is getting nowhere, judged by its last few calls."""

from itertools import takewhile

from daimon.schemas.views import RunStep

STEPS_KEPT = 12

_SAME_RESULT = 4
_SAME_FAILURE = 3
_ALTERNATIONS = 3


def repeats(steps: list[RunStep]) -> int:
    """How many times in a row the latest call has given the same result.

    Polling that makes progress therefore restarts the count. A success with no output counts as 1.
    """
    last = steps[-1]
    if last.ok and last.result is None:
        return 1
    same_call = (s for s in reversed(steps) if (s.tool, s.args) == (last.tool, last.args))
    return len(list(takewhile(lambda step: step == last, same_call)))


def why_stuck(steps: list[RunStep], error: str | None) -> str | None:
    """Say why the run is stuck, or return None. `error` is the latest step's error."""
    last = steps[-1]
    if _alternates(steps):
        other = steps[-2].tool
        both = " and ".join(sorted([other, last.tool]))
        calls = f"two calls of {other}" if other == last.tool else both
        return f"it alternates between {calls}, with the same results"
    if last.ok:
        if repeats(steps) >= _SAME_RESULT:
            return f"the same call of {last.tool} gives the same result again and again"
        return None
    of_tool = (step for step in reversed(steps) if step.tool == last.tool)
    failures = list(takewhile(lambda step: not step.ok, of_tool))
    detail = f": {error}" if error else ""
    if sum(step.result == last.result for step in failures) >= _SAME_FAILURE:
        return f"{last.tool} fails with the same error again and again{detail}"
    if last.args and sum(step.args == last.args for step in failures) >= _SAME_FAILURE:
        return f"the same call of {last.tool} fails again and again{detail}"
    return None


def _alternates(steps: list[RunStep]) -> bool:
    recent = steps[-2 * _ALTERNATIONS :]
    pair = recent[:2]
    is_known = all(step.result or not step.ok for step in pair)
    return recent == pair * _ALTERNATIONS and pair[0] != pair[1] and is_known
