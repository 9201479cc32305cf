"""Counting the values in a body without decoding it.

A decoded value takes about a hundred bytes, and can be sent in two. So a large body is safe to
decode only if most of it is text. Both counts stop at `limit`, and skip a string in one step.
"""

import re
from itertools import islice
from typing import Any

#: A string, or what comes before a value. A string may be cut short, or a scan would be quadratic.
_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[{\[,]', re.DOTALL)

#: Protobuf's wire types, and the sizes of those that have a fixed one.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}


def json_exceeds(text: str, limit: int) -> bool:
    return next(islice(_JSON_TOKEN.finditer(text), limit, None), None) is not None


def protobuf_exceeds(body: bytes, descriptor: Any, limit: int) -> bool:
    """`descriptor` is that of the body's message. Raises `ValueError` if it is malformed."""
    messages = [(0, len(body), descriptor)]
    while messages:
        at, end, message = messages.pop()
        while at < end:
            if (limit := limit - 1) < 0:
                return True
            tag, at = _varint(body, at)
            number, wire_type = divmod(tag, 8)
            if wire_type == _VARINT:
                _, at = _varint(body, at)
            elif wire_type == _LENGTH_DELIMITED:
                size, start = _varint(body, at)
                at = start + size
                field = message.fields_by_number.get(number) if number < 2**29 else None
                if field and field.message_type:
                    messages.append((start, at, field.message_type))
            elif wire_type in _FIXED_BYTES:
                at += _FIXED_BYTES[wire_type]
            else:
                raise ValueError(f"a field has the wire type {wire_type}")
        if at > end:
            raise ValueError("a field is cut short")
    return False


def _varint(body: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for index, byte in enumerate(body[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a number is cut short or too long")
