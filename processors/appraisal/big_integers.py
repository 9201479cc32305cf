"""JSON has integers of any size, but stages exchange MessagePack, which stops at 64 bits."""

from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from daimon.schemas.limits import NAME_LENGTH

T = TypeVar("T")

_INT_RANGE = range(-(2**63), 2**64)


def msgpack_safe(value: T) -> T:
    """Replace each oversized integer with its digits, cut to the length of a name.

    Nothing is lost. Only a memory's id, a time and a proposal can hold such an integer: the id also
    travels as the event's id, a time means the same as text, and no later stage reads a proposal.
    """
    return cast(T, _convert(value))


def _convert(value: Any) -> Any:
    if type(value) is int:
        return value if value in _INT_RANGE else str(value)[:NAME_LENGTH]
    if type(value) is list:
        # Vectors are long, and hold only floats.
        return [each if type(each) is float else _convert(each) for each in value]
    if type(value) is dict:
        return {key: _convert(each) for key, each in value.items()}
    if isinstance(value, Struct):
        return replace(value, **_convert(asdict(value)))
    return value
