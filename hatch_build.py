"""Builds the same package whether or not the source tree has kept its symlinks.

`daimon/` reaches four top-level folders through symlinks. A source zip, or git without symlink
support, leaves a small text file in the place of each.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LINKED_FOLDERS = ("processors", "schemas", "state", "streams")


class LinkedFolders(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for name in LINKED_FOLDERS:
            if (root / "daimon" / name).is_dir():  # A symlink, or the real folder of an sdist.
                continue
            if not (root / name).is_dir():
                raise FileNotFoundError(f"the source in {root} is incomplete: {name}/ is missing")
            if version == "editable":
                raise NotADirectoryError(
                    f"an editable install needs daimon/{name} to be a symlink to ../{name}. "
                    "Install without -e, or clone with `git clone -c core.symlinks=true`"
                )
            build_data["force_include"][name] = f"daimon/{name}"
