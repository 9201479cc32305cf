"""The rows that an embedded store had at its last upgrade, which no refold can reproduce.

They live outside the warehouse, in a folder of the same layout, and a rebuilt warehouse starts from
them. Parts never change, so the two folders share them by hard links.
"""

import os
import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from daimon.schemas.state_rows import STATE_TABLES
from daimon.state import files
from daimon.state.warehouse.expiry import Cutoffs
from daimon.state.warehouse.manifest import MANIFEST, Manifest
from daimon.state.warehouse.parts import PartWriter
from daimon.state.warehouse.rewrites import Rewrites

_PARTITION = "p0"


def without_state_tables(manifest: Manifest) -> Manifest:
    """Keep only the log's parts. The other tables are copies of the stages' state."""
    parts = [part for part in manifest.parts if part.table not in STATE_TABLES.values()]
    return replace(manifest, parts=parts, retired={}, copied={}, stamp="")


class PreservedRows:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = root / _PARTITION
        self._part_writer = PartWriter(root, self._folder)

    def manifest(self) -> Manifest | None:
        """Return None if the folder or any of its parts is missing."""
        found = Manifest.read(self._folder)
        return found if found and found.has_all_parts(self.root) else None

    def preserve(self, source: Path, manifest: Manifest) -> None:
        """Durably link the parts that `manifest` lists from the folder `source`."""
        _link_parts(manifest, source, self.root)
        self._write(manifest)
        for folder in (self.root, self.root.parent, self.root.parent.parent):
            files.sync(folder)

    def restore(self, warehouse: Path) -> Manifest:
        """Link the parts into `warehouse`, and return the manifest that lists them."""
        manifest = self.manifest()
        if manifest is None:
            raise FileNotFoundError(f"{self.root} was deleted")
        _link_parts(manifest, self.root, warehouse)
        return manifest

    def expire(self, cutoffs: Cutoffs) -> None:
        """Drop the rows that the warehouse drops, or they would stay on the disk."""
        if before := self.manifest():
            parts = self._part_writer.compact(before.parts, cutoffs)
            if parts != before.parts:
                self._write(replace(before, parts=parts))

    def rewrite(self, rewrites: Rewrites) -> None:
        if before := self.manifest():
            self._write(replace(before, parts=self._part_writer.rewrite(before.parts, rewrites)))

    def _write(self, manifest: Manifest) -> None:
        path = self._folder / MANIFEST
        files.stage_file(path, msgspec.json.encode(manifest)).replace(path)
        files.sync(self._folder)
        self._part_writer.delete_unlisted(manifest.parts, ["*"])


def _link_parts(manifest: Manifest, source: Path, target: Path) -> None:
    files.make_folder(target / _PARTITION)
    for part in manifest.parts:
        staged = (target / part.file).with_suffix(".tmp")
        staged.unlink(missing_ok=True)
        try:
            os.link(source / part.file, staged)
        except OSError:  # Another volume, or a file system without hard links.
            files.create(staged)
            shutil.copyfile(source / part.file, staged)
            files.sync(staged)
        staged.replace(target / part.file)
        staged.unlink(missing_ok=True)  # Renaming over a link to the same file leaves both.
