import argparse
import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daimon.importers import ReadOptions, add_arguments, options_from, read, size_limits
from daimon.importers.event_files import read_events
from daimon.schemas import limits
from daimon.schemas.errors import UnreadableFile
from tests.importers.support import events_of, noted

LATER = '{"type":"mortality.died", "ts":"1970-01-02T00:00:00Z","golem":"zoë"}'
EARLIER = '{"type":"market.price","ts":60,"asset":"}{","price":1.50}'
CLEAN = f"{LATER}\n{EARLIER}\n"
EVENTS = [json.loads(LATER), json.loads(EARLIER)]


def zipped(members: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAVED = {
    "plain": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": f"\n \n{LATER}\n\n\t{EARLIER}",
    "marks from concatenation": f"\ufeff{LATER}\n\ufeff{EARLIER}\n",
    "one line": LATER + EARLIER,
    "array": f"[{LATER}, {EARLIER}]",
    "array with a trailing comma": f"[\n{LATER},\n{EARLIER},\n]",
    "unclosed array": f"[{LATER},\n{EARLIER}",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"a/events": CLEAN, "__MACOSX/a/._events": "x", "README": "x"}),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-be", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("name", SAVED)
def test_events_come_back_as_written(reader, name):
    lines = reader.read(SAVED[name]).lines
    assert [line[:2] for line in lines] == [
        (86_400_000, LATER.encode()),
        (60_000, EARLIER.encode()),
    ]


def test_pretty_printed_events_become_one_line_each(reader):
    reading = reader.read("\n".join(json.dumps(event, indent=2) for event in EVENTS))
    assert events_of(reading) == EVENTS
    assert [line.number for line in reading.lines] == [1, 6]
    assert not any(b"\n" in line.payload for line in reading.lines)
    assert [line.number for line in reader.read(json.dumps(EVENTS, indent=2)).lines] == [2, 7]


BAD = {
    "words": b"not json",
    "a header": b"time,close",
    "cut in a string": b'{"type":"market.price","as',
    "cut after a colon": b'{"type":"market.price","price":',
    "brace": b"{",
    "list": b"[1,2,3]",
    "null": b"null",
    "tail": b'{"ts":5}}x',
    "binary": b"\xff\xfe\x00\x01\x80\x81",
    "binary with no mark": b"\x80\x81\xff\xfe\x00\x01",
    "cut in a character": b'{"type":"mortality.died","golem":"zo\xc3',
    "deep list": b"[" * 100_000,
    "deep object": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "true ts": b'{"ts":true}',
    "huge ts": b'{"ts":1e999}',
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_line_is_passed_on_and_harms_no_other(reader, name):
    bad = BAD[name]
    lines = reader.read(b"\n".join([bad, LATER.encode(), bad, EARLIER.encode(), bad])).lines
    assert lines == [
        (None, bad, 1),
        (86_400_000, LATER.encode(), 2),
        (None, bad, 3),
        (60_000, EARLIER.encode(), 4),
        (None, bad, 5),
    ]


def test_an_enormous_line_is_cut(reader):
    huge, good = reader.read('{"ts":5,"text":"' + "x" * 50_000_000 + '"}\n' + EARLIER).lines
    assert (huge.at_ms, len(huge.payload)) == (None, limits.KEPT_BYTES)
    assert good == (60_000, EARLIER.encode(), 2)


@given(st.lists(st.binary(max_size=12) | st.text('{}[]",:\\ 1\n', max_size=12).map(str.encode)))
def test_no_garbage_swallows_an_event(junk):
    data = b"".join(line + b"\n" + EARLIER.encode() + b"\n" for line in junk)
    found = [line for line in read_events(data, []) if line.payload == EARLIER.encode()]
    assert len(found) == len(junk)


def test_unicode_line_separators_are_not_line_breaks(reader):
    event = '{"type":"memory.remember","text":"a\u2028b\u0085c"}'
    assert reader.read(event).lines == [(None, event.encode(), 1)]


def test_a_mistyped_event_is_not_taken_for_an_export(reader):
    event = '{"type":"price","ts":1600000000,"asset":"BTC","price":1}'
    assert reader.payloads(event) == [event.encode()]


def test_windows_text_is_noted(reader):
    assert noted(reader.read(CLEAN.encode("cp1252")), "line 1 as Windows-1252")


@pytest.mark.parametrize("content", [b"", b" \n\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"[]"])
def test_an_empty_file_has_no_lines(reader, content):
    assert reader.read(content).lines == []


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert events_of(read("-", ReadOptions())) == EVENTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (zipped({"a.csv": "", "b.csv": ""}), "a.csv, b.csv"),
        (zipped({"content.xml": ""}), "save the sheet as .xlsx or CSV"),
        (b"PAR1 and no more", "Parquet file is damaged"),
        (b"[[1600000000,1,2,1,2,5],[16000", "cut short"),
        (b"\x89PNG\x00\x01", "neither events nor columns"),
    ],
    ids=["gzip", "two files", "spreadsheet", "parquet", "json", "image"],
)
def test_an_unreadable_file_says_why(reader, content, cause):
    assert cause in reader.error(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UnreadableFile, match=r"gone\.csv: No such file"):
        read(tmp_path / "gone.csv", ReadOptions())


def test_an_archive_cannot_fill_the_memory(reader, monkeypatch):
    monkeypatch.setattr(size_limits, "MOST_BYTES", 1_000)
    assert "over 1,000 bytes" in reader.error(gzip.compress(b" " * 2_000))


def test_flags_become_options():
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    assert options_from(parser.parse_args([])) == ReadOptions()
    args = parser.parse_args(["--exposure", "-0.5", "--date-order", "dmy"])
    assert options_from(args) == ReadOptions(exposure=-0.5, date_order="dmy")


def test_flags_are_written_as_fleets_have_stored_them():
    stored = (
        "ReadOptions(golem='g', asset=None, exposure=1.0, peg=None, bar=None, stamp=None, "
        "capital=5.0, returns=None, strategy=None, date_order=None, decimal=None, timezone=None, "
        "columns=None, time_column=None, price_column=None, pnl_column=None)"
    )
    assert ascii(ReadOptions(golem="g", capital=5.0, files=("a.csv",))) == stored
    assert ascii(ReadOptions(golem="g", capital=5.0, table=2)) == stored[:-1] + ", table=2)"


def test_importing_the_package_loads_no_reader():
    code = "import sys, daimon.importers; sys.exit('daimon.importers.formats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
