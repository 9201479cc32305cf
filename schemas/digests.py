"""A call's arguments and output as hashes, since they often hold secrets."""

import re
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from daimon.schemas import limits
from daimon.schemas.events import Call
from daimon.schemas.parsing import is_nested_deeper
from daimon.schemas.settings import Settings

_DIGEST = re.compile(r"blake2b:[0-9a-f]{16}")
_canonical = msgspec.json.Encoder(order="sorted").encode


def digest(value: Any) -> str | None:
    """The same for equal JSON, whether as a value or as text. A digest is its own digest."""
    if value is None or (isinstance(value, str) and _DIGEST.fullmatch(value)):
        return value
    if isinstance(value, str):
        data = value.encode(errors="surrogatepass")
        if not is_nested_deeper(data, limits.NESTING):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                data = _canonical(msgspec.json.decode(data))
    else:
        data = _canonical(value)
    return f"blake2b:{blake2b(data, digest_size=8).hexdigest()}"


def short_error(error: str) -> str:
    """On one line. Of a Python traceback it is the end that says what went wrong."""
    if error.startswith("Traceback (most recent call last)"):
        error = error.rstrip().rpartition("\n")[2]
    return " ".join(error[: 10 * limits.ERROR_LENGTH].split())[: limits.ERROR_LENGTH].rstrip()


def without_content(call: Call) -> Call:
    error = call.error and short_error(call.error)
    return replace(call, args=digest(call.args), output=digest(call.output), error=error)


def _payload_without_content(payload: bytes) -> bytes:
    """The same for any record, which need not be valid: a dead letter keeps its bytes too."""
    if b"strategy.call" not in payload:
        return payload
    try:
        fields = msgspec.json.decode(payload, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return payload
    if fields.get("type") != "strategy.call":
        return payload
    fields |= {name: digest(fields[name]) for name in ("args", "output") if name in fields}
    if isinstance(fields.get("error"), str):
        fields["error"] = short_error(fields["error"])
    return msgspec.json.encode(fields)


def content_screen(settings: Settings, *, keep: bool) -> Callable[[bytes], bytes]:
    """What a record goes through before it leaves the user's process."""
    is_own_kind = any(rule.type == "strategy.call" for rule in settings.rules)
    if keep or is_own_kind:
        return lambda payload: payload
    return _payload_without_content
