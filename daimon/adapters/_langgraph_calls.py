"""A LangGraph conversation's tool results as `strategy.call` events."""

import json
import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from msgspec.structs import replace

from daimon.importers.traces.tool_results import has_failed, starts_with_error
from daimon.schemas.digests import digest
from daimon.schemas.events import NAME_PATTERN, Call
from daimon.schemas.limits import NAME_LENGTH, TEXT_LENGTH

#: Providers' ids of calls are random and longer than this. A shorter one may be a mere count.
_UNIQUE_ID_LENGTH = 20


def run_of(messages: Sequence[BaseMessage], thread_id: object) -> str | None:
    """The run's name: the thread's id, or else the id that LangGraph gave the first message."""
    name = messages[0].id if thread_id is None and messages else thread_id
    return None if name is None else _name(str(name))


def about_to_call(messages: Sequence[BaseMessage]) -> str | None:
    last = messages[-1] if messages else None
    return (
        _name(last.tool_calls[0]["name"])
        if isinstance(last, AIMessage) and last.tool_calls
        else None
    )


def results_after(
    reported: str | None,
    messages: Sequence[BaseMessage],
    golem: str,
    run: str | None,
    user: object = None,
) -> list[Call]:
    """The tool results after the one with the id `reported`, or all if there is no such result.

    A result keeps its id from one pass to the next, so one that is sent again counts once.
    """
    requested: dict[str | None, ToolCall] = {}
    results = []
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            requested |= {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage):
            event_id = _event_id(message, run, index)
            results.append((event_id, message, requested.get(message.tool_call_id)))
            if event_id == reported:
                results.clear()
    made = (_call(event_id, message, request, golem, run) for event_id, message, request in results)
    return [replace(call, user=None if user is None else _name(str(user))) for call in made]


def _event_id(message: ToolMessage, run: str | None, index: int) -> str:
    key = message.tool_call_id
    if len(key) < _UNIQUE_ID_LENGTH:
        key = f"{run}/{message.id or index}/{key}"
    return f"call:{digest(key)}"


def _call(
    event_id: str, message: ToolMessage, request: ToolCall | None, golem: str, run: str | None
) -> Call:
    content = message.content
    output = _encodable(content if isinstance(content, str) else json.dumps(content, default=str))
    text = _encodable(str(message.text))
    # Many tools return their error as text, and so have the status of a success.
    ok = not has_failed({"status": message.status}, text, guess=starts_with_error)
    return Call(
        id=event_id,
        golem=golem,
        tool=_name(message.name or (request and request["name"]) or "unknown"),
        ok=ok,
        run=run,
        args=json.dumps(request["args"], default=str) if request else None,
        output=output if ok else None,
        error=None if ok else text[:TEXT_LENGTH],
    )


def _name(text: str) -> str:
    """`text` if it is a valid name in an event, and otherwise its hash."""
    fits = len(text) <= NAME_LENGTH and re.match(NAME_PATTERN, text) and _encodable(text) == text
    return text if fits else str(digest(text))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
