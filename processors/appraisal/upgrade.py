"""Appraisal's part in an upgrade: what was refused stays refused, and the rest stays accepted.

It also decides which upgrade a refold follows, so later stages see only that one's records. A
journal can hold several. A fold from the start is given the latest in-place upgrade first, which
covers everything before it, imports included.
"""

from typing import assert_never

from msgspec import Struct

from daimon.processors.fold.tables import Tables
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import JournalEntry, JournalItem
from daimon.schemas.upgrade import (
    JournalPosition,
    PreservedItem,
    Upgrade,
    UpgradeCutover,
    Upgraded,
    UpgradeItem,
    reuse_key,
)

_LATEST = "latest"


class _Progress(Struct, array_like=True):
    name: str
    cut: JournalPosition | None
    source: str | None
    is_over: bool = False


class UpgradeTracker:
    def __init__(self, tables: Tables) -> None:
        self._progress = tables.open("upgrade", _Progress)
        self._refused = tables.open("upgrade_refused", str)
        self._reused_ids = tables.open("upgrade_reused_ids", int)
        latest = self._progress.get(_LATEST)
        #: The upgrade that is under way, if any.
        self.current = None if latest is None or latest.is_over else latest

    def with_cutover(self, offset: int, items: list[JournalItem]) -> list[JournalItem]:
        """The items of the journal record at `offset`, with the handover if that is due in it."""
        current = self.current
        if current is None or current.cut is None or offset < current.cut.offset:
            return items
        index = current.cut.index if offset == current.cut.offset else 0
        return [*items[:index], UpgradeCutover(current.name), *items[index:]]

    def follow(self, item: UpgradeItem) -> bool:
        """Fold in one of an upgrade's records. False if it belongs to one that is not followed."""
        current = self.current
        match item:
            case Upgrade():
                return self._begin(item)
            case PreservedItem(item=kept):
                is_importing = current is not None and current.source is not None
                if is_importing and type(kept) is DeadLetter and kept.payload:
                    self._refused.put(kept.id, kept.reason)
                return is_importing
            case UpgradeCutover():
                return current is not None and item.upgrade == current.name
            case Upgraded():
                if current is None or item.upgrade != current.name:
                    return False
                self._progress.edit(_LATEST).is_over = True
                self._refused.drop_all()
                self._reused_ids.drop_all()
                self.current = None
                return True
            case _:
                assert_never(item)

    def _begin(self, upgrade: Upgrade) -> bool:
        latest = self._progress.get(_LATEST)
        # An in-place upgrade is given first or not at all. Only a new import can follow another.
        if latest and (self.current or upgrade.source is None or upgrade.name == latest.name):
            return False
        progress = _Progress(upgrade.name, upgrade.cut, upgrade.source)
        self.current = self._progress.put(_LATEST, progress)
        self._refused.put_all(upgrade.refused)
        self._reused_ids.put_all(upgrade.reused_ids)
        return True

    def refusal(self, entry: JournalEntry) -> str | None:
        """Why the entry is refused whatever today's rules say, if it is."""
        if self.current and self.current.source not in (None, entry.source):
            return "an import is unfinished; once `daimon import` has run to its end, resend this"
        return self._refused.get(entry.origin)

    def allows_reuse(self, golem: str, at_ms: int, event_id: str) -> bool:
        """Whether the stored log accepted this event, although today's rules call it a duplicate.

        Each stored row allows one such event.
        """
        key = reuse_key(golem, at_ms, event_id)
        if left := self._reused_ids.get(key, 0):
            self._reused_ids.put(key, left - 1)
        return bool(left)
