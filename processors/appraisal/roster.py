"""Who exists, what they hold, and so whom an event reaches."""

from bisect import bisect_left, insort
from collections.abc import Iterator

from msgspec import Struct

from daimon.processors.appraisal.vitals import Clocks
from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables, by_name
from daimon.schemas import limits
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import clade_of
from daimon.schemas.trading import Hedges
from daimon.schemas.views import Audience, audience_name

#: Stands for the asset in an event that names none, which reaches every golem in its scope.
EVERYTHING = ""


class Golem(Struct, gc=False, array_like=True):
    born_ms: int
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
            if not golem.dead:
                for asset in (EVERYTHING, *golem.exposures):
                    insort(
                        self._audience.setdefault(asset, {}).setdefault(clade_of(name), []), name
                    )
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
            self._check_room(name)
        elif golem.dead:
            raise InvalidInput(f"`golem`: {name!r} is dead and takes no more events")
        elif asset and asset not in golem.exposures and len(golem.exposures) >= most:
            raise InvalidInput(f"`asset`: {name!r} is at the limit of {most:,} assets")

    def _check_room(self, name: str) -> None:
        clade = clade_of(name)
        if clade and len(self._members(EVERYTHING, clade)) >= limits.CLADE_SIZE:
            raise InvalidInput(
                f"`golem`: clade {clade!r} is at the limit of {limits.CLADE_SIZE:,} members"
            )

    def revive(self, name: str) -> None:
        """With nothing held. It is refused, and nothing changes, unless the golem is dead."""
        if name not in self.golems or not self.golems[name].dead:
            raise InvalidInput(f"`golem`: {name!r} is not dead, so it cannot be revived")
        self._check_room(name)
        golem = self.golems.edit(name)
        golem.dead = False
        _add_up_exposures(golem)
        self._listen(name, EVERYTHING)

    def get_or_create(self, name: str, at_ms: int) -> Golem:
        """The golem, ready to be changed. Its first event creates it."""
        if name in self.golems:
            return self.golems.edit(name)
        self._listen(name, EVERYTHING)
        return self.golems.put(name, Golem(at_ms))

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
        name, size = audience_name(clade, asset), len(self._members(asset, clade))
        if not size:
            self.audiences.drop(name)
        elif self.audiences.get(name) != Audience(size):
            self.audiences.put(name, Audience(size))
