"""An index of each clade's members by the end of their cooldown, to avoid scanning the clade."""

from bisect import bisect_left, bisect_right, insort
from math import inf
from operator import itemgetter

_until = itemgetter(0)


class Cooldowns:
    """The index is derived from `CladeMember` rows. `until_ms` is None before any cooldown."""

    def __init__(self) -> None:
        self._by_clade: dict[str, list[tuple[float, str]]] = {}

    def add(self, clade: str, name: str, until_ms: int | None) -> None:
        insort(self._by_clade.setdefault(clade, []), _entry(name, until_ms))

    def remove(self, clade: str, name: str, until_ms: int | None) -> None:
        entries = self._by_clade[clade]
        del entries[bisect_left(entries, _entry(name, until_ms))]
        if not entries:
            del self._by_clade[clade]

    def members(self, clade: str) -> list[str]:
        return sorted(name for _, name in self._by_clade.get(clade, []))

    def ready(self, clade: str, at_ms: int) -> list[str]:
        """The sorted names of the members whose cooldown has ended by `at_ms`."""
        entries = self._by_clade.get(clade, [])
        return sorted(name for _, name in entries[: bisect_right(entries, at_ms, key=_until)])


def _entry(name: str, until_ms: int | None) -> tuple[float, str]:
    return -inf if until_ms is None else until_ms, name
