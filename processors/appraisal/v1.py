"""The rules of appraisal in version 1, where later versions differ."""

from math import sqrt

from daimon.processors.appraisal.feelings import UsualSize, intensity_in_percent, name_outcome
from daimon.processors.appraisal.learning.proposals import PlainBelief
from daimon.processors.appraisal.market.feed import Feed, read_with
from daimon.processors.appraisal.market.statistics import Stats, Weighing, counted_gap_ms, hours_of
from daimon.processors.appraisal.market.swings import Swings
from daimon.processors.appraisal.variants import Variants, mark_by_time
from daimon.processors.fold.repeats import WINDOW_BYTES, Window, find_in
from daimon.schemas.emotions import UNMOVED, Feeling
from daimon.schemas.events import Outcome, Price
from daimon.schemas.records import PriceReading
from daimon.schemas.settings import MarketSettings


class _OwnersWindow(Window):
    """Exactly the last `REPEAT_WINDOW` of each owner, with no room shared by a home."""

    def find(self, owner: str, mark: bytes) -> bytes | None:
        marks = self._older.get(owner, b"") + self._newer.get(owner, b"")
        return find_in(marks[-WINDOW_BYTES:], mark)

    def _make_room(self, owner: str, home: str) -> None:
        self._older.put(owner, self._older.get(owner, b"")[-WINDOW_BYTES:])


def _measure_by_the_clock(
    before: Swings | None, stats: Stats, bar: Price, at_ms: int, settings: MarketSettings
) -> tuple[None, Weighing]:
    return None, Weighing(sqrt(hours_of(at_ms - stats.at_ms)), counted_gap_ms(stats, at_ms))


def _read_absolute_danger(feed: Feed, asset: str, doubt: str) -> PriceReading:
    danger = feed.view.stats.danger
    return read_with(feed, asset, doubt, danger / (danger + 0.008))


def _feel_outcome_in_percent(event: Outcome, usual: UsualSize, drawdown_limit: float) -> Feeling:
    gap_pct = event.pnl_pct - (event.expected_pct or 0.0)
    if not gap_pct:
        return UNMOVED
    intensity = intensity_in_percent(gap_pct)
    return name_outcome(event.pnl_pct, gap_pct, intensity, frightening=gap_pct < -5)


VARIANTS = Variants(
    window=_OwnersWindow,
    inherit_beliefs=lambda beliefs, parent, child: None,
    belief_kind=PlainBelief,
    shared_text=lambda event: None,
    firsthand=lambda markers, golem, traits: None,
    price_mark=mark_by_time,
    measure=_measure_by_the_clock,
    read=_read_absolute_danger,
    keeps_warnings=False,
    levered_move=lambda move, change, leverage: move,
    feel_outcome=_feel_outcome_in_percent,
    keeps_profit=False,
    mark_content=lambda mark, event: mark,
    as_call=lambda event: None,
    after_death=lambda golem: [],
)
