"""Who exists, what they hold, and so whom an event reaches."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from heapq import nsmallest
from math import inf
from typing import Literal

from msgspec import Struct

from daimon.processors.appraisal.vitals import Clocks
from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables, by_name
from daimon.schemas import limits
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import clade_of
from daimon.schemas.times import DAY_MS
from daimon.schemas.trading import Hedges
from daimon.schemas.views import Audience, audience_view_name

#: Stands for the asset in an event that names none, which reaches every golem in its scope.
EVERYTHING = ""
#: After this long without an event, a golem that follows no asset can be evicted from a full clade.
_IDLE_MS = DAY_MS


class Golem(Struct, gc=False, array_like=True):
    born_ms: int
    #: The time of its newest own event.
    active_ms: int
    exposures: dict[str, float] = {}
    gross: float = 0.0
    #: The asset with the largest exposure, whose regime is the golem's.
    lead: str = EVERYTHING
    regime: str = "unknown"
    #: Setbacks in a row.
    streak: int = 0
    clocks: Clocks | None = None
    dead: bool = False
    #: The size of the vectors that come with its memories; 0 if none do, None before the first.
    vector_size: int | None = None
    #: When each position was last reported.
    reported_ms: dict[str, int] = {}
    hedges: Hedges | None = None
    #: The assets that it has had an alarm on, for its heirs.
    alarmed: dict[str, None] = {}
    #: The sum of its outcomes.
    profit_pct: float = 0.0
    #: Why a living golem is in no audience: it was evicted, or a move is still bringing it.
    absence: Literal["idle", "arriving"] | None = None


def _add_up_exposures(golem: Golem) -> None:
    sizes = list(map(abs, golem.exposures.values()))
    golem.gross = add_up(sizes)
    golem.lead = list(golem.exposures)[sizes.index(max(sizes))] if sizes else EVERYTHING


class Roster:
    def __init__(self, tables: Tables) -> None:
        self.golems = tables.open("golems", Golem, by_name)
        #: The living, by asset and clade (None for lone golems), sorted by name.
        self._audience: dict[str, dict[str | None, list[str]]] = {}
        for name, golem in self.golems.items():
            if not (golem.dead or golem.absence):
                for asset in (EVERYTHING, *golem.exposures):
                    insort(
                        self._audience.setdefault(asset, {}).setdefault(clade_of(name), []), name
                    )
        #: By clade, a time before which none of its members can be evicted. It only saves a search.
        self._none_idle_until_ms: dict[str, float] = {}
        #: By view name. It is a table only so that the changes to it are tracked.
        self.audiences = tables.open("audiences", Audience)
        for asset, clades in self._audience.items():
            for clade in clades:
                self._count(asset, clade)

    def check(self, name: str, asset: str | None = None) -> None:
        """Refuse an event for `name` that `get_or_create` and `hold` could not take."""
        golem = self.golems.get(name)
        most = limits.ASSETS_PER_GOLEM
        if golem is None:
            self.check_room(name)
        elif golem.dead:
            raise InvalidInput(f"`golem`: {name!r} is dead and takes no more events")
        elif asset and asset not in golem.exposures and len(golem.exposures) >= most:
            raise InvalidInput(f"`asset`: {name!r} is at the limit of {most:,} assets")

    def _is_full(self, clade: str | None) -> bool:
        return clade is not None and len(self._members(EVERYTHING, clade)) >= limits.CLADE_SIZE

    def check_room(self, name: str) -> None:
        if self._is_full(clade := clade_of(name)):
            raise InvalidInput(
                f"`golem`: clade {clade!r} is at the limit of {limits.CLADE_SIZE:,} members, and "
                "each follows an asset or has had an event within a day; retire some"
            )

    def evict_idle(self, clade: str | None, at_ms: int) -> list[str]:
        """If the clade is full, evict those idle longest, an eighth at once to spread the cost."""
        if not (clade and self._is_full(clade)):
            return []
        if at_ms < self._none_idle_until_ms.get(clade, -inf):
            return []
        members = ((self.golems[name], name) for name in self._members(EVERYTHING, clade))
        idle_from = [(g.active_ms + _IDLE_MS, name) for g, name in members if not g.exposures]
        oldest = nsmallest(limits.CLADE_SIZE // 8, idle_from)
        self._none_idle_until_ms[clade] = oldest[0][0] if oldest else inf
        evicted = [name for from_ms, name in oldest if from_ms <= at_ms]
        for name in evicted:
            self.evict(name)
        return evicted

    def evict(self, name: str) -> None:
        for asset in (EVERYTHING, *self.golems[name].exposures):
            self._stop_listening(name, asset)
        self.golems.edit(name).absence = "idle"

    def reserve(self, name: str, at_ms: int) -> None:
        """Create a golem that no shared event reaches until `readmit`."""
        self.golems.put(name, Golem(at_ms, at_ms, absence="arriving"))

    def refuse_if_arriving(self, name: str) -> None:
        if (golem := self.golems.get(name)) and golem.absence == "arriving":
            raise InvalidInput(
                f"`golem`: a move to {name!r} is unfinished; run `daimon move` again to finish it"
            )

    def readmit(self, name: str) -> None:
        """End a golem's absence."""
        golem = self.golems.edit(name)
        golem.absence = None
        for asset in (EVERYTHING, *golem.exposures):
            self._listen(name, asset)

    def revive(self, name: str) -> None:
        """With nothing held. It is refused, and nothing changes, unless the golem is dead."""
        if name not in self.golems or not self.golems[name].dead:
            raise InvalidInput(f"`golem`: {name!r} is not dead, so it cannot be revived")
        self.check_room(name)
        golem = self.golems.edit(name)
        golem.dead = False
        _add_up_exposures(golem)
        self._listen(name, EVERYTHING)

    def get_or_create(self, name: str, at_ms: int) -> Golem:
        """The golem, ready to be changed. Its first event creates it."""
        if name in self.golems:
            golem = self.golems.edit(name)
            golem.active_ms = max(golem.active_ms, at_ms)
            return golem
        golem = self.golems.put(name, Golem(at_ms, at_ms))
        self._listen(name, EVERYTHING)
        return golem

    def hold(self, name: str, asset: str, exposure: float) -> None:
        golem = self.golems.edit(name)
        exposures = golem.exposures
        if asset in exposures:
            exposures[asset] = exposure
            _add_up_exposures(golem)
            return
        # A new one comes last, so this gives what going through them all would.
        if not exposures or abs(exposure) > abs(exposures[golem.lead]):
            golem.lead = asset
        exposures[asset] = exposure
        golem.gross += abs(exposure)
        if not golem.absence:
            self._listen(name, asset)

    def let_go(self, name: str, asset: str) -> None:
        golem = self.golems.edit(name)
        if golem.exposures.pop(asset, None) is None:
            return
        _add_up_exposures(golem)
        golem.alarmed.pop(asset, None)
        if golem.hedges:
            golem.hedges.unlink(asset)
        if not golem.exposures:
            golem.regime = "unknown"
        if not golem.absence:
            self._stop_listening(name, asset)

    def note_alarm(self, name: str, asset: str) -> None:
        if asset:
            self.golems.edit(name).alarmed[asset] = None

    def mark_dead(self, name: str) -> None:
        golem = self.golems.edit(name)
        golem.dead = True
        for asset in (EVERYTHING, *golem.exposures):
            self._stop_listening(name, asset)
        golem.exposures.clear()
        golem.reported_ms.clear()

    def audience(self, asset: str, clade: str | None) -> Iterator[tuple[str | None, list[str]]]:
        """Those who hold or watch `asset`, clade by clade, in `clade` or else in the fleet."""
        clades = self._audience.get(asset, {})
        for name in (clade,) if clade else sorted(clades, key=lambda name: name or ""):
            members = clades.get(name, [])
            # Lone golems have no limit on their number, but a record has one on its size.
            for first in range(0, len(members), limits.CLADE_SIZE):
                yield name, members[first : first + limits.CLADE_SIZE]

    def _members(self, asset: str, clade: str | None) -> list[str]:
        return self._audience.get(asset, {}).get(clade, [])

    def _listen(self, name: str, asset: str) -> None:
        insort(self._audience.setdefault(asset, {}).setdefault(clade_of(name), []), name)
        self._count(asset, clade_of(name))

    def _stop_listening(self, name: str, asset: str) -> None:
        members = self._members(asset, clade_of(name))
        del members[bisect_left(members, name)]
        self._count(asset, clade_of(name))

    def _count(self, asset: str, clade: str | None) -> None:
        if clade is None:
            return
        self._none_idle_until_ms.pop(clade, None)
        name, size = audience_view_name(clade, asset), len(self._members(asset, clade))
        if not size:
            self.audiences.drop(name)
        elif self.audiences.get(name) != Audience(size):
            self.audiences.put(name, Audience(size))
