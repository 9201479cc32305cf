"""Writing one partition of the log as immutable Parquet parts.

A DuckDB file admits one process, and the log must be readable while it grows. The commit order:

1. New and merged parts are written and synced. Nobody reads them yet.
2. The manifest, which also holds the position, is replaced in one rename, if it is still the
   one this writer left.
3. Parts that have long been in no manifest are deleted.
"""

import glob
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import Fenced, Unavailable
from daimon.schemas.log import TABLES, DeadLetter, LogRow
from daimon.schemas.versions import WAREHOUSE_FORMAT_VERSION
from daimon.state import files
from daimon.state.warehouse import queries, tables
from daimon.state.warehouse.manifest import MANIFEST, Manifest, Part
from daimon.state.warehouse.tables import quote

if TYPE_CHECKING:
    import duckdb

GRACE_S = 300.0
_SWEEP_EVERY_S = 60.0
_MERGE_WIDTH = 8
#: A part this large is never rewritten.
_FULL_ROWS = 1_000_000
#: A merge holds a whole row group in memory, and the default is four times this.
_PARQUET = "FORMAT parquet, CODEC zstd, ROW_GROUP_SIZE 30720"


def warehouse_of(data: str | Path) -> Path:
    return Path(data) / "warehouse"


class Warehouse:
    """Creating one claims the partition from any earlier writer."""

    def __init__(self, root: Path, partition: int, history: str, *, afresh: bool = False) -> None:
        self.root = root
        self.folder = root / f"p{partition}"
        self._token = uuid4().hex
        self._commits = 0
        self._pending: dict[type[LogRow], tables.Staged] = {}
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._swept_s = 0.0
        self._staging = self.folder / "staging"
        found = Manifest.read(self.folder)
        self.manifest = found or Manifest(StreamPosition(history))
        self.manifest.position.check(history, f"the warehouse in {self.folder}")
        self._staging.mkdir(parents=True, exist_ok=True)
        whole = self.manifest.is_whole(root)
        old = dict.fromkeys((part.file for part in self.manifest.parts), time.time())
        empty = Manifest(StreamPosition(history), retired=self.manifest.retired | old)
        self._replace(self.manifest if whole and not afresh else empty)
        #: How many items of the log have been added, committed or not.
        self.read = self.manifest.position.read
        self._letters_end = self.manifest.letters_end
        self._describe()

    @property
    def pending(self) -> int:
        """How many items no commit covers yet. Retrieval's dead letters count as one."""
        has_letters = self._letters_end > self.manifest.letters_end
        return self.read - self.manifest.position.read + has_letters

    def add(self, first: int, items: Sequence[Any]) -> None:
        """Buffer items numbered from `first`, less those that it already has."""
        assert first <= self.read, "a gap in the log"
        for seq, item in enumerate(items[self.read - first :], self.read):
            if (kind := type(item)) in TABLES:
                if kind not in self._pending:
                    self._pending[kind] = tables.Staged(kind)
                self._pending[kind].add(seq, item)
        self.read = max(self.read, first + len(items))

    def add_letter(self, number: int, letter: DeadLetter) -> bool:
        """Buffer retrieval's refusal of the log's item `number`. False if it is a repeat.

        Retrieval comes after the log, so its letters have no numbers of their own. It makes them
        in the log's order, and at most one for an item.
        """
        if number < self._letters_end:
            return False
        self._pending.setdefault(DeadLetter, tables.Staged(DeadLetter)).add(number, letter)
        self._letters_end = number + 1
        return True

    def commit(self, offsets: dict[str, int]) -> None:
        """After any error, claim the partition anew."""
        self._check_stamp()
        parts = self.manifest.parts + [self._write(k, v) for k, v in self._pending.items()]
        now_s = time.time()
        retired = {f: at for f, at in self.manifest.retired.items() if now_s - at < GRACE_S}
        for table in TABLES.values():
            while merging := _next_merge(parts, table):
                parts = [part for part in parts if part not in merging]
                parts.append(self._merge(merging))
                retired |= {part.file: now_s for part in merging}
        position = StreamPosition(self.manifest.position.history, offsets, read=self.read)
        self._replace(Manifest(position, parts, retired, letters_end=self._letters_end))
        self._pending.clear()
        if now_s - self._swept_s > _SWEEP_EVERY_S:
            self._sweep(now_s)

    def verify(self) -> None:
        self._check_stamp()
        if not self.manifest.is_whole(self.root):
            raise Fenced(f"a part of {self.folder} was deleted")

    def _check_stamp(self) -> None:
        found = Manifest.read(self.folder)
        if (found.stamp if found else "") != self.manifest.stamp:
            raise self._fenced()

    def _fenced(self) -> Fenced:
        return Fenced(f"{self.folder} has another writer, or was deleted")

    def _replace(self, manifest: Manifest) -> None:
        self._commits += 1
        position = replace(manifest.position.upgraded(), format_version=WAREHOUSE_FORMAT_VERSION)
        manifest = replace(manifest, position=position, stamp=f"{self._token}:{self._commits}")
        staged = files.stage_file(self._staging / MANIFEST, msgspec.json.encode(manifest))
        # Not a lock, which a frozen writer would hold for ever. Of two writers, the later to stage
        # finds the other's file: it removes it, or else it was renamed and the stamp has changed.
        for rival in set(self._staging.iterdir()) - {staged}:
            rival.unlink(missing_ok=True)
        self._check_stamp()
        try:
            staged.replace(self.folder / MANIFEST)
        except FileNotFoundError:
            raise self._fenced() from None
        files.sync(self.folder)
        self.manifest = manifest

    def _write(self, kind: type[LogRow], rows: tables.Staged) -> Part:
        staged = self.folder / f"{uuid4().hex}.tmp"
        try:
            staged.write_bytes(rows.lines)
            query = tables.select_staged(kind, glob.escape(str(staged.resolve())))
            file = self._new_part(TABLES[kind], query)
        finally:
            staged.unlink(missing_ok=True)
        return Part(file, TABLES[kind], rows.count, rows.end)

    def _merge(self, parts: list[Part]) -> Part:
        file = self._new_part(parts[0].table, f"FROM {queries.read_parts(self.root, parts)}")
        rows = sum(part.rows for part in parts)
        end = max(part.end for part in parts)
        return Part(file, parts[0].table, rows, end, parts[0].level + 1)

    def _new_part(self, table: str, query: str) -> str:
        file = f"{self.folder.name}/{table}-{uuid4().hex}.parquet"
        self._copy(query, self.root / file)
        return file

    def _copy(self, query: str, path: Path) -> None:
        import duckdb

        self._connection = self._connection or duckdb.connect(config={"threads": 1})
        try:
            target = quote(path.resolve())
            self._connection.execute(f"COPY ({query}) TO {target} ({_PARQUET})")
            files.sync(path)
        except BaseException as error:
            path.unlink(missing_ok=True)
            if isinstance(error, duckdb.IOException):
                raise Unavailable(f"cannot write to {self.folder}: {error}") from error
            raise

    def _describe(self) -> None:
        """Leave what a plain DuckDB needs: the script, and an empty part of each table."""
        path = self.root / "views.sql"
        script = queries.script(self.root).encode()
        if not path.exists() or path.read_bytes() != script:
            for kind, table in TABLES.items():
                staged = self.folder / f"{uuid4().hex}.tmp"
                self._copy(tables.select_staged(kind, None), staged)
                staged.replace(self.root / f"{table}.parquet")
            files.stage_file(path, script).replace(path)

    def _sweep(self, now_s: float) -> None:
        self._swept_s = now_s
        live = {part.file for part in self.manifest.parts} | self.manifest.retired.keys()
        for path in (*self.folder.glob("*.parquet"), *self.folder.glob("*.tmp")):
            unlisted = f"{self.folder.name}/{path.name}" not in live
            if unlisted and now_s - path.stat().st_mtime > GRACE_S:
                path.unlink(missing_ok=True)


def _next_merge(parts: list[Part], table: str) -> list[Part]:
    """Parts of one level merge when there are enough, so a row is rewritten only log n times."""
    levels: dict[int, list[Part]] = {}
    for part in parts:
        if part.table == table and part.rows < _FULL_ROWS:
            levels.setdefault(part.level, []).append(part)
    return next((group for group in levels.values() if len(group) >= _MERGE_WIDTH), [])
