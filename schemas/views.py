"""What stages keep for clients to read without asking, each under a name.

A view is stored with its stage's checkpoint, so it is never ahead of the journal. Only cortical
state is public. The names of the others have a tab between their parts, which no user's name can.
"""

from msgspec import Struct

from daimon.schemas.events import clade_of
from daimon.schemas.outputs import Cortical
from daimon.schemas.records import Alarm, PriceReading

CORTICAL = "cortical:"
MARKET = "market:"

FLEET = "*"


class Market(Struct, frozen=True, gc=False):
    """What one scope knows of an asset."""

    reading: PriceReading | None
    alarms: list[Alarm]

    @property
    def latest_ms(self) -> int:
        times = [alarm.since_ms for alarm in self.alarms]
        return max([*times, self.reading.at_ms] if self.reading else times, default=0)


View = Cortical | Market


def keeper_of(name: str) -> str:
    """The stage that keeps the view."""
    return "mood" if name.startswith(CORTICAL) else "appraisal"


def scopes_of(golem: str) -> list[str]:
    """Those whose market events can reach it: its own, its clade's and the fleet's."""
    clade = clade_of(golem)
    return [f"g{golem}", f"c{clade}", FLEET] if clade else [f"g{golem}", FLEET]


def market_name(scope: str, asset: str) -> str:
    return f"{MARKET}{scope}\t{asset}"


def is_of_fleet(name: str) -> bool:
    """Every partition has such a view alike."""
    return name.startswith(market_name(FLEET, ""))


def merge_markets(markets: list[Market]) -> Market:
    """The freshest reading, and the latest word on each danger."""
    readings = [market.reading for market in markets if market.reading]
    alarms: list[Alarm] = []
    for market in markets:
        for alarm in market.alarms:
            alarms = alarm.added_to(alarms)
    return Market(max(readings, key=lambda reading: reading.at_ms, default=None), alarms)
