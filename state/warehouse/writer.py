"""Writing one partition of the log as immutable Parquet parts.

A DuckDB file admits one process, and the log must be readable while it grows. The commit order:

1. New and merged parts are written and synced. Nobody reads them yet.
2. The manifest, which also holds the position, is replaced in one rename, if it is still the
   one this writer left.
3. Parts that have long been in no manifest are deleted.
"""

import glob
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import Fenced, Unavailable
from daimon.schemas.log import TABLES, Accepted, DeadLetter, LogRow, Row
from daimon.schemas.times import DAY_MS
from daimon.schemas.versions import WAREHOUSE_FORMAT_VERSION
from daimon.state import files
from daimon.state.warehouse import expiry, queries, sums, tables
from daimon.state.warehouse.manifest import MANIFEST, Manifest, Part
from daimon.state.warehouse.tables import STORED, quote

if TYPE_CHECKING:
    import duckdb

GRACE_S = 300.0
_SWEEP_EVERY_S = 60.0
_MERGE_WIDTH = 8
#: A part this large is never rewritten.
_FULL_ROWS = 1_000_000
#: Rows are summed once there are this many, or sooner if they are to be merged. Until then the
#: views add them up, which spares most commits two more files.
_SUM_FROM_ROWS = 10_000
_FEW_DAYS = 10_000
#: An event's `seq` is the number of its record times this, plus its place there.
_EVENT_PLACES = 2**24
#: A merge holds a whole row group in memory, and the default is four times this.
_PARQUET = "FORMAT parquet, CODEC zstd, ROW_GROUP_SIZE 30720"


def warehouse_of(data: str | Path) -> Path:
    return Path(data) / "warehouse"


