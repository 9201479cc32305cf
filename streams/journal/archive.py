"""The export file format: JSON Lines between a `Header` and an `End`, optionally gzipped."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from daimon.schemas.errors import UnreadableFile
from daimon.schemas.log import DeadLetter
from daimon.schemas.moves import MoveStep
from daimon.schemas.records import JournalEntry
from daimon.schemas.settings import stored_settings
from daimon.schemas.texts import TextReference
from daimon.schemas.upgrade import StoredRow, Upgrade
from daimon.schemas.versions import FORMAT_VERSION, RULES_VERSION, check_format, check_rules
from daimon.streams.journal import quarantine
from daimon.streams.journal.store import RESENT
from daimon.streams.topology import TASK_OF_STAGE

#: These ledger keys refer to an entry by origin. An import changes origins, so they go in `marks`.
ORIGIN_KEYS = (RESENT, *(quarantine.key_for(stage) for stage in TASK_OF_STAGE))

#: Times must lie between the years 1 and 9999.
_Millis = Annotated[int, Meta(ge=-62_135_596_800_000, le=253_402_300_799_999)]


class _Line(Struct, tag_field="kind", omit_defaults=True):
    pass


class Header(_Line, tag="daimon-journal"):
    format_version: int
    rules_version: int


class SettingsLine(_Line, tag="settings"):
    #: This is untyped, since an old export has settings that no longer exist.
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        stored_settings(deepcopy(self.settings))  # This validates them as the file is read.


class HeartbeatLine(_Line, tag="heartbeat"):
    ts: _Millis


class RefusalReason(Struct, omit_defaults=True):
    """One of an event's dead letters. Only the stages after appraisal set `source`."""

    reason: str
    source: str | None = None

    @staticmethod
    def of(letter: DeadLetter) -> "RefusalReason":
        return RefusalReason(letter.reason, None if letter.payload else letter.source)

    def dead_letter_for(self, entry: JournalEntry) -> DeadLetter:
        payload = entry.payload if self.source is None else b""
        key = entry.payload_key if payload else None
        return DeadLetter(
            self.source or entry.label, self.reason, payload, entry.origin, entry.at_ms, key
        )


class EventLine(_Line, tag="event"):
    """A record as it arrived, without secrets, in `text` or, if it was not UTF-8, in `base64`."""

    ts: _Millis
    source: str
    text: str | None = None
    base64: bytes | None = None
    refused: str | None = None
    marks: list[str] = []
    letters: list[RefusalReason] = []
    #: Its erasable text was stored under this key.
    key: str | None = None
    #: This is set only for an erased text or a question. The payload is then the journalled form.
    withheld: TextReference | None = None
    #: This holds the changes that a recall made, or the memory that a move carries.
    effect: bytes | None = None
    move_step: MoveStep | None = None

    def set_payload(self, payload: bytes) -> None:
        try:
            self.text = payload.decode()
        except UnicodeDecodeError:
            self.base64 = payload

    def entry(self, source: str, offset: int) -> JournalEntry:
        payload = self.text.encode() if self.text is not None else self.base64 or b""
        return JournalEntry(
            source,
            offset,
            self.ts,
            payload,
            self.source,
            self.refused,
            withheld=self.withheld,
            move_step=self.move_step,
        )


class RowLine(_Line, tag="row"):
    """A row of one of the log's tables: the name of its type, and then its columns in order."""

    row: StoredRow


class MemoriesLine(_Line, tag="memories"):
    """One golem's memories and associations, as retrieval stores them."""

    golem: str
    rows: dict[str, bytes]


class SummaryLine(_Line, tag="log-summary"):
    """What an import must know of the log before it folds the journal."""

    upgrade: Upgrade


class LogEndLine(_Line, tag="log-end"):
    """The rows that came from this partition are those of the events before this line."""

    partition: int


class LedgerLine(_Line, tag="note"):
    """Says which rows of an input file were sent, so that a restored store skips them too."""

    key: str
    value: bytes


class End(_Line, tag="end"):
    """Without this line, a truncated or damaged file would look complete."""

    items: int
    crc32: int | None = None


ExportLine = (
    SettingsLine
    | HeartbeatLine
    | EventLine
    | LedgerLine
    | RowLine
    | MemoriesLine
    | SummaryLine
    | LogEndLine
)
_decode = msgspec.json.Decoder(Header | ExportLine | End).decode


def write(lines: Iterable[ExportLine], file: IO[bytes] | gzip.GzipFile) -> int:
    encode = msgspec.json.Encoder().encode
    count = 0
    crc = 0
    file.write(encode(Header(FORMAT_VERSION, RULES_VERSION)) + b"\n")
    for line in lines:
        text = encode(line)
        file.write(text + b"\n")
        count += 1
        crc = zlib.crc32(text, crc)
    file.write(encode(End(count, crc)) + b"\n")
    return count


def read(path: Path) -> Iterator[ExportLine]:
    """Yield the lines. `UnreadableFile` may come only at the end, so read once before acting."""
    return (line for line in _read(path) if not isinstance(line, Header))


def read_header(path: Path) -> Header:
    return next(line for line in _read(path) if isinstance(line, Header))


def _read(path: Path) -> Iterator[Header | ExportLine]:
    count = -1
    number = 0
    crc = 0
    try:
        with path.open("rb") as probe:
            zipped = probe.read(2) == b"\x1f\x8b"
        opener: Any = gzip.open if zipped else open
        with opener(path, "rb") as file:
            for number, raw in enumerate(file, 1):
                if not (text := raw.removeprefix(b"\xef\xbb\xbf").strip()):
                    continue
                line = _decode(text)
                if isinstance(line, Header) != (count < 0):
                    raise UnreadableFile(f"{path}:{number}: not the output of `daimon export`")
                if isinstance(line, Header):
                    check_format(line.format_version, str(path))
                    check_rules(line.rules_version, str(path))
                    yield line
                elif not isinstance(line, End):
                    crc = zlib.crc32(msgspec.json.format(text, indent=-1), crc)
                    yield line
                elif line.items != count or any(rest.strip() for rest in file):
                    raise UnreadableFile(f"{path}: lines were added or removed after its export")
                elif line.crc32 not in (None, crc):
                    raise UnreadableFile(
                        f"{path} was damaged or edited after its export; if that was on purpose, "
                        "remove `crc32` from its last line"
                    )
                else:
                    return
                count += 1
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableFile(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnreadableFile(f"{path}:{number}: not a line of `daimon export`: {error}") from None
    raise UnreadableFile(f"{path} ends early: the export was cut short")
