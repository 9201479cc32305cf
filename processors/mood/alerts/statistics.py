"""What is kept of a golem's past rows, to tell when it is in trouble."""

from msgspec import Struct

from daimon.processors.fold.sums import add_up
from daimon.schemas.times import DAY_MS, SECOND_MS

HELPLESSNESS = "learned_helplessness_detected"
HELPLESS_DOMINANCE = -0.3
_BLOCK_TICKS = 20
_BLOCKS = 10
_STUCK_TICKS = 500
_STUCK_MS = _STUCK_TICKS * 40 * SECOND_MS
_CAP_HITS = 3


class AlertBaseline(Struct, gc=False, array_like=True):
    """Its scale, and the pace of its own events, as of its latest row."""

    at_ms: int
    scale: float
    #: The highest recent scale, which sinks with time.
    high_scale: float
    #: For how long prices have come since its own last event.
    quiet_ms: float = 0.0
    #: The longest of its recent silences, and how many it has ended.
    longest_quiet_ms: float = 0.0
    silences: int = 0


class AlertStatistics(Struct, gc=False, array_like=True):
    #: Dominance summed in blocks of ticks, the last of them unfinished.
    dominance: list[float] = []
    helpless: bool = False
    label: str = "neutral"
    label_tick: int = 1
    label_ms: int = 0
    capped_ms: list[int] = []
    usual: AlertBaseline | None = None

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
