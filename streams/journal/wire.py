"""How batches of items are stored, in the internal topics and in the embedded journal."""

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

#: Smaller bodies are deflated against `PRESET`. Format 1 stored them as they were.
_ZSTD_FROM_BYTES = 1_024
_DEFLATED = 2
#: Bare deflate, with a window that is quick to set up and holds the preset and a body.
_WINDOW_BITS = -12
encode = msgpack.Encoder().encode


class Envelope(Struct, array_like=True, omit_defaults=True):
    #: Those of the release that wrote it.
    format_version: int
    rules_version: int
    #: The number of the first item, and how many there are. Journal records are not numbered.
    first: int
    count: int
    #: How many items the writer's checkpoint covered when it wrote this.
    settled: int
    #: True for zstd, or `_DEFLATED`.
    compressed: bool | int
    body: bytes
    #: In the log: an offset of the journal, and how many items follow from the records before it.
    #: None before format 3, and during an upgrade.
    covered: tuple[int, int] | None = None

    @property
    def end(self) -> int:
        return self.first + self.count

    @property
    def is_dead_letter(self) -> bool:
        """Whether this record of the log is retrieval's dead letter for the item `first`."""
        return not self.count and not self.covered


_open = msgpack.Decoder(Envelope).decode


def serialize(
    value: Any,
    first: int = 0,
    count: int = 0,
    settled: int = 0,
    covered: tuple[int, int] | None = None,
) -> bytes:
    body = encode(value)
    compressed: bool | int
    if compressed := len(body) >= _ZSTD_FROM_BYTES:
        body = bytes(cramjam.zstd.compress(body, level=1))
    else:
        deflate = zlib.compressobj(wbits=_WINDOW_BITS, memLevel=4, zdict=PRESET)
        body = deflate.compress(body) + deflate.flush()
        compressed = _DEFLATED
    return encode(
        Envelope(FORMAT_VERSION, RULES_VERSION, first, count, settled, compressed, body, covered)
    )


def renumbered(record: bytes, first: int, count: int) -> bytes:
    return encode(replace(_open(record), first=first, count=count))


def envelope(record: bytes, where: str) -> Envelope:
    try:
        # The version first: the rest of a later format may not decode.
        check_format(msgpack.decode(msgpack.decode(record, type=list[Raw])[0], type=int), where)
        found = _open(record)
    except (DecodeError, IndexError, TypeError) as error:
        raise StageFailed(f"{where} was not written by Daimon: {error}") from None
    check_rules(found.rules_version, where)
    return found


class BodyDecoder(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._decode = msgpack.Decoder(kind).decode

    def read(self, sealed: Envelope) -> T:
        body = sealed.body
        if sealed.compressed == _DEFLATED:
            body = zlib.decompressobj(_WINDOW_BITS, PRESET).decompress(body)
        elif sealed.compressed:
            body = bytes(cramjam.zstd.decompress(body))
        return self._decode(body)


JOURNAL = BodyDecoder(list[JournalItem])


def journal_items(record: bytes, where: str) -> list[JournalItem]:
    return JOURNAL.read(envelope(record, where))
