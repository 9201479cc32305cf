"""JSON has integers of any size, but stages exchange MessagePack, which stops at 64 bits."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from daimon.schemas.limits import NAME_LENGTH

_INT_RANGE = range(-(2**63), 2**64)


def msgpack_safe(value: Any) -> Any:
    """Replace each oversized integer with its digits, cut to the length of a name.

    Nothing is lost. Only a memory's id, a time and a proposal can hold such an integer: the id also
    travels as the event's id, a time means the same as text, and no later stage reads a proposal.
    """
    if type(value) is int:
        return value if value in _INT_RANGE else str(value)[:NAME_LENGTH]
    if type(value) is list:
        # Vectors are long, and hold only floats.
        return [each if type(each) is float else msgpack_safe(each) for each in value]
    if type(value) is dict:
        return {key: msgpack_safe(each) for key, each in value.items()}
    if isinstance(value, Struct):
        return replace(value, **msgpack_safe(asdict(value)))
    return value