class Warehouse:
    """Creating one claims the partition from any earlier writer."""

    def __init__(
        self,
        root: Path,
        partition: int,
        history: str,
        *,
        afresh: bool = False,
        keep_days: float | None = None,
    ) -> None:
        self.root = root
        self._keep_ms = round(keep_days * DAY_MS) if keep_days else None
        #: The time of the newest row, once it has been looked for.
        self._newest_ms = 0
        self.folder = root / f"p{partition}"
        self._token = uuid4().hex
        self._commits = 0
        self._pending = tables.Staging()
        #: By table that the next commit replaces: what its rows were copied from.
        self._copied: dict[str, str] = {}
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
        #: The first record of the journal whose events have not been added.
        self.journalled = self.manifest.journalled
        self._describe()

    @property
    def pending(self) -> int:
        """How many items and events no commit covers yet. Anything else counts as one."""
        manifest = self.manifest
        events = self._pending[Accepted].count if Accepted in self._pending else 0
        has_more = (
            self._letters_end > manifest.letters_end
            or self.journalled > manifest.journalled
            or bool(self._copied)
        )
        return self.read - manifest.position.read + events + has_more

    def add(self, first: int, items: Sequence[Any]) -> None:
        """Buffer items numbered from `first`, less those that it already has."""
        assert first <= self.read, "a gap in the log"
        for seq, item in enumerate(items[self.read - first :], self.read):
            if (kind := type(item)) in TABLES:
                self._pending[kind].add(seq, item)
        self.read = max(self.read, first + len(items))

    def add_letter(self, number: int, letter: DeadLetter) -> bool:
        """Buffer retrieval's refusal of the log's item `number`. False if it is a repeat.

        Retrieval comes after the log, so its letters have no numbers of their own. It makes them
        in the log's order, and at most one for an item.
        """
        if number < self._letters_end:
            return False
        self._pending[DeadLetter].add(number, letter)
        self._letters_end = number + 1
        return True

    def add_events(self, record: int, events: Sequence[Accepted]) -> None:
        """Buffer a journal record's events, unless it has them. Earlier records have no more."""
        if record >= self.journalled:
            for seq, event in enumerate(events, record * _EVENT_PLACES):
                self._pending[Accepted].add(seq, event)
            self.journalled = record + 1

    def replace_table(self, kind: type[LogRow], rows: Iterable[LogRow], source: str) -> None:
        """Buffer all that a table of what golems hold is to have."""
        self._pending[kind] = tables.Staged.of(kind, rows)
        self._copied[STORED[kind]] = source

    def commit(self, offsets: dict[str, int]) -> None:
        """After any error, claim the partition anew."""
        self._check_stamp()
        before = self.manifest
        new = [self._write(kind, rows) for kind, rows in self._pending.items() if rows.count]
        parts = [part for part in before.parts if part.table not in self._copied] + new
        cutoff_ms = self._due_cutoff_ms(new if self._newest_ms else parts)
        unsummed = [part for part in parts if part.table == TABLES[Row] and not part.summed]
        will_rewrite = cutoff_ms is not None or _next_merge(parts, TABLES[Row])
        if will_rewrite or sum(part.rows for part in unsummed) >= _SUM_FROM_ROWS:
            parts = [replace(part, summed=True) if part in unsummed else part for part in parts]
            parts += self._sum(unsummed)
        if cutoff_ms is not None:
            parts = self._expire(parts, cutoff_ms)
        for table in (*STORED.values(), *sums.VIEWS):
            while merging := _next_merge(parts, table):
                parts = [*(part for part in parts if part not in merging), self._merge(merging)]
        now_s = time.time()
        replaced = {part.file for part in before.parts} - {part.file for part in parts}
        retired = {file: at for file, at in before.retired.items() if now_s - at < GRACE_S}
        self._replace(
            Manifest(
                StreamPosition(before.position.history, offsets, read=self.read),
                parts,
                retired | dict.fromkeys(replaced, now_s),
                letters_end=self._letters_end,
                journalled=self.journalled,
                copied=before.copied | self._copied,
                cutoff_ms=before.cutoff_ms if cutoff_ms is None else cutoff_ms,
            )
        )
        self._pending.clear()
        self._copied.clear()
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
            return self._new_part(STORED[kind], query, rows.end)
        finally:
            staged.unlink(missing_ok=True)

    def _sum(self, parts: list[Part]) -> list[Part]:
        """New parts of hourly and daily sums, for the rows in `parts`."""
        made = []
        for group in _in_groups(parts):
            end = max(part.end for part in group)
            source = sums.of_rows(queries.read_parts(self.root, group))
            for table in (sums.HOURS, sums.DAYS):
                query = sums.to_store(sums.in_windows(table, source))
                made.append(self._new_part(table, query, end))
                source = queries.read_parts(self.root, made[-1:])
        return made

    def _merge(self, parts: list[Part]) -> Part:
        first = parts[0]
        source = queries.read_parts(self.root, parts)
        query = sums.to_store(source) if first.table in sums.VIEWS else f"FROM {source}"
        merged = self._new_part(first.table, query, max(part.end for part in parts))
        level = first.level + 1 if len(parts) >= _MERGE_WIDTH else first.level
        return replace(merged, level=level, summed=first.summed)

    def _due_cutoff_ms(self, unseen: list[Part]) -> int | None:
        if self._keep_ms is None:
            return None
        newest = (self._span(part)[1] for part in unseen if part.table in expiry.AGED_BY)
        self._newest_ms = max([self._newest_ms, *newest])
        return expiry.next_cutoff_ms(self._newest_ms, self._keep_ms, self.manifest.cutoff_ms)

    def _expire(self, parts: list[Part], cutoff_ms: int) -> list[Part]:
        """Replace the parts that have old rows by one of what is left of them."""
        for table in expiry.AGED_BY:
            if old := [p for p in parts if p.table == table and self._span(p)[0] < cutoff_ms]:
                query = expiry.survivors(table, queries.read_parts(self.root, old), cutoff_ms)
                left = self._new_part(table, query, max(part.end for part in old))
                left = replace(left, level=max(part.level for part in old), summed=old[0].summed)
                parts = [part for part in (*parts, left) if part not in old and part.rows]
        return parts

    def _span(self, part: Part) -> tuple[int, int]:
        query = expiry.span(part.table, queries.read_parts(self.root, [part]))
        ((oldest_ms, newest_ms),) = self._run(query)
        return oldest_ms, newest_ms

    def _new_part(self, table: str, query: str, end: int) -> Part:
        file = f"{self.folder.name}/{table}-{uuid4().hex}.parquet"
        return Part(file, table, self._copy(query, self.root / file), end)

    def _copy(self, query: str, path: Path) -> int:
        """Returns how many rows it wrote."""
        try:
            ((rows,),) = self._run(f"COPY ({query}) TO {quote(path.resolve())} ({_PARQUET})")
            files.sync(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return int(rows)

    def _run(self, query: str) -> list[Any]:
        import duckdb

        self._connection = self._connection or duckdb.connect(config={"threads": 1})
        try:
            return self._connection.execute(query).fetchall()
        except duckdb.IOException as error:
            raise Unavailable(f"cannot write to {self.folder}: {error}") from error

    def _describe(self) -> None:
        """Leave what a plain DuckDB needs: the script, and an empty part of each table."""
        path = self.root / "views.sql"
        script = queries.script(self.root).encode()
        if not path.exists() or path.read_bytes() != script:
            for table, query in queries.empty_parts().items():
                staged = self.folder / f"{uuid4().hex}.tmp"
                self._copy(query, staged)
                staged.replace(self.root / f"{table}.parquet")
            files.stage_file(path, script).replace(path)

    def _sweep(self, now_s: float) -> None:
        self._swept_s = now_s
        live = {part.file for part in self.manifest.parts} | self.manifest.retired.keys()
        for path in (*self.folder.glob("*.parquet"), *self.folder.glob("*.tmp")):
            unlisted = f"{self.folder.name}/{path.name}" not in live
            if unlisted and now_s - path.stat().st_mtime > GRACE_S:
                path.unlink(missing_ok=True)


def _in_groups(parts: list[Part]) -> Iterator[list[Part]]:
    """Of a bounded size, since a warehouse from before there were sums has all its rows to sum."""
    group: list[Part] = []
    for part in parts:
        group.append(part)
        if part is parts[-1] or sum(each.rows for each in group) >= _FULL_ROWS:
            yield group
            group = []


def _next_merge(parts: list[Part], table: str) -> list[Part]:
    """Parts of one level merge when there are enough, so a row is rewritten only log n times."""
    # A query of the days spends more on opening a part than on reading it, so they are kept few.
    small = [part for part in parts if part.table == table == sums.DAYS and part.rows < _FEW_DAYS]
    if len(small) > 1:
        return small
    levels: dict[int, list[Part]] = {}
    for part in parts:
        if part.table == table and part.rows < _FULL_ROWS:
            levels.setdefault(part.level, []).append(part)
    return next((group for group in levels.values() if len(group) >= _MERGE_WIDTH), [])
