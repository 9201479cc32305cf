"""A life in bounded space, and the review that is made of it.

The life is cut into at most 64 stretches of equal numbers of experiences. When they run out,
neighbours merge and later stretches are twice as long.
"""

from itertools import pairwise
from math import sqrt
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from daimon.schemas.experience import Lessons, LifeArc, Moment, Testament, TurningPoint
from daimon.schemas.pad import NEUTRAL, Pad
from daimon.schemas.times import DAY_MS

_STRETCHES = 64
_PEAKS = 20
_PEAK_INTENSITY = 0.3
_TURN = 0.5
_TURNS = 5
#: In standard errors: a smaller change of fortune is luck, and no story.
_LUCK = 2.5
_SUMMARIES: dict[LifeArc, str] = {
    "redemptive": "It fell into trouble and came out of it.",
    "contaminating": "It rose, and then what had gone well turned bad.",
    "progressive": "Things went better as it lived.",
    "tragic": "Things went worse as it lived.",
    "stable": "It ended much as it began.",
}


class Stretch(Struct, gc=False, array_like=True):
    tick: int = 0
    ts: int = 0
    count: int = 0
    pad: Pad = NEUTRAL
    strongest: Moment | None = None
    #: How many of its experiences were results, and how those alone felt.
    results: int = 0
    fortune: Pad = NEUTRAL

    def absorb(self, other: "Stretch") -> "Stretch":
        self.tick, self.ts, self.count = other.tick, other.ts, self.count + other.count
        self.pad = self.pad.toward(other.pad, other.count / self.count)
        if other.results:
            self.results += other.results
            self.fortune = self.fortune.toward(other.fortune, other.results / self.results)
        if other.strongest and (
            self.strongest is None or other.strongest.intensity > self.strongest.intensity
        ):
            self.strongest = other.strongest
        return self


class Life(Struct, gc=False, array_like=True):
    born_ms: int
    parent: str | None = None
    died_ms: int | None = None
    cause: str | None = None
    stride: int = 1
    stretches: list[Stretch] = []
    peaks: list[Moment] = []
    milestones: dict[str, Moment] = {}
    best_pct: float = 0.0
    worst_pct: float = 0.0

    def add(self, stretch: Stretch) -> None:
        self.stretches.append(stretch)
        if len(self.stretches) == _STRETCHES:
            pairs = zip(self.stretches[::2], self.stretches[1::2], strict=True)
            self.stretches = [first.absorb(second) for first, second in pairs]
            self.stride *= 2

    def story(self, unfinished: Stretch) -> list[Stretch]:
        """The whole life, by its results if they tell a story: a fast feed would drown them."""
        whole = [*self.stretches, unfinished] if unfinished.count else self.stretches
        by_results = [replace(each, pad=each.fortune) for each in whole if each.results]
        return whole if arc_of(by_results)[0] == "stable" else by_results

    def is_peak(self, moment: Moment) -> bool:
        return moment.intensity > _PEAK_INTENSITY and (
            len(self.peaks) < _PEAKS or _height(moment) > _height(self.peaks[-1])
        )

    def has_peak_like(self, moment: Moment) -> bool:
        """Whether it is only more of a peak already kept, as the bars of one crash are."""
        return any(
            peak.emotion == moment.emotion
            and abs(moment.ts - peak.ts) < DAY_MS
            and _height(peak) > 0.8 * _height(moment)
            for peak in self.peaks
        )

    def add_peak(self, moment: Moment) -> None:
        self.peaks = sorted([*self.peaks, moment], key=_height, reverse=True)[:_PEAKS]


def _height(moment: Moment) -> float:
    return moment.intensity * abs(moment.pad.arousal)


def arc_of(stretches: list[Stretch]) -> tuple[LifeArc, float]:
    pleasures = [stretch.pad.pleasure for stretch in stretches]
    if len(pleasures) < 10:
        return "stable", 0.3
    quarter, flank = len(pleasures) // 4, len(pleasures) * 2 // 5
    early, middle, late = pleasures[:quarter], pleasures[flank:-flank], pleasures[-quarter:]
    # From neighbours' differences, which a trend hardly touches.
    variance = fmean((a - b) ** 2 for a, b in pairwise(pleasures)) / 2

    def above(high: list[float], low: list[float], margin: float) -> bool:
        luck = _LUCK * sqrt(variance / len(high) + variance / len(low))
        return fmean(high) - fmean(low) > max(margin, luck)

    if above(early, middle, 0.2) and above(late, middle, 0.15):
        return "redemptive", 0.7
    if above(middle, early, 0.2) and above(middle, late, 0.15):
        return "contaminating", 0.7
    if above(late, early, 0.2):
        return "progressive", 0.6
    return ("tragic", 0.6) if above(early, late, 0.3) else ("stable", 0.5)


def _turning_points(stretches: list[Stretch]) -> list[TurningPoint]:
    """Between the means on either side, so that one bad day in a good run is no turn."""
    width = max(1, len(stretches) // 10)
    turns = []
    for at in range(width, len(stretches) - width + 1):
        before = Pad.mean((stretch.pad, 1) for stretch in stretches[at - width : at])
        after = Pad.mean((stretch.pad, 1) for stretch in stretches[at : at + width])
        if (distance := before.distance(after)) > _TURN:
            first = stretches[at]
            turns.append(
                (distance, at, TurningPoint(first.tick, first.ts, before, after, first.strongest))
            )
    chosen: dict[int, TurningPoint] = {}
    for _, at, turn in sorted(turns, key=lambda found: -found[0]):
        if len(chosen) < _TURNS and all(abs(at - other) >= width for other in chosen):
            chosen[at] = turn
    return [chosen[at] for at in sorted(chosen)]


def review(
    golem: str, life: Life, unfinished: Stretch, ticks: int, tensions: list[str], lessons: Lessons
) -> Testament:
    stretches = life.story(unfinished)
    arc, confidence = arc_of(stretches)
    return Testament(
        golem=golem,
        parent=life.parent,
        born=life.born_ms,
        died=life.died_ms,
        cause=life.cause,
        ticks=ticks,
        arc=arc,
        arc_confidence=confidence,
        summary=_SUMMARIES[arc] if len(stretches) >= 10 else "Too little happened to tell.",
        trajectory=[(stretch.tick, stretch.pad.pleasure) for stretch in stretches],
        peaks=life.peaks,
        milestones=life.milestones,
        turning_points=_turning_points(stretches),
        tensions=tensions,
        lessons=lessons,
    )
