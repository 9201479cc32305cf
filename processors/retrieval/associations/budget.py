"""A bound on the work of one batch of calls.

It counts steps and not time, so that a replay refuses the same calls on any machine. A step is
about the work of reading one synapse.
"""

from daimon.processors.retrieval.associations.jsonrpc import LIMIT_REACHED, RpcError

#: For the model to embed one name.
EMBEDDING_STEPS = 500


class WorkBudget:
    def __init__(self, steps: float) -> None:
        self._steps = steps
        self._left = steps

    def spend(self, steps: int) -> None:
        """Call it before the work, and before anything changes: it raises if that is too much."""
        self._left -= steps
        if self._left < 0:
            raise RpcError(
                LIMIT_REACHED,
                f"this batch has used up `max_steps` ({self._steps:,}), so this call changed "
                "nothing; send it in another batch, ask for fewer hops, or raise the setting",
            )
