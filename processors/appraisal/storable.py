"""JSON has integers of any size, but what stages hand on is MessagePack, which stops at 64 bits."""

from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from daimon.schemas.limits import NAME_LENGTH

T = TypeVar("T")

_STORABLE = range(-(2**63), 2**64)


def storable(value: T) -> T:
    """With each larger integer as its digits, cut to the length of a name.

    Only three things can hold one. A memory's id travels whole as its event's id, a time means the
    same as text, and no later stage reads a proposal.
    """
    return cast(T, _storable(value))


def _storable(value: Any) -> Any:
    if type(value) is int:
        return value if value in _STORABLE else str(value)[:NAME_LENGTH]
    if type(value) is list:
        # Vectors are long, and hold only floats.
        return [each if type(each) is float else _storable(each) for each in value]
    if type(value) is dict:
        return {key: _storable(each) for key, each in value.items()}
    if isinstance(value, Struct):
        return replace(value, **_storable(asdict(value)))
    return value
