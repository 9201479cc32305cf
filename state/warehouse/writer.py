"""Writing one partition of the log as immutable Parquet parts.

A DuckDB file admits one process, and the log must be readable while it grows. The commit order:

1. New and merged parts are written and synced. Nobody reads them yet.
2. The manifest, which also holds the position, is replaced in one rename, if it is still the
   one this writer left.
3. Parts that have long been in no manifest are deleted.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from daimon.schemas.checkpoint import StreamPosition
from daimon.schemas.errors import Fenced
from daimon.schemas.log import TABLES, AcceptedEvent, DeadLetter, LogRow
from daimon.schemas.state_rows import MemoryRow
from daimon.schemas.texts import Erased
from daimon.schemas.upgrade import PreservedItem
from daimon.state import files
from daimon.state.bookmarks import Bookmark
from daimon.state.warehouse import expiry, queries, subscribers, tables
from daimon.state.warehouse.manifest import MANIFEST, IndexEntry, Manifest, ParquetPart
from daimon.state.warehouse.parts import PartWriter
from daimon.state.warehouse.preserved import PreservedRows
from daimon.state.warehouse.rewrites import Rewrites, erasing
from daimon.state.warehouse.tables import TABLE_NAMES

GRACE_S = 300.0
_SWEEP_EVERY_S = 60.0
#: A large event counts as one for each so many bytes, toward the size of a commit.
_EVENT_BYTES = 1_000


def warehouse_of(data: str | Path) -> Path:
    return Path(data) / "warehouse"


class TableReplacement(NamedTuple):
    """All that a table of what golems hold is to have."""

    kind: type[LogRow]
    rows: tables.RowBuffer
    #: A digest of what they were made from.
    source: str


class Warehouse:
    """Creating one claims the partition from any earlier writer.

    If it is damaged, or `reset`, it starts again: from the `kept` rows, or else from nothing.
    """

    def __init__(
        self,
        root: Path,
        partition: int,
        history: str,
        *,
        reset: bool = False,
        keep_days: float | None = None,
        kept: PreservedRows | None = None,
    ) -> None:
        self._kept = kept
        self.root = root
        self._retention = expiry.Retention(keep_days) if keep_days else None
        self.folder = root / f"p{partition}"
        self._token = uuid4().hex
        #: By group, the places that are kept on Kafka. Each replaces any in the data folder.
        self.bookmarks: dict[str, Bookmark] = {}
        self._commits = 0
        self._pending = tables.RowBuffers()
        #: By table that the next commit replaces: what its rows were copied from.
        self._copied: dict[str, str] = {}
        self._erased: list[Erased] = []
        self._maker = PartWriter(root, self.folder)
        self._swept_s = 0.0
        self._staging = self.folder / "staging"
        found = Manifest.read(self.folder)
        self.manifest = found or Manifest(StreamPosition(history))
        self.manifest.position.check(history, f"the warehouse in {self.folder}")
        files.make_folder(self._staging)
        usable = None if reset else self._usable(found)
        start = usable or (kept.restore(root) if kept else Manifest(StreamPosition(history)))
        dropped = {part.file for part in self.manifest.parts} - {part.file for part in start.parts}
        retired = self.manifest.retired | dict.fromkeys(dropped, time.time())
        # Rows that are built again keep their numbers, and so their storage time.
        time_index = self.manifest.time_index or start.time_index
        self._replace(replace(start, retired=retired, time_index=time_index))

        #: How many items of the log have been added, committed or not.
        self.next_seq = self.manifest.position.read
        self._letters_end = self.manifest.letters_end
        self._describe()

    def _usable(self, found: Manifest | None) -> Manifest | None:
        """None if a part is missing, or it lacks some of the kept rows."""
        kept = self._kept.manifest() if self._kept else None
        if found is None or (kept and found.position.read < kept.position.read):
            return None
        upgraded = found.upgraded()
        return upgraded if upgraded.is_whole(self.root) else None

    @property
    def pending(self) -> int:
        """How many items no commit covers yet. Anything else counts as one."""
        manifest = self.manifest
        events = self._pending[AcceptedEvent]
        large_events = max(0, len(events.lines) // _EVENT_BYTES - events.count)
        has_more = self._letters_end > manifest.letters_end or bool(self._copied or self._erased)
        is_expiring = self._retention is not None and self._retention.is_due
        return self.next_seq - manifest.position.read + large_events + (has_more or is_expiring)

    def add(self, first: int, items: Sequence[Any]) -> None:
        """Buffer items numbered from `first`, less those that it already has."""
        assert first <= self.next_seq, "a gap in the log"
        for seq, item in enumerate(items[self.next_seq - first :], self.next_seq):
            if (kind := type(item)) in TABLES:
                self._pending[kind].add(seq, item)
            elif kind is PreservedItem and type(item.item) in TABLES:
                self._pending[type(item.item)].add(seq, item.item)
        self.next_seq = max(self.next_seq, first + len(items))

    def add_dead_letter(self, number: int, letter: DeadLetter) -> bool:
        """Buffer retrieval's refusal of the log's item `number`. False if it is a repeat.

        Retrieval comes after the log, so its letters have no numbers of their own. It makes them
        in the log's order, and at most one for an item.
        """
        if number < self._letters_end:
            return False
        self._pending[DeadLetter].add(number, letter)
        self._letters_end = number + 1
        return True

    def replace_table(self, replacement: TableReplacement) -> None:
        """At the next commit."""
        self._pending[replacement.kind] = replacement.rows
        self._copied[TABLE_NAMES[replacement.kind]] = replacement.source

    def erase(self, erased: Erased) -> None:
        """At the next commit: from all rows so far and the kept ones, and every earlier copy."""
        self._erased.append(erased)
        if erased.memories and TABLE_NAMES[MemoryRow] in self._copied:
            del self._pending[MemoryRow], self._copied[TABLE_NAMES[MemoryRow]]

    def source_of(self, kind: type[LogRow]) -> str | None:
        """That of the table's latest replacement, committed or not."""
        return self._copied.get(TABLE_NAMES[kind]) or self.manifest.copied.get(TABLE_NAMES[kind])

    def commit(self, offsets: dict[str, int]) -> None:
        """After any error, claim the partition anew."""
        self._check_stamp()
        before = self.manifest
        new = [self._maker.write(kind, rows) for kind, rows in self._pending.items() if rows.count]
        parts = [part for part in before.parts if part.table not in self._copied] + new
        copied, rewritten = before.copied, set[str]()
        if self._erased:
            rewrites = erasing(Erased.join(self._erased))
            rewritten = {TABLE_NAMES[each.kind] for each in rewrites.each}
            # A copy that came after the erasure has only what was written since.
            each = [own for own in rewrites.each if TABLE_NAMES[own.kind] not in self._copied]
            rewrites = Rewrites(each, rewrites.values)
            parts = self._maker.rewrite(parts, rewrites)
            copied = {table: source for table, source in copied.items() if table not in rewritten}
            if self._kept:
                self._kept.rewrite(rewrites)
        time_index, cutoffs = self._plan_expiry(parts)
        parts = self._maker.tidy(parts, cutoffs)
        if cutoffs and self._kept:
            self._kept.expire(cutoffs)
        now_s = time.time()
        replaced = {part.file for part in before.parts} - {part.file for part in parts}
        retired = {file: at for file, at in before.retired.items() if now_s - at < GRACE_S}
        self._replace(
            Manifest(
                StreamPosition(before.position.history, offsets, read=self.next_seq),
                parts,
                retired | dict.fromkeys(replaced, now_s),
                letters_end=self._letters_end,
                copied=copied | self._copied,
                time_index=time_index,
            )
        )
        self._pending.clear()
        self._copied.clear()
        self._erased.clear()
        if rewritten:
            self._maker.delete_unlisted(parts, rewritten)
        if now_s - self._swept_s > _SWEEP_EVERY_S:
            self._sweep(now_s)

    def delete_retired(self) -> None:
        """Without the usual wait for readers."""
        self._maker.delete_unlisted(self.manifest.parts, ["*"])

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
        manifest = replace(manifest, stamp=f"{self._token}:{self._commits}")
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

    def _plan_expiry(
        self, parts: list[ParquetPart]
    ) -> tuple[list[IndexEntry], expiry.Cutoffs | None]:
        """The next manifest's time index, and the rows that this commit is to drop."""
        retention, manifest = self._retention, self.manifest
        if retention is None:
            return manifest.time_index, None
        index = retention.extend_index(manifest.time_index, self.next_seq)
        bookmarks = (subscribers.bookmarks_in(self.root.parent) | self.bookmarks).values()
        history = manifest.position.history
        heard_end = subscribers.first_unread(bookmarks, history, self.folder.name, self.next_seq)
        spans = self._maker.spans(parts, range(retention.seen_end, heard_end))
        return index, retention.cutoffs(index, self.next_seq, spans, heard_end)

    def _describe(self) -> None:
        """Leave what a plain DuckDB needs: the script, and an empty part of each table."""
        path = self.root / "views.sql"
        script = queries.script(self.root).encode()
        if not path.exists() or path.read_bytes() != script:
            for table, query in queries.empty_parts().items():
                staged = self.folder / f"{uuid4().hex}.tmp"
                self._maker.copy(query, staged)
                staged.replace(self.root / f"{table}.parquet")
            files.stage_file(path, script).replace(path)

    def _sweep(self, now_s: float) -> None:
        self._swept_s = now_s
        live = {part.file for part in self.manifest.parts} | self.manifest.retired.keys()
        for path in (*self.folder.glob("*.parquet"), *self.folder.glob("*.tmp")):
            unlisted = f"{self.folder.name}/{path.name}" not in live
            if unlisted and now_s - path.stat().st_mtime > GRACE_S:
                path.unlink(missing_ok=True)
