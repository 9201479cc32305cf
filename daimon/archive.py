"""The journal as a file: the backup, and the way between an embedded store and Kafka."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct

from daimon.client.backend import Backend, Note
from daimon.processors.intake.admit import Homed
from daimon.schemas.checkpoint import check_format, check_rules
from daimon.schemas.errors import InvalidInput, UnreadableFile
from daimon.schemas.records import FORMAT_VERSION, Configure, Entry, Heartbeat, JournalItem
from daimon.schemas.settings import RULES_VERSION, Settings
from daimon.streams import history
from daimon.streams.chain import QUARANTINE
from daimon.streams.kafka.topics import FOLDS

_CHUNK_ITEMS = 5_000
_CHUNK_BYTES = 1_000_000


class _Line(Struct, tag_field="kind", omit_defaults=True):
    pass


class Header(_Line, tag="daimon-journal"):
    format_version: int
    rules_version: int


class Configured(_Line, tag="settings"):
    settings: Settings


class Beat(_Line, tag="heartbeat"):
    ts: int


class Recorded(_Line, tag="event"):
    """The record as it came: `text`, or `base64` if it was not UTF-8."""

    ts: int
    source: str
    text: str | None = None
    base64: bytes | None = None
    refused: str | None = None
    quarantined: list[str] = []


class End(_Line, tag="end"):
    """Without it, a file that was cut short would look whole."""

    items: int


Line = Configured | Beat | Recorded
_decode = msgspec.json.Decoder(Header | Line | End).decode


def lines_of(backend: Backend) -> Iterator[Line]:
    noted = backend.notes([QUARANTINE.format(stage) for stage in FOLDS])
    quarantined = {stage: set(noted[QUARANTINE.format(stage)]) for stage in FOLDS}
    for item in history.as_one(backend.journal()):
        if isinstance(item, Configure):
            yield Configured(item.settings)
        elif isinstance(item, Heartbeat):
            yield Beat(item.wall_ms)
        else:
            line = Recorded(item.at_ms, item.label or item.origin, refused=item.refused)
            line.quarantined = [s for s in FOLDS if item.origin.encode() in quarantined[s]]
            try:
                line.text = item.payload.decode()
            except UnicodeDecodeError:
                line.base64 = item.payload
            yield line


def write(lines: Iterable[Line], file: IO[bytes] | gzip.GzipFile) -> int:
    encode, count = msgspec.json.Encoder().encode, 0
    file.write(encode(Header(FORMAT_VERSION, RULES_VERSION)) + b"\n")
    for line in lines:
        file.write(encode(line) + b"\n")
        count += 1
    file.write(encode(End(count)) + b"\n")
    return count


def read(path: Path) -> Iterator[Line]:
    """Raises `UnreadableFile`, perhaps only at the end, so read it through before acting on it."""
    count, number = -1, 0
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
                    yield line
                elif line.items == count and not file.read(1_000).strip():
                    return
                else:
                    raise UnreadableFile(f"{path}: lines were added or removed after its export")
                count += 1
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableFile(f"{path}: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnreadableFile(f"{path}:{number}: not a line of `daimon export`: {error}") from None
    raise UnreadableFile(f"{path} ends early: the export was cut short")


def restore(backend: Backend, lines: Iterable[Line], name: str, step: Callable[[int], Any]) -> None:
    """Write `lines` to a journal that has no events. Under the same `name`, a restore that was
    interrupted goes on where it stopped."""
    source = f"import-{name}"
    done = max(map(int, backend.notes([source])[source]), default=0)
    standing = _standing_settings(backend, source)
    notes: list[Note] = []

    def items() -> Iterator[JournalItem]:
        for offset, line in enumerate(lines):
            if isinstance(line, Recorded):
                payload = line.text.encode() if line.text is not None else line.base64 or b""
                entry = Entry(source, offset, line.ts, payload, line.source, line.refused)
                notes.extend(
                    (QUARANTINE.format(s), entry.origin.encode()) for s in line.quarantined
                )
                yield entry
            else:
                yield (
                    Configure(line.settings) if isinstance(line, Configured) else Heartbeat(line.ts)
                )

    for chunk in _chunks(islice(history.homed(items()), done, None)):
        if notes:
            backend.append([], notes)
            notes.clear()
        done += len(chunk)
        backend.append(chunk, [(source, str(done).encode())])
        step(len(chunk))
    if standing:  # A running intake takes it that its own settings are the last in the journal.
        backend.append([(standing, None)], [])


def _standing_settings(backend: Backend, source: str) -> Configure | None:
    standing, begun = None, False
    for records in backend.journal():
        for record in records:
            for item in record:
                if isinstance(item, Entry):
                    if item.source != source:
                        raise InvalidInput(
                            "this journal already has events; "
                            "import into a new data folder or under a new prefix"
                        )
                    begun = True
            if not begun and len(record) == 1 and isinstance(record[0], Configure):
                standing = record[0]
    return standing


def _chunks(items: Iterable[Homed]) -> Iterator[list[Homed]]:
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += len(item[0].payload) if isinstance(item[0], Entry) else 0
        if len(chunk) == _CHUNK_ITEMS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
