"""The list of a partition's live Parquet parts, and how far into the log they reach."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import InvalidSettings
from daimon.schemas.log import TABLES, AcceptedEvent
from daimon.schemas.versions import check_format

MANIFEST = "manifest.json"


class ParquetPart(Struct, frozen=True):
    #: Relative to the warehouse.
    file: str
    table: str
    rows: int
    #: One past the highest `seq` in it.
    end: int
    #: How many times its rows have been merged.
    level: int = 0
    #: Of `emotion_log`: whether the hourly and daily sums have its rows.
    summed: bool = False


class IndexEntry(Struct, frozen=True, array_like=True):
    """Every row numbered below `end` had been stored by `at_ms`, on the wall clock."""

    end: int
    at_ms: int


class Manifest(Struct, frozen=True):
    position: StreamPosition
    parts: list[ParquetPart] = []
    #: Parts that compaction replaced, and when. They stay a while for readers in mid-query.
    retired: dict[str, float] = {}
    #: Its writer's token and commit count. A writer that finds another has been fenced.
    stamp: str = ""
    #: One past the number of the last item of the log whose refusal by retrieval is in a part.
    letters_end: int = 0
    #: By table of what golems hold: a digest of the state that it was copied from.
    copied: dict[str, str] = {}
    #: Oldest first. It is extended only while rows expire, so earlier rows count from then.
    time_index: list[IndexEntry] = []

    @property
    def has_events(self) -> bool:
        """Whether its `events` are items of the log. Before format 3 they were made beside it."""
        return self.position.format_version >= 3

    def upgraded(self) -> "Manifest":
        """Marked as this release's. Older `events` go, since the upgrade's refold logs them."""
        parts = [
            part for part in self.parts if self.has_events or part.table != TABLES[AcceptedEvent]
        ]
        return replace(self, position=self.position.upgraded(), parts=parts)

    def is_whole(self, root: Path) -> bool:
        return all((root / part.file).exists() for part in self.parts)

    @staticmethod
    def read(folder: Path) -> "Manifest | None":
        path = folder / MANIFEST
        try:
            manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise InvalidSettings(
                f"{path} is damaged ({error}); delete {folder} and it will be rebuilt"
            ) from None
        check_format(manifest.position.format_version, str(path))
        return manifest

    @staticmethod
    def read_all(root: Path) -> "dict[str, Manifest]":
        found = {folder.name: Manifest.read(folder) for folder in sorted(root.glob("p[0-9]*"))}
        return {name: manifest for name, manifest in found.items() if manifest}
