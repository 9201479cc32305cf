"""What a span's attributes mean under OpenTelemetry's GenAI conventions and OpenInference's."""

from typing import Any

from daimon.importers.traces.events import Malformed, as_name
from daimon.importers.traces.otlp import Attributes, OtlpSpan
from daimon.importers.traces.tool_results import content_of, error_text, has_failed, parsed

GOLEM = "daimon.golem"
RUN = "daimon.run"
RUN_OK = "daimon.run.ok"
TASK = "daimon.task"

# Of each of these, the first that a span has counts.
_TOOL = ("gen_ai.tool.name", "tool.name")
_ARGS = ("gen_ai.tool.call.arguments", "input.value")
_OUTPUT = ("gen_ai.tool.call.result", "output.value")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_AGENT = ("gen_ai.agent.name", "agent.name")
_RUN = (RUN, "gen_ai.conversation.id", "session.id")

_USER = ("user.id", "enduser.id")

_OPERATION = "gen_ai.operation.name"
_KIND = "openinference.span.kind"
#: What OpenInference writes for content that it was told to hide.
_HIDDEN = "__REDACTED__"


def _first(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    values = (attributes.get(key) for key in keys)
    return next((value for value in values if value not in (None, _HIDDEN)), None)


def _kind(attributes: Attributes) -> str:
    return str(attributes.get(_KIND)).upper()


def is_call(attributes: Attributes) -> bool:
    operation = attributes.get(_OPERATION)
    return (
        operation == "execute_tool"
        or (operation is None and "gen_ai.tool.name" in attributes)
        or _kind(attributes) == "TOOL"
        # OpenInference gives this kind to a LangChain tool that has `agent` in its name.
        or (_kind(attributes) == "AGENT" and "tool.name" in attributes)
    )


def is_agent(attributes: Attributes) -> bool:
    operation = attributes.get(_OPERATION)
    return operation in ("invoke_agent", "invoke_workflow") or _kind(attributes) == "AGENT"


def named_run(attributes: Attributes) -> str | None:
    return as_name(_first(attributes, _RUN))


def user_of(attributes: Attributes) -> str | None:
    return as_name(_first(attributes, _USER))


def golem_of(attributes: Attributes, clade: str | None = None) -> str:
    """`clade` is that of the sender's key. `daimon.golem` is a whole name, and overrides it."""
    if (named := attributes.get(GOLEM)) is not None:
        if not isinstance(named, str):
            raise Malformed("golem", f"`{GOLEM}` is not text")
        return named
    service = as_name(attributes.get("service.name")) or "unknown_service"
    family, _, service = service.strip("/").rpartition("/")
    agent = as_name(_first(attributes, _AGENT))
    clade = clade or as_name(attributes.get("service.namespace")) or family
    parts = (clade or service, agent) if agent else (clade, service)
    return "/".join(part.replace("/", "-") for part in parts if part)


def call_fields(span: OtlpSpan) -> dict[str, Any]:
    """The fields of a `strategy.call` that one span gives. Raises `Malformed`."""
    output, marked_failed = _unwrapped(parsed(_first(span.attributes, _OUTPUT)))
    failed = span.failed or marked_failed
    error = None
    if failed:
        error = error_text(span.error) or error_text(output)
        error = error or as_name(span.attributes.get("error.type"))
    return {
        "tool": _tool(span),
        "ok": not failed,
        "args": parsed(_first(span.attributes, _ARGS)),
        "output": output,
        "error": error,
        "model": as_name(_first(span.attributes, _MODEL)),
        "duration_ms": span.duration_ms,
        "user": user_of(span.attributes),
    }


def _tool(span: OtlpSpan) -> str:
    tool = _first(span.attributes, _TOOL)
    name = span.fields.get("name")
    if tool is None and _kind(span.attributes) == "TOOL":
        # OpenInference does not require the attribute, and names the span after the tool.
        tool = name
    if not tool or not isinstance(tool, str):
        key = "tool.name" if _KIND in span.attributes else "gen_ai.tool.name"
        raise Malformed("tool", f"`{key}` is missing or not text")
    return tool


def _unwrapped(output: Any) -> tuple[Any, bool]:
    """The result, and whether it is marked as an error that the framework caught.

    LangChain's `ToolMessage` also holds the call's id, which would make equal results differ.
    """
    if not isinstance(output, dict):
        return output, False
    message = output.get("data") or output.get("kwargs") or output
    if isinstance(message, dict) and "tool_call_id" in message and "content" in message:
        return content_of(message["content"]), has_failed({"status": message.get("status")})
    return output, has_failed({"isError": output.get("isError")})
