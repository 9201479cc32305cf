"""From a path to plain bytes: archives opened, wide encodings turned into UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from daimon.importers.reading import some
from daimon.schemas.errors import UnreadableFile

#: A file is read whole, so a small archive must not be able to fill the memory.
UNPACKED_BYTES = 2**30

_STREAMS = (
    (re.compile(rb"\x1f\x8b\x08"), gzip.open),
    (re.compile(rb"BZh[1-9]1AY&SY"), bz2.open),
    (re.compile(rb"\xfd7zXZ\x00"), lzma.open),
)
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_SPREADSHEET = "this is a spreadsheet; save the sheet as CSV"
# UTF-32 first: its little-endian mark begins with that of UTF-16.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_PLAIN = re.compile(r"[\t\n\r -~]")


def load(path: str | Path) -> bytes:
    """The content of `path`, or of standard input for `-`, decompressed."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    except OSError as error:
        raise UnreadableFile(error.strerror or str(error)) from None
    if data.startswith(b"\xd0\xcf\x11\xe0\xa1\xb1"):
        raise UnreadableFile(_SPREADSHEET)
    try:
        if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            data = _unzip(data)
        for magic, opener in _STREAMS:
            if magic.match(data):
                with opener(io.BytesIO(data)) as stream:
                    return _drain(stream)
    except _DAMAGE as error:
        raise UnreadableFile(f"the archive is damaged, cut short or locked: {error}") from None
    return data


def _drain(stream: IO[bytes] | io.BufferedIOBase) -> bytes:
    whole = io.BytesIO()
    while chunk := stream.read(2**20):
        whole.write(chunk)
        if whole.tell() > UNPACKED_BYTES:
            raise UnreadableFile(f"it unpacks to over {UNPACKED_BYTES:,} bytes; split it")
    return whole.getvalue()


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
            raise UnreadableFile(_SPREADSHEET)
        names = [name for name in archive.namelist() if not _is_packaging(name)]
        # freqtrade zips a backtest together with its settings, code and market data.
        for name in names:
            with archive.open(name) as member:
                content = _drain(member)
            if len(names) == 1 or b'"strategy_comparison"' in content:
                return content
    raise UnreadableFile(
        f"the archive holds {some(names) or 'nothing'}, but one data file was expected; "
        "unpack it and name the files to read"
    )


def _is_packaging(name: str) -> bool:
    leaf = PurePosixPath(name).name.lower()
    return name.endswith("/") or leaf.startswith((".", "readme", "license")) or "checksum" in leaf


def to_utf8(data: bytes, notes: list[str]) -> bytes:
    """Drop a byte-order mark and narrow UTF-16 or UTF-32. Other bytes stay as they are."""
    for encoding in _WIDE:
        marked = data.startswith("\ufeff".encode(encoding))
        sample = data[:4096].decode(encoding, "replace").removeprefix("\ufeff")
        # A mark alone is not proof: it may be the start of one line of garbage.
        if marked and not sample:
            return b""
        if _mostly_plain(sample) or (marked and _mostly_plain(sample[:4])):
            notes.append(f"the text is {encoding.upper()}")
            data = data.decode(encoding, "replace").encode()
            break
    # DOS tools end a file with Ctrl-Z.
    return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")


def _mostly_plain(text: str) -> bool:
    return len(_PLAIN.findall(text)) > 0.75 * len(text)


def is_windows_text(data: bytes) -> bool:
    """Whether `data` has bytes beyond ASCII, and no line on which they make sense as UTF-8."""
    return not data.isascii() and not any(
        not line.isascii() and is_utf8(line) for line in data.splitlines()
    )


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
