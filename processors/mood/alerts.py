"""What an operator should hear about: once per cause and clade, not once per golem."""

from collections.abc import Iterator

from msgspec import Struct

from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables
from daimon.schemas.events import clade_of
from daimon.schemas.log import Alert, AlertCause
from daimon.schemas.times import DAY_MS, SECOND_MS

HELPLESSNESS = "learned_helplessness_detected"
HELPLESS_DOMINANCE = -0.3
_BLOCK_TICKS = 20
_BLOCKS = 10
_STUCK_TICKS = 500
_STUCK_MS = _STUCK_TICKS * 40 * SECOND_MS
_CAP_HITS = 3
#: A cause must have been absent for this long before it is raised again.
_QUIET_MS = DAY_MS


class Symptoms(Struct, gc=False, array_like=True):
    #: Dominance summed in blocks of ticks, the last of them unfinished.
    dominance: list[float] = []
    helpless: bool = False
    label: str = "neutral"
    label_tick: int = 1
    label_ms: int = 0
    capped_ms: list[int] = []

    def observe(self, tick: int, at_ms: int, dominance: float, label: str) -> None:
        if label != self.label or tick == 1:
            self.label = label
            self.label_tick = tick
            self.label_ms = at_ms
        if not self.dominance:
            self.dominance.append(0.0)
        self.dominance[-1] += dominance
        if tick % _BLOCK_TICKS == 0:
            del self.dominance[:-_BLOCKS]
            mean = add_up(self.dominance) / (_BLOCK_TICKS * _BLOCKS)
            self.helpless = len(self.dominance) == _BLOCKS and mean < HELPLESS_DOMINANCE
            self.dominance.append(0.0)

    def is_stuck(self, tick: int, at_ms: int) -> bool:
        return tick - self.label_tick >= _STUCK_TICKS and at_ms - self.label_ms >= _STUCK_MS

    def hit_cap(self, at_ms: int) -> bool:
        """Note that contagion was capped. True if that has become a habit."""
        self.capped_ms = [*self.capped_ms[1 - _CAP_HITS :], at_ms]
        return len(self.capped_ms) == _CAP_HITS and at_ms - self.capped_ms[0] <= DAY_MS


class Alerts:
    def __init__(self, tables: Tables) -> None:
        #: When each cause was last seen in each clade.
        self._seen = tables.open("alerts_seen", int)
        self._stale = tables.open("alerts_stale", int)

    def see(self, cause: AlertCause, golem: str, at_ms: int, message: str) -> list[Alert]:
        """Note that `cause` holds for `golem`. Gives an alert if that is news in its clade."""
        key = f"{cause}:{_group(golem)}"
        seen_ms = self._seen.get(key)
        if seen_ms is None or at_ms > seen_ms:
            self._seen.put(key, at_ms)
        is_news = seen_ms is None or at_ms - seen_ms > _QUIET_MS
        return [_alert(cause, golem, at_ms, message)] if is_news else []

    def check_feeds(self, stale: list[str], wall_ms: int) -> Iterator[Alert]:
        """`stale` is every golem whose advice has expired. A clade is raised again only after
        all of its members have recovered."""
        first: dict[str, str] = {}
        for golem in sorted(stale):
            first.setdefault(_group(golem), golem)
        for group in [group for group in self._stale if group not in first]:
            self._stale.drop(group)
        for group, golem in first.items():
            if group not in self._stale:
                self._stale.put(group, wall_ms)
                yield _alert("stale_feed", golem, wall_ms, "its advice has expired")


def _group(golem: str) -> str:
    clade = clade_of(golem)
    return f"{clade}/" if clade else golem


def _alert(cause: AlertCause, golem: str, at_ms: int, message: str) -> Alert:
    return Alert(
        id=f"{_group(golem)}:{cause}:{at_ms}",
        ts=at_ms,
        cause=cause,
        clade=clade_of(golem),
        golem=golem,
        message=f"{golem}: {message}",
    )
