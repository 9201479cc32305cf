import io
import json
from pathlib import Path

import openpyxl
import pytest

from daimon.importers import ReadOptions, ReadResult, read
from daimon.schemas.errors import UnreadableFile


def events_of(reading: ReadResult) -> list[dict]:
    return [json.loads(line.payload) for line in reading.lines]


def noted(reading: ReadResult, words: str) -> bool:
    return any(words in note for note in reading.notes)


class Reader:
    """Saves content under a name that says nothing of its format, and reads it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "download"

    def read(self, content: str | bytes, **options) -> ReadResult:
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(self.path, ReadOptions(**options))

    def events(self, content: str | bytes, **options) -> list[dict]:
        return events_of(self.read(content, **options))

    def field(self, name: str, content: str | bytes, **options) -> list:
        return [event.get(name) for event in self.events(content, **options)]

    def payloads(self, content: str | bytes, **options) -> list[bytes]:
        return [line.payload for line in self.read(content, **options).lines]

    def error(self, content: str | bytes, **options) -> str:
        with pytest.raises(UnreadableFile) as caught:
            self.read(content, **options)
        return str(caught.value)

    def trades(self, content: str | bytes, **options) -> list[tuple]:
        """Each outcome's profit and side. With the capital of 100, the profit reads as money."""
        return trades_of(self.read(content, **{"capital": 100, **options}))


def trades_of(reading: ReadResult) -> list[tuple]:
    found = []
    for event in events_of(reading):
        sides = [trait for trait in event.get("situation", []) if trait.startswith("side:")]
        found.append((event["pnl_pct"], sides[0].removeprefix("side:") if sides else None))
    return found


def as_workbook(sheets: dict[str, list[list]]) -> bytes:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()
