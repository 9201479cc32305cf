"""A bound on the work of one request.

Work is counted in steps and not timed, so that a replay stops at the same point on any machine.
"""

from collections.abc import Callable

from daimon.schemas.errors import InvalidInput


class WorkBudget:
    def __init__(self, steps: int, error: Callable[[int], InvalidInput]) -> None:
        self._steps = self._left = steps
        self._error = error

    def spend(self, steps: int) -> None:
        """Raise `error(budget)` if the budget is exceeded. Call this before changing any state."""
        self._left -= steps
        if self._left < 0:
            raise self._error(self._steps)
