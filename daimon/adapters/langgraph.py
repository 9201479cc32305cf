"""A LangGraph node that reports tool results, brings the golem's briefing and routes by tier."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NotRequired

import msgspec
from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.graph import MessagesState
from langgraph.types import Command

from daimon.adapters import _langgraph_calls as calls
from daimon.client.sync import Daimon
from daimon.schemas.errors import InvalidInput

__all__ = ["DaimonNode", "DaimonState", "with_context"]

log = logging.getLogger(__name__)

_QUERY_LENGTH = 2_000

State = Mapping[str, Any]


class DaimonState(MessagesState):
    """Plain values, so any checkpointer can keep them. Each pass replaces them."""

    daimon_advice: NotRequired[dict[str, Any]]
    daimon_memories: NotRequired[list[dict[str, Any]]]
    daimon_prompt: NotRequired[str]
    #: The last tool result that Daimon is known to have.
    daimon_reported: NotRequired[str | None]


def _last_question(state: State) -> str:
    messages = reversed(convert_to_messages(state.get("messages", ())))
    return next((str(m.text) for m in messages if isinstance(m, HumanMessage)), "")


class DaimonNode:
    """Fills the keys of `DaimonState`, then goes to the node in `routes` for tier 0, 1 or 2.

    With no `routes` the graph's own edges apply. `golem` and `query` may read the state; the
    query is the last human message unless given. An outage never stops the graph, and never
    sends it to tier 2.

    Each `ToolMessage` is published once as a `strategy.call`, unless `report_calls` is off.
    Its `user` is the graph's configurable `user_id`.
    """

    def __init__(
        self,
        daimon: Daimon,
        golem: str | Callable[[State], str],
        routes: Sequence[str] | None = None,
        *,
        memories: int = 3,
        query: Callable[[State], str] = _last_question,
        tokens: int = 500,
        report_calls: bool = True,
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
        self._tokens = tokens
        self._report_calls = report_calls

    def __call__(self, state: State, config: RunnableConfig | None = None) -> Command[str]:
        golem = self._golem if isinstance(self._golem, str) else self._golem(state)
        messages = convert_to_messages(state.get("messages", ()))
        reported = state.get("daimon_reported")
        run = None
        events = []
        if self._report_calls:
            configured = (config or {}).get("configurable", {})
            run = calls.run_of(messages, configured.get("thread_id"))
            events = calls.results_after(reported, messages, golem, run, configured.get("user_id"))
        brief = partial(
            self._daimon.brief,
            golem,
            events=events,
            tool=calls.about_to_call(messages),
            run=run,
            tokens=self._tokens,
        )
        try:
            briefing = brief(self._query(state)[:_QUERY_LENGTH], memories=self._memories)
        except InvalidInput as error:  # Nothing was sent.
            log.warning("going on without the memories of %r: %s", golem, error)
            briefing = brief(memories=0)
        update = {
            "daimon_advice": msgspec.to_builtins(briefing.advice),
            "daimon_memories": msgspec.to_builtins(briefing.hits),
            "daimon_prompt": briefing.text,
            # Those that were not delivered go again with the next pass.
            "daimon_reported": events[-1].id if events and briefing.delivered else reported,
        }
        goto = self._routes[briefing.advice.tier] if self._routes else ()
        return Command(update=update, goto=goto)


def with_context(state: State, instructions: str = "") -> list[AnyMessage]:
    """The messages to send to a model: `instructions` and Daimon's block, then the conversation.

    The block stays out of the state's messages, where a stale copy would pile up every turn.
    """
    system = "\n\n".join(filter(None, (instructions, state["daimon_prompt"])))
    return [SystemMessage(system), *state["messages"]]
