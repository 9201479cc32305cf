"""Rules for users' own kinds of event, as written in daimon.toml."""

import operator
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from daimon.schemas.emotions import Emotion
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Name
from daimon.schemas.pad import Pad, Unit

#: Any other built-in kind may be redefined, so a release that adds one breaks nobody's rules.
RESERVED = ("strategy.position", "strategy.outcome")

_CONDITION = re.compile(r"\s*([\w.-]+)\s*(<=|>=|==|!=|<|>|\bcontains\b)\s*(\S.*?)\s*")
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "contains": operator.contains,
}


def lookup(fields: Mapping[str, Any], path: str) -> Any:
    """The value at a dotted path, or None."""
    value: Any = fields
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def number_at(fields: Mapping[str, Any], path: str) -> float:
    value = lookup(fields, path)
    if not _is_number(value) or abs(value) > 1e30:
        found = "missing" if value is None else f"{value!r:.60}"
        raise InvalidInput(f"`{path}` is {found}, but its rule needs a number")
    return float(value)


class Condition(NamedTuple):
    field: str
    test: str
    value: Any

    def passes(self, found: Any) -> bool:
        """Test a value that is known to have a suitable type."""
        return _TESTS[self.test](found, self.value)

    def holds(self, fields: Mapping[str, Any]) -> bool:
        """False if the field is absent. A value of the wrong type is bad input."""
        found = lookup(fields, self.field)
        if found is None:
            return False
        if self.test != "contains" and _is_number(self.value):
            found = number_at(fields, self.field)
        try:
            return self.passes(found)
        except TypeError:
            raise InvalidInput(
                f"`{self.field}` is {found!r:.60}, which its rule cannot test "
                f"with `{self.test} {self.value!r}`"
            ) from None


@lru_cache(maxsize=4_096)
def parse_conditions(when: tuple[str, ...] | str) -> list[Condition]:
    return [_parse_condition(text) for text in ((when,) if isinstance(when, str) else when)]


def _parse_condition(text: str) -> Condition:
    """Read `failed > 0`, `tool == "search"` or `tags contains "urgent"`."""
    if match := _CONDITION.fullmatch(text):
        field, test, literal = match.groups()
        try:
            value = tomllib.loads(f"value = {literal}")["value"]
        except tomllib.TOMLDecodeError:
            value = None
        if isinstance(value, str | int | float):
            return Condition(field, test, value)
    raise ValueError(
        f"cannot read the condition {text!r}: write a field, one of {' '.join(_TESTS)}, "
        "and a number, true, false or quoted text"
    )


class Scale(Struct, frozen=True, forbid_unknown_fields=True):
    """An intensity that grows with the size of `field` and is 1 at `full`."""

    field: Name
    full: Annotated[float, Meta(gt=0, le=1e30)] = 1.0


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Of the rules for one `type`, the first whose conditions all hold is felt."""

    type: Name
    emotion: Emotion
    when: tuple[str, ...] | str = ()
    intensity: Unit | Scale = 0.5
    relevance: Unit = 0.8
    goal: Name = "task"
    pad: Pad | None = None
    cause: Name | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"strategy\.[\w.-]+", self.type):
            raise ValueError(f"a rule's type must be `strategy.<name>`, not {self.type!r}")
        if self.type in RESERVED:
            raise ValueError(f"`{self.type}` is built in; give your own kind another name")
        parse_conditions(self.when)
