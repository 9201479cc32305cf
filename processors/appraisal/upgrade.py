"""Appraisal's part in an upgrade: refused events stay refused, and accepted events stay accepted.

A journal can contain several upgrades. This module picks the one that a replay follows, and later
stages see only its records. A replay from the start is first given the latest in-place upgrade,
which covers everything before it, imports included.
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


class _UpgradeState(Struct, array_like=True):
    name: str
    cut: JournalPosition | None
    source: str | None
    is_over: bool = False


class UpgradeTracker:
    def __init__(self, tables: Tables) -> None:
        self._state = tables.open("upgrade", _UpgradeState)
        self._refused = tables.open("upgrade_refused", str)
        self._reused_ids = tables.open("upgrade_reused_ids", int)
        latest = self._state.get(_LATEST)
        #: The upgrade that is under way, if any.
        self.current = None if latest is None or latest.is_over else latest

    def with_cutover(self, offset: int, items: list[JournalItem]) -> list[JournalItem]:
        """Return the items of the journal record at `offset`, with the cutover if it is due."""
        current = self.current
        if current is None or current.cut is None or offset < current.cut.offset:
            return items
        index = current.cut.index if offset == current.cut.offset else 0
        return [*items[:index], UpgradeCutover(current.name), *items[index:]]

    def follow(self, item: UpgradeItem) -> bool:
        """Fold in an upgrade's record. Return False if that upgrade is not the one followed."""
        current = self.current
        match item:
            case Upgrade():
                return self._begin(item)
            case PreservedItem(item=preserved):
                is_importing = current is not None and current.source is not None
                if is_importing and type(preserved) is DeadLetter and preserved.payload:
                    self._refused.put(preserved.id, preserved.reason)
                return is_importing
            case UpgradeCutover():
                return current is not None and item.upgrade == current.name
            case Upgraded():
                if current is None or item.upgrade != current.name:
                    return False
                self._state.edit(_LATEST).is_over = True
                self._refused.drop_all()
                self._reused_ids.drop_all()
                self.current = None
                return True
            case _:
                assert_never(item)

    def _begin(self, upgrade: Upgrade) -> bool:
        latest = self._state.get(_LATEST)
        # An in-place upgrade is given first or not at all. Only a new import can follow another.
        if latest and (self.current or upgrade.source is None or upgrade.name == latest.name):
            return False
        state = _UpgradeState(upgrade.name, upgrade.cut, upgrade.source)
        self.current = self._state.put(_LATEST, state)
        self._refused.put_all(upgrade.refused)
        self._reused_ids.put_all(upgrade.reused_ids)
        return True

    def refusal(self, entry: JournalEntry) -> str | None:
        """The reason for which the entry must be refused whatever the present rules say, if any."""
        if self.current and self.current.source not in (None, entry.source):
            return "an import is unfinished; once `daimon import` has run to its end, resend this"
        return self._refused.get(entry.origin)

    def allows_reuse(self, golem: str, at_ms: int, event_id: str) -> bool:
        """Whether the stored log accepted this event, although today's rules call it a duplicate.

        Each stored row allows one such event.
        """
        key = reuse_key(golem, at_ms, event_id)
        if remaining := self._reused_ids.get(key, 0):
            self._reused_ids.put(key, remaining - 1)
        return bool(remaining)
