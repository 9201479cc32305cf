"""Where a group of subscribers has got to in the warehouse, kept in a small file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from daimon.schemas.errors import InvalidSettings, Unavailable
from daimon.state import files


class Bookmark(Struct):
    #: Names the journal that the places are in.
    history: str
    places: dict[str, int]


class BookmarkFile:
    """`names` are folders under `subscribers`, and then the group. Each must be safe in a path."""

    def __init__(self, data: Path, *names: str) -> None:
        self.path = data.joinpath("subscribers", *names[:-1], f"{names[-1]}.json")

    def read(self) -> Bookmark | None:
        with self._errors():
            try:
                return msgspec.json.decode(self.path.read_bytes(), type=Bookmark)
            except FileNotFoundError:
                return None
            except msgspec.DecodeError as error:
                raise self.unusable(f"is damaged ({error})") from None

    def write(self, bookmark: Bookmark) -> None:
        with self._errors():
            files.make_folder(self.path.parent)
            files.stage_file(self.path, msgspec.json.encode(bookmark)).replace(self.path)

    def lock(self) -> BinaryIO | None:
        """Held until it is closed or the process dies. None if another member has it."""
        with self._errors():
            files.make_folder(self.path.parent)
            return files.lock(self.path.with_suffix(".lock"), wait_s=0)

    def unusable(self, why: str) -> InvalidSettings:
        return InvalidSettings(f"{self.path} {why}; delete it, and the group begins anew")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot keep a group's place in {self.path}: {error}") from error
