"""Decides whether a tool call failed, for message logs, spans and the LangGraph adapter."""

import json
import re
from collections.abc import Callable
from typing import Any

#: Only at the start: a file or search result that merely mentions an error is no failure.
_ERROR_OPENING = re.compile(
    r"""(?:observation:)?[\s\[(<*#❌]*+(?:
      (?:(?:tool|api|http|mcp|execution|validation|runtime|internal)[ _](?:use_|call[ _])?)?
        error\b(?![ -](?:rates?|counts?|logs?|handling|budget|free|codes)\b)
    | [\w.]{0,80}(?:error|exception)[:(]
    | (?:fatal|failed|failure):
    | failed\ to\b
    | an\ (?:unexpected\ )?(?:error|exception)\ (?:has\ )?occurred
    | (?:tool|command|execution|request)\ (?:call\ |execution\ )?failed\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
#: As the shells of coding agents report it, on a line of its own.
_EXIT_CODE = re.compile(
    r"^\[?(?:<returncode>|exit code:? |(?:process|(?:the )?command) (?:exited|finished|completed) "
    r"with (?:exit )?code )(-?\d{1,9})",
    re.IGNORECASE | re.MULTILINE,
)
_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION_LINE = re.compile(r"^[\w.]+(?::.*)?$", re.MULTILINE)
_EXIT_CODE_KEYS = ("exit_code", "exitCode", "returncode", "return_code")
#: How much of each end of an output is searched for an exit code.
_EDGE_CHARS = 300


def parsed(value: Any) -> Any:
    """The object or array that JSON text stands for, so that spacing does not change a hash."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def content_of(content: Any) -> Any:
    """A result as text if it is only blocks of text, and as an object if that text is JSON."""
    if isinstance(content, list) and content:
        texts = [_block_text(block) for block in content]
        if None not in texts:
            content = "\n".join(map(str, texts))
    return parsed(content)


def _block_text(block: Any) -> str | None:
    if not (isinstance(block, dict) and str(block.get("type")).endswith("text")):
        return None
    text = block.get("text", block.get("content"))
    return text if isinstance(text, str) else None


def starts_with_error(text: str) -> bool:
    return text.lstrip()[:6].lower() == "error:"


def looks_failed(output: Any) -> bool:
    """Guess from the output alone: an exit code, an opening error message or an error field."""
    if isinstance(output, str):
        if exit_code := _EXIT_CODE.search(f"{output[:_EDGE_CHARS]}\n{output[-_EDGE_CHARS:]}"):
            return int(exit_code[1]) != 0
        return output.lstrip().startswith(_TRACEBACK) or bool(_ERROR_OPENING.match(output.lstrip()))
    if not isinstance(output, dict):
        return False
    details = output["metadata"] if isinstance(output.get("metadata"), dict) else {}
    exit_codes = [part.get(key) for part in (output, details) for key in _EXIT_CODE_KEYS]
    return (
        any(output.get(key) for key in ("error", "is_error", "isError"))
        or any(output.get(key) is False for key in ("ok", "success"))
        or output.get("status") == "error"
        or any(isinstance(code, int) and code != 0 for code in exit_codes)
    )


def has_failed(
    flags: dict[str, Any], output: Any = None, guess: Callable[[Any], bool] = looks_failed
) -> bool:
    """A result's explicit `flags` decide. Without any, as in OpenAI's, `guess` reads `output`."""
    for key in ("is_error", "isError"):
        if isinstance(flags.get(key), bool):
            return bool(flags[key])
    if flags.get("status") in ("error", "failed"):
        return True
    return bool(flags["error"]) if "error" in flags else guess(output)


def error_text(output: Any) -> str | None:
    """The part of a failed call's result that says what went wrong, and none of its other data."""
    while isinstance(output, dict):
        keys = ("error", "message", "stderr", "detail", "content", "output", "error_code")
        parts = (output.get(key) for key in keys)
        output = content_of(next((part for part in parts if part and part is not True), None))
    if not isinstance(output, str):
        return None
    text = output.strip().removeprefix("OBSERVATION:").strip()
    if text.startswith(_TRACEBACK) and (exceptions := _EXCEPTION_LINE.findall(text)):
        return str(exceptions[-1])
    return text.partition(_TRACEBACK)[0].strip() or None
