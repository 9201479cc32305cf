"""The journal as a file: the backup, and the way between an embedded store and Kafka."""

import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from daimon.processors.intake.admit import Homed
from daimon.schemas.errors import InvalidInput, UnreadableFile
from daimon.schemas.records import Configure, Entry, Heartbeat, JournalItem
from daimon.schemas.settings import Settings
from daimon.schemas.versions import FORMAT_VERSION, RULES_VERSION, check_format, check_rules
from daimon.streams.journal import merge, quarantine
from daimon.streams.journal.store import JournalStore, Note
from daimon.streams.topology import FOLDS

#: The ledger key of dead letters that were sent again.
RESENT = "resent"

_CHUNK_ITEMS = 5_000
_CHUNK_BYTES = 1_000_000
#: Ledger keys that name an entry by its origin, which an import changes.
_MARKS = (RESENT, *(quarantine.key_for(stage) for stage in FOLDS))
#: How the keys start under which `daimon run` notes the rows of files.
_FILES = "file:"

#: From the year 1 to the year 9999.
_Millis = Annotated[int, Meta(ge=-62_135_596_800_000, le=253_402_300_799_999)]


class _Line(Struct, tag_field="kind", omit_defaults=True):
    pass


class Header(_Line, tag="daimon-journal"):
    format_version: int
    rules_version: int


class Configured(_Line, tag="settings"):
    settings: Settings


class Beat(_Line, tag="heartbeat"):
    ts: _Millis


class Recorded(_Line, tag="event"):
    """The record as it came: `text`, or `base64` if it was not UTF-8."""

    ts: _Millis
    source: str
    text: str | None = None
    base64: bytes | None = None
    refused: str | None = None
    marks: list[str] = []


class LedgerNote(_Line, tag="note"):
    """Which rows of a file have been sent, so that they are not sent again after a restore."""

    key: str
    value: bytes


class End(_Line, tag="end"):
    """Without it, a file that was cut short or damaged would look whole."""

    items: int
    crc32: int | None = None


ExportLine = Configured | Beat | Recorded | LedgerNote
_decode = msgspec.json.Decoder(Header | ExportLine | End).decode


def lines_of(store: JournalStore) -> Iterator[ExportLine]:
    ledger = store.ledger()
    marked = quarantine.everywhere(ledger) | {note for note in ledger if note[0] == RESENT}
    yield from (LedgerNote(key, value) for key, value in ledger if key.startswith(_FILES))
    for item in merge.as_one(store.journal()):
        if isinstance(item, Configure):
            yield Configured(item.settings)
        elif isinstance(item, Heartbeat):
            yield Beat(item.wall_ms)
        else:
            line = Recorded(item.at_ms, item.label or item.origin, refused=item.refused)
            line.marks = [key for key in _MARKS if (key, item.origin.encode()) in marked]
            try:
                line.text = item.payload.decode()
            except UnicodeDecodeError:
                line.base64 = item.payload
            yield line


def write(lines: Iterable[ExportLine], file: IO[bytes] | gzip.GzipFile) -> int:
    encode = msgspec.json.Encoder().encode
    count = 0
    crc = 0
    file.write(encode(Header(FORMAT_VERSION, RULES_VERSION)) + b"\n")
    for line in lines:
        text = encode(line)
        file.write(text + b"\n")
        count = count + 1
        crc = zlib.crc32(text, crc)
    file.write(encode(End(count, crc)) + b"\n")
    return count


def read(path: Path) -> Iterator[ExportLine]:
    """Raises `UnreadableFile`, perhaps only at the end, so read it through before acting on it."""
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


def restore(
    store: JournalStore, lines: Iterable[ExportLine], name: str, step: Callable[[int], Any]
) -> None:
    """Write `lines` to a journal that has no events. Under the same `name`, a restore that was
    interrupted goes on where it stopped."""
    source = f"import-{name}"
    done = max(map(int, store.notes([source])[source]), default=0)
    standing = _standing_settings(store, source)
    notes: list[Note] = []

    def items() -> Iterator[JournalItem]:
        for offset, line in enumerate(lines):
            if isinstance(line, Recorded):
                payload = line.text.encode() if line.text is not None else line.base64 or b""
                entry = Entry(
                    source=source,
                    offset=offset,
                    at_ms=line.ts,
                    payload=payload,
                    label=line.source,
                    refused=line.refused,
                )
                notes.extend((key, entry.origin.encode()) for key in line.marks)
                yield entry
            elif isinstance(line, LedgerNote):
                notes.append((line.key, line.value))
            elif isinstance(line, Configured):
                yield Configure(line.settings, imported=True)
            else:
                yield Heartbeat(line.ts)

    homed = merge.homed(items())
    in_force = _last_settings(islice(homed, done))
    for chunk in _chunks(homed):
        if notes:  # First, or a quarantined record would stop the stage again.
            store.append([], _unnoted(store, notes))
            notes.clear()
        done += len(chunk)
        # An intake that started since the last chunk has journalled settings of its own.
        store.append([*in_force, *chunk], [(source, str(done).encode())])
        in_force = _last_settings(chunk) or in_force
        step(len(chunk))
    if standing:  # A running intake takes it that its own settings are the last in the journal.
        store.append([(standing, None)], [])


def _unnoted(store: JournalStore, notes: list[Note]) -> list[Note]:
    """Less those that an interrupted restore wrote: a row counts as often as it is noted."""
    return list((Counter(notes) - Counter(store.ledger())).elements())


def _last_settings(items: Iterable[Homed]) -> list[Homed]:
    return [homed for homed in items if isinstance(homed[0], Configure)][-1:]


def _standing_settings(store: JournalStore, source: str) -> Configure | None:
    """The last settings that an intake journalled. Refuses a journal that has other events."""
    standing = None
    for records in store.journal():
        for record in records:
            for item in record:
                if isinstance(item, Entry):
                    if item.source != source:
                        raise InvalidInput(
                            "this journal already has events; "
                            "import into a new data folder or under a new prefix"
                        )
                elif isinstance(item, Configure) and not item.imported:
                    standing = item
    return standing


def _chunks(items: Iterable[Homed]) -> Iterator[list[Homed]]:
    chunk = []
    size = 0
    for item in items:
        chunk.append(item)
        size += len(item[0].payload) if isinstance(item[0], Entry) else 0
        if len(chunk) == _CHUNK_ITEMS or size >= _CHUNK_BYTES:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk
