"""Sending files: merged by time, and without the rows that were sent before.

A file is identified by its first event, which for a price file names the golem and asset too. The
ledger keeps a hash of each row sent under that name. A row is new if it occurs more often in
the file than in the ledger, so a file may grow at either end, or have a bad line mended, and
two identical fills in it both count.

On Kafka the rows and their hashes cannot be written at once. So the ledger also says when a file
is being sent, and after an interruption the journal is asked which rows have arrived.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import log
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import msgspec

from daimon.client.backend import Backend, LabelledPayload
from daimon.importers import Line, ReadOptions
from daimon.importers.reading import SMALLEST_SPLIT, FirstPrice, time_key
from daimon.processors.fold.dedup import fingerprint
from daimon.processors.intake.admit import admit
from daimon.processors.intake.text_extraction import TextExtractor
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidInput
from daimon.schemas.parsing import Parser
from daimon.schemas.records import InputRecord, JournalEntry
from daimon.streams.clock import now_ms
from daimon.streams.journal import merge
from daimon.streams.journal.store import LedgerEntry

STDIN = "-"

_CHUNK_EVENTS = 5_000
_CHUNK_BYTES = 1_000_000
_HASH_BYTES = 8
_SENDING = "sending:"


class UnsentRow(NamedTuple):
    line: Line
    file: str
    label: str
    #: The file's key in the ledger and the row's hash; no key for standard input.
    key: str | None
    row_hash: bytes


def unsent(backend: Backend, files: Sequence[tuple[str, list[Line]]]) -> list[UnsentRow]:
    """The rows that the ledger does not have, by time and then in file order."""
    keys = [
        f"file:{fingerprint(lines[0].payload.strip()).hex()}" if lines and name != STDIN else None
        for name, lines in files
    ]
    sent = {
        key: Counter(n[i : i + _HASH_BYTES] for n in notes for i in range(0, len(n), _HASH_BYTES))
        for key, notes in backend.ledger_values([key for key in keys if key]).items()
    }
    rows = []
    for key, (name, lines) in zip(keys, files, strict=True):
        before = sent[key] if key else Counter()
        seen = Counter[bytes]()
        where = "stdin" if name == STDIN else name.encode(errors="replace").decode()
        for line in lines:
            row_hash = fingerprint(line.payload.strip())
            seen[row_hash] += 1
            if seen[row_hash] > before[row_hash]:
                before[row_hash] += 1
                rows.append(UnsentRow(line, name, f"{where}:{line.number}", key, row_hash))
    rows.sort(key=lambda row: time_key(row.line))
    return rows


def progress_entries(rows: Sequence[UnsentRow], *, is_over: bool) -> list[LedgerEntry]:
    keys = {row.key for row in rows if row.key}
    return [(_SENDING + key, b"" if is_over else b"begun") for key in sorted(keys)]


def already_journalled(
    backend: Backend, rows: Sequence[UnsentRow], config: Config, parser: Parser
) -> list[UnsentRow]:
    """The `rows` that an interrupted run sent but did not record in the ledger."""
    states = backend.ledger_values([key for key, _ in progress_entries(rows, is_over=False)])
    interrupted = {
        key.removeprefix(_SENDING) for key, notes in states.items() if notes and notes[-1]
    }
    doubtful = [row for row in rows if row.key in interrupted]
    if not doubtful:
        return []
    backend.flush(config.request_timeout, lambda lag: None)
    labels = {row.label for row in doubtful}
    entries = (
        item for item in merge.merge_partitions(backend.journal()) if type(item) is JournalEntry
    )
    journalled = Counter(_identity(entry) for entry in entries if entry.label in labels)
    found = []
    for row in doubtful:
        arrival = InputRecord("", 0, now_ms(), row.line.payload, row.label)
        admitted = admit(arrival, parser, keep_content=config.keep_call_content)
        identity = _identity(TextExtractor().split(admitted.entry, admitted.event)[0])
        if journalled[identity]:
            journalled[identity] -= 1
            found.append(row)
    return found


def _identity(entry: JournalEntry) -> tuple[str, bytes]:
    checksum = entry.withheld.checksum if entry.withheld else ""
    return entry.label, checksum.encode() or entry.payload


def flag_entries(
    backend: Backend, rows: Sequence[UnsentRow], options: ReadOptions
) -> tuple[list[str], list[LedgerEntry]]:
    """The files already read for this golem with other flags, and entries for today's flags."""
    whom = ascii([options.golem, options.asset, options.strategy]).encode()
    flags = fingerprint(ascii(options).encode())
    keys = {}
    for name in sorted({row.file for row in rows}):
        if name != STDIN and Path(name).is_file():  # A pipe cannot be read again.
            with Path(name).open("rb") as file:
                digest = hashlib.file_digest(file, "blake2b").digest()
            keys[name] = f"flags:{fingerprint(digest + whom).hex()}"
    before = backend.ledger_values(list(keys.values()))
    reread = [name for name, key in keys.items() if set(before[key]) - {flags}]
    return reread, [(key, flags) for key in keys.values()]


def scale_entries(backend: Backend, rows: Sequence[UnsentRow]) -> list[LedgerEntry]:
    """Ledger entries for the price at which each history begins.

    Raises `InvalidInput` if one was sent before at another scale, as after a new split. The old
    prices would stand, and the new ones would follow them as a crash.
    """
    firsts = {}
    for row in rows:
        if isinstance(row.line, FirstPrice):
            event = msgspec.json.decode(row.line.payload)
            series = ascii([event.get("golem"), event["asset"], event["ts"]]).encode()
            firsts[f"scale:{fingerprint(series).hex()}"] = row.label, event["asset"], event["price"]
    before = backend.ledger_values(list(firsts)) if firsts else {}
    notes = []
    for key, (label, asset, price) in firsts.items():
        sent = [float(note) for note in before[key]]
        if sent and all(abs(log(price / other)) > SMALLEST_SPLIT for other in sent):
            raise InvalidInput(
                f"{label}: {asset} is {price:g} here, but was {sent[0]:g} when this history was "
                "read before, as after a split. History is not rewritten, so the new prices "
                "would be felt as a jump; use a new --data or another --golem"
            )
        if price not in sent:
            notes.append((key, repr(price).encode()))
    return notes


class _Names(msgspec.Struct, frozen=True):
    golem: str | None = None
    asset: str | None = None


def name_warnings(lines: Iterable[Line]) -> Iterator[str]:
    """Warn of golem and asset names that are valid but probably mistakes."""
    decode = msgspec.json.Decoder(_Names).decode
    found = set()
    for line in lines:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            found.add(decode(line.payload))
    if any(names.asset for names in found) and not any(names.golem for names in found):
        yield "no golem is named, so this reaches only those that already hold or watch (--golem)"
    for field in _Names.__struct_fields__:
        alike: dict[str, str] = {}
        for name in sorted({getattr(names, field) for names in found} - {None}):
            first = alike.setdefault(normalize("NFKC", name).casefold().strip(" ."), name)
            if first != name:
                yield f"`{field}` {first!a:.80} and {name!a:.80} look alike, but are not the same"


def chunks(
    rows: Sequence[UnsentRow], also: list[LedgerEntry]
) -> Iterator[tuple[list[LabelledPayload], list[LedgerEntry]]]:
    """Batches of records, each with the ledger entries that mark it sent. The first adds `also`."""
    first = size = 0
    for end, row in enumerate(rows, 1):
        size += len(row.line.payload)
        if end - first == _CHUNK_EVENTS or size >= _CHUNK_BYTES or end == len(rows):
            hashes_by_file: dict[str, list[bytes]] = {}
            for sent in rows[first:end]:
                if sent.key:
                    hashes_by_file.setdefault(sent.key, []).append(sent.row_hash)
            records = [(sent.line.payload, sent.label) for sent in rows[first:end]]
            notes = [(key, b"".join(hashes)) for key, hashes in hashes_by_file.items()]
            yield records, notes if first else notes + also
            first = end
            size = 0
