"""A golem's holdings taken together, at a cost that hardly grows with their number."""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct

from daimon.processors.mood.advice.risk import RiskState
from daimon.schemas.pad import clamp
from daimon.schemas.settings import AdviceSettings

_WATCHED_ATTENTION = 0.7


class Combined(Struct, gc=False):
    """Weighted by exposure. If nothing among them is held, those watched count equally."""

    invested: bool = False
    weight: float = 0.0
    #: The part of `weight` that their scales take away.
    cut: float = 0.0
    #: Of the holdings that give a reason, the largest cut, and its reasons.
    worst_cut: float = 0.0
    reasons: list[str] = []
    valid_until: int | None = None
    attention: float = 0.0
    #: The asset that calls for that attention.
    needs_watching: str | None = None

    @property
    def scale(self) -> float:
        return clamp(1 - self.cut / self.weight, 0.0, 1.0) if self.weight else 1.0

    def add(
        self,
        weight: float,
        cut: float,
        worst_cut: float,
        reasons: list[str],
        valid_until: int | None,
    ) -> None:
        self.weight += weight
        self.cut += cut
        if reasons and worst_cut >= self.worst_cut:
            self.worst_cut = worst_cut
            self.reasons = reasons
        if valid_until is not None and (self.valid_until is None or valid_until < self.valid_until):
            self.valid_until = valid_until


def _combine(risk: RiskState, assets: Iterable[str], settings: AdviceSettings) -> Combined:
    """`assets` is read twice."""
    combined = Combined()
    holdings = risk.holdings
    for asset in assets:
        holding = holdings[asset]
        if holding.exposure:
            combined.invested = True
        if holding.reading:
            attention = holding.reading.attention * (
                1.0 if holding.exposure else _WATCHED_ATTENTION
            )
            if attention > combined.attention:
                combined.attention = attention
                combined.needs_watching = asset
    for asset in assets:
        holding = holdings[asset]
        if weight := abs(holding.exposure) if combined.invested else 1.0:
            scale, reasons = risk.asset_scale(asset)
            cut = weight * (1 - scale)
            valid_until = holding.valid_until(settings) if combined.invested else None
            combined.add(weight, cut, cut, reasons, valid_until)
    return combined


def _merge(parts: Sequence[Combined]) -> Combined:
    merged = Combined(invested=any(part.invested for part in parts))
    for part in parts:
        if part.attention > merged.attention:
            merged.attention = part.attention
            merged.needs_watching = part.needs_watching
        if part.invested == merged.invested:
            merged.add(part.weight, part.cut, part.worst_cut, part.reasons, part.valid_until)
    return merged


class _Tree:
    """One golem's holdings in groups of `width`, then groups of groups, and so on up to one."""

    def __init__(self, risk: RiskState, width: int, settings: AdviceSettings) -> None:
        self.alarms = list(risk.alarms)
        self._risk = risk
        self._width = width
        self._settings = settings
        self._assets = list(risk.holdings)
        self._places = {asset: place for place, asset in enumerate(self._assets)}
        #: By level and group.
        self._known: dict[tuple[int, int], Combined] = {}

    def whole(self, changed: str | None) -> Combined:
        holdings = self._risk.holdings
        added = list(islice(reversed(holdings), len(holdings) - len(self._assets)))
        for asset in reversed(added):
            self._places[asset] = len(self._assets)
            self._assets.append(asset)
        top = 1
        while self._width**top < len(self._assets):
            top += 1
        for asset in (*added, *([changed] if changed in holdings else [])):
            for level in range(1, top + 1):
                self._known.pop((level, self._places[asset] // self._width**level), None)
        return self._group(top, 0)

    def _group(self, level: int, number: int) -> Combined:
        if known := self._known.get((level, number)):
            return known
        members = range(number * self._width, (number + 1) * self._width)
        if level == 1:
            found = _combine(self._risk, self._assets[members.start : members.stop], self._settings)
        else:
            span = self._width ** (level - 1)
            used = (member for member in members if member * span < len(self._assets))
            found = _merge([self._group(level - 1, member) for member in used])
        self._known[level, number] = found
        return found


class Combiner:
    """A tick changes one holding at most, so only the groups that it is in are worked out again.

    The groups depend on nothing but the order of the holdings, so the result is the same to the
    last bit whether or not they were cached.
    """

    def __init__(self, width: int, settings: AdviceSettings) -> None:
        self._width = width
        self._settings = settings
        self._trees: dict[str, _Tree] = {}

    def forget(self, golem: str) -> None:
        self._trees.pop(golem, None)

    def combine(self, golem: str, risk: RiskState, changed: str | None) -> Combined:
        """`changed` is the asset that this tick was about. The result is not to be written to."""
        if len(risk.holdings) <= self._width:
            return _combine(risk, risk.holdings, self._settings)
        tree = self._trees.get(golem)
        if tree is None or tree.alarms != risk.alarms:
            tree = self._trees[golem] = _Tree(risk, self._width, self._settings)
        return tree.whole(changed)
