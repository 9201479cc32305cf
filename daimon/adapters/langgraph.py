"""A LangGraph node that routes by tier and brings the golem's context and memories."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NotRequired

import msgspec
from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage, convert_to_messages
from langgraph.graph import MessagesState
from langgraph.types import Command

from daimon.client.sync import Daimon
from daimon.processors.mood.advice.prompt import safe_line
from daimon.schemas.errors import DaimonError, InvalidInput
from daimon.schemas.memory import Hit

__all__ = ["DaimonNode", "DaimonState", "with_context"]

log = logging.getLogger(__name__)

_QUERY_LENGTH = 2_000
_MEMORY_LENGTH = 500

State = Mapping[str, Any]


class DaimonState(MessagesState):
    """Plain values, so any checkpointer can keep them. Each pass replaces them."""

    daimon_advice: NotRequired[dict[str, Any]]
    daimon_memories: NotRequired[list[dict[str, Any]]]
    daimon_prompt: NotRequired[str]


def _last_question(state: State) -> str:
    messages = reversed(convert_to_messages(state.get("messages", ())))
    return next((str(m.text) for m in messages if isinstance(m, HumanMessage)), "")


class DaimonNode:
    """Fills the keys of `DaimonState`, then goes to the node in `routes` for tier 0, 1 or 2.

    With no `routes` the graph's own edges apply. `golem` and `query` may read the state; the
    query is the last human message unless given. An outage never stops the graph, and never
    sends it to tier 2.
    """

    def __init__(
        self,
        daimon: Daimon,
        golem: str | Callable[[State], str],
        routes: Sequence[str] | None = None,
        *,
        memories: int = 3,
        query: Callable[[State], str] = _last_question,
    ) -> None:
        if not isinstance(daimon, Daimon):
            raise InvalidInput("pass a `Daimon`; under `ainvoke` LangGraph runs it on a thread")
        if routes is not None and (isinstance(routes, str) or len(routes) != 3):
            raise InvalidInput(f"`routes` is {routes!r}; name three nodes, for tiers 0, 1 and 2")
        self._daimon = daimon
        self._golem = golem
        self._routes = routes
        self._memories = memories
        self._query = query

    def __call__(self, state: State) -> Command[str]:
        golem = self._golem if isinstance(self._golem, str) else self._golem(state)
        advice = self._daimon.advise(golem)
        # In an outage a recall would only wait out its timeout.
        hits = [] if advice.status == "unavailable" else self._recall(golem, state)
        lines = [self._daimon.context(golem, learned=True)]
        lines += [f"<memory>{safe_line(hit.text, _MEMORY_LENGTH)}</memory>" for hit in hits]
        update = {
            "daimon_advice": msgspec.to_builtins(advice),
            "daimon_memories": msgspec.to_builtins(hits),
            "daimon_prompt": "\n".join(lines),
        }
        return Command(update=update, goto=self._routes[advice.tier] if self._routes else ())

    def _recall(self, golem: str, state: State) -> list[Hit]:
        if not self._memories or not (text := self._query(state)[:_QUERY_LENGTH]).strip():
            return []
        try:
            return list(self._daimon.recall(golem, text, self._memories))
        except DaimonError as error:
            log.warning("going on without the memories of %r: %s", golem, error)
            return []


def with_context(state: State, instructions: str = "") -> list[AnyMessage]:
    """The messages to send to a model: `instructions` and Daimon's block, then the conversation.

    The block stays out of the state's messages, where a stale copy would pile up every turn.
    """
    system = "\n\n".join(filter(None, (instructions, state["daimon_prompt"])))
    return [SystemMessage(system), *state["messages"]]
