"""The stored form of a batch of items, in the internal topics and in the embedded journal.

A record is a MessagePack `Envelope`, whose body is the MessagePack of the items.
"""

import zlib
from typing import Any, Generic, TypeVar

import cramjam
from msgspec import DecodeError, Raw, Struct, msgpack
from msgspec.structs import replace

from daimon.schemas.errors import StageFailed
from daimon.schemas.records import JournalItem
from daimon.schemas.versions import FORMAT_VERSION, RULES_VERSION, check_format, check_rules
from daimon.streams.journal.preset import PRESET

T = TypeVar("T")

#: Smaller bodies are stored uncompressed, since one event repeats too little of itself.
_ZSTD_FROM_BYTES = 1_024
#: Earlier releases stored small bodies as raw deflate, against the dictionary `PRESET`.
_DEFLATED = 2
encode = msgpack.Encoder().encode


class Envelope(Struct, array_like=True, omit_defaults=True):
    #: These are the versions of the release that wrote the record.
    format_version: int
    rules_version: int
    #: These give the first item's sequence number and the item count. The journal uses neither.
    first: int
    count: int
    #: The writer's checkpoint covered this many items when it wrote the record.
    checkpointed: int
    #: This is False for no compression, True for zstd, or `_DEFLATED`.
    compressed: bool | int
    body: bytes
    #: In the log, this is a journal offset and the number of items that earlier records produced.
    #: It is None before format 3, and during an upgrade.
    covered: tuple[int, int] | None = None

    @property
    def end(self) -> int:
        return self.first + self.count

    @property
    def is_from_retrieval(self) -> bool:
        """Whether this log record is retrieval's dead letter or erasure for the item `first`."""
        return not self.count and not self.covered


_decode_envelope = msgpack.Decoder(Envelope).decode


def serialize(
    value: Any,
    first: int = 0,
    count: int = 0,
    checkpointed: int = 0,
    covered: tuple[int, int] | None = None,
) -> bytes:
    body = encode(value)
    if compressed := len(body) >= _ZSTD_FROM_BYTES:
        body = bytes(cramjam.zstd.compress(body, level=1))
    return encode(
        Envelope(
            FORMAT_VERSION, RULES_VERSION, first, count, checkpointed, compressed, body, covered
        )
    )


def renumbered(record: bytes, first: int, count: int) -> bytes:
    return encode(replace(_decode_envelope(record), first=first, count=count))


def envelope(record: bytes, where: str) -> Envelope:
    """Decode the envelope and check its versions. `where` names the record in any error."""
    try:
        # Check the version first, since the rest of a later format may not decode.
        check_format(msgpack.decode(msgpack.decode(record, type=list[Raw])[0], type=int), where)
        found = _decode_envelope(record)
    except (DecodeError, IndexError, TypeError) as error:
        raise StageFailed(f"{where} was not written by Daimon: {error}") from None
    check_rules(found.rules_version, where)
    return found


class BodyDecoder(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._decode = msgpack.Decoder(kind).decode

    def read(self, record: Envelope) -> T:
        body = record.body
        if record.compressed == _DEFLATED:
            body = zlib.decompressobj(-zlib.MAX_WBITS, PRESET).decompress(body)
        elif record.compressed:
            body = bytes(cramjam.zstd.decompress(body))
        return self._decode(body)


JOURNAL = BodyDecoder(list[JournalItem])


def journal_items(record: bytes, where: str) -> list[JournalItem]:
    return JOURNAL.read(envelope(record, where))
