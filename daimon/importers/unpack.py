"""From a path to plain bytes, with archives opened."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from daimon.importers.event_files import EVENT_TYPE
from daimon.importers.reading import abridged
from daimon.importers.size_limits import check_size, count_rows, count_separators
from daimon.importers.tables.workbooks import is_workbook
from daimon.schemas.errors import UnreadableFile

ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")

_STREAMS = (
    (re.compile(rb"\x1f\x8b\x08"), gzip.open),
    (re.compile(rb"BZh[1-9]1AY&SY"), bz2.open),
    (re.compile(rb"\xfd7zXZ\x00"), lzma.open),
)
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_OTHER_SPREADSHEET = "this is a spreadsheet, but not an open .xlsx; save the sheet as .xlsx or CSV"
_CHUNK_BYTES = 2**20
_BINARY_MARKS = (*ZIP_MARKS, b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PAR1", b"ARROW1", b"FEA1")


def load(path: str | Path) -> bytes:
    """The content of `path`, or of standard input for `-`, decompressed. A workbook stays a zip."""
    try:
        if str(path) == "-":
            data = _drain(sys.stdin.buffer)
        else:
            with Path(path).open("rb") as file:
                data = _drain(file)
    except OSError as error:
        raise UnreadableFile(error.strerror or str(error)) from None
    if data.startswith(b"\xd0\xcf\x11\xe0\xa1\xb1"):
        raise UnreadableFile(_OTHER_SPREADSHEET)
    try:
        if data.startswith(ZIP_MARKS):
            data = _unzip(data)
        for magic, opener in _STREAMS:
            if magic.match(data):
                with opener(io.BytesIO(data)) as stream:
                    data = _drain(stream)
                break
        # A workbook may have come out of an archive, and its own parts count too.
        if data.startswith(ZIP_MARKS):
            _check_workbook(data)
    except _DAMAGE as error:
        raise UnreadableFile(f"the archive is damaged, cut short or locked: {error}") from None
    return data


def _drain(stream: IO[bytes] | io.BufferedIOBase) -> bytes:
    """Read to the end, or only as far as shows that the content is too large."""
    whole = io.BytesIO()
    rows = 0
    cells = 0
    chunk = stream.read(_CHUNK_BYTES)
    # Binary data has line ends and commas by chance, and an event's fields are never split up.
    is_text = not chunk.startswith(_BINARY_MARKS)
    is_table = is_text and not EVENT_TYPE.search(chunk)
    while chunk:
        whole.write(chunk)
        if is_text:
            rows += count_rows(chunk)
        if is_table:
            cells += count_separators(chunk)
        check_size(rows=rows, cells=cells, size_bytes=whole.tell())
        chunk = stream.read(_CHUNK_BYTES)
    return whole.getvalue()


def _check_workbook(data: bytes) -> None:
    """Tags are counted, which is far quicker than parsing them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not is_workbook(archive):
            raise UnreadableFile("the archive holds another archive; unpack it")
        check_size(size_bytes=sum(part.file_size for part in archive.infolist()))
        rows = 0
        cells = 0
        for part in archive.infolist():
            with archive.open(part) as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    rows += chunk.count(b"<row")
                    cells += chunk.count(b"<c") + chunk.count(b"<si")
                    check_size(rows=rows, cells=cells)


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if is_workbook(archive):
            return data
        if "content.xml" in archive.namelist():
            raise UnreadableFile(_OTHER_SPREADSHEET)
        names = [name for name in archive.namelist() if not _is_packaging(name)]
        # freqtrade zips a backtest together with its settings, code and market data.
        for name in names:
            with archive.open(name) as member:
                content = _drain(member)
            if len(names) == 1 or b'"strategy_comparison"' in content:
                return content
    raise UnreadableFile(
        f"the archive holds {abridged(names) or 'nothing'}, but one data file was expected; "
        "unpack it and name the files to read"
    )


def _is_packaging(name: str) -> bool:
    leaf = PurePosixPath(name).name.lower()
    return name.endswith("/") or leaf.startswith((".", "readme", "license")) or "checksum" in leaf
