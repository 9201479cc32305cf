"""Builds every event that comes from a trace, so that no content is left unhashed by mistake."""

import json
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from daimon.importers.reading import Line
from daimon.schemas import limits
from daimon.schemas.digests import without_content
from daimon.schemas.events import Call, Run
from daimon.schemas.parsing import explain, is_nested_deeper
from daimon.schemas.times import to_iso


class Malformed(Exception):
    """`field` is the event's field that cannot be filled.

    `cause` names the source's own field. It never quotes a value, which might be a secret.
    """

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(cause)
        self.field = field
        self.cause = cause


class FaultyLine(Line):
    """A record that intake will refuse, and so keep as a dead letter."""

    cause: str


class Location(NamedTuple):
    """Where an event came from: its line or item number, and a description for error messages."""

    number: int
    text: str

    def within(self, part: str) -> "Location":
        return Location(self.number, f"{self.text}, {part}")


def stable_id(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=12).hexdigest()


def faulty_line(fault: Malformed, location: Location, golem: str = "") -> FaultyLine:
    """A call that is invalid in the faulty field, so that intake's dead letter names the field."""
    cause = f"{location.text}: {fault.cause}"
    fields: dict[str, object] = {"type": "strategy.call", fault.field: "", "cause": cause}
    for name, value in (("golem", golem), ("tool", "unknown"), ("ok", False)):
        fields.setdefault(name, value)
    payload = json.dumps(fields, separators=(",", ":"))
    line = FaultyLine(None, payload.encode(), location.number)
    line.cause = cause
    return line


def call_line(location: Location, at_ms: int | None, *, keep_content: bool, **fields: Any) -> Line:
    """Raises `Malformed`. Content that is too large for an event is hashed even if it is wanted."""
    if fields.get("error"):
        fields["error"] = fields["error"][: limits.TEXT_LENGTH]
    call = _checked(Call, at_ms, fields)
    if keep_content:
        whole = msgspec.json.encode(call)
        if len(whole) <= limits.RECORD_BYTES and not is_nested_deeper(whole, limits.NESTING):
            return Line(at_ms, whole, location.number)
    return Line(at_ms, msgspec.json.encode(without_content(call)), location.number)


def run_line(location: Location, at_ms: int | None, **fields: Any) -> Line:
    """Raises `Malformed`."""
    return Line(at_ms, msgspec.json.encode(_checked(Run, at_ms, fields)), location.number)


def _checked(kind: type[Call | Run], at_ms: int | None, fields: dict[str, Any]) -> Any:
    fields["ts"] = None if at_ms is None else to_iso(at_ms)
    try:
        # Output that was cut short may end in half an emoji, which UTF-8 cannot hold.
        text = json.dumps(fields, ensure_ascii=False).encode(errors="replace")
        return msgspec.convert(json.loads(text, parse_constant=str), kind)
    except RecursionError:
        raise Malformed("ok", "its arguments or output are nested too deeply") from None
    except msgspec.ValidationError as error:
        field = str(error).rpartition("`$.")[2].removesuffix("`")
        raise Malformed(field if field in fields else "ok", explain(str(error))) from None


def as_name(value: object) -> str | None:
    """An id or label as the name of a run, task or model. A long one ends in its hash."""
    if isinstance(value, float) and value.is_integer():  # As pandas saves a column with gaps.
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    text = str(value)
    name = "".join(c if c.isprintable() else " " for c in text[: limits.NAME_LENGTH]).strip()
    if len(text) > limits.NAME_LENGTH:
        return f"{name[:200]}~{stable_id(text)}"
    return name or None
