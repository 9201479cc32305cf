"""One asset's prices in one scope: which to believe, and what they mean to a holder."""

from math import expm1

from msgspec import Struct, structs

from daimon.processors.appraisal.market.statistics import LONGEST_GAP, Stats, advance
from daimon.processors.appraisal.market.swings import Swings, measure
from daimon.schemas import causes, reasons
from daimon.schemas.events import Price
from daimon.schemas.limits import LEAST_PRICE
from daimon.schemas.pad import clamp, decay_factor
from daimon.schemas.records import PriceReading
from daimon.schemas.settings import MarketSettings
from daimon.schemas.times import DAY_MS, HOUR_MS
from daimon.schemas.trading import next_crash_level
from daimon.schemas.wording import Reason

#: A jump is believed once this many prices in a row have agreed with it.
_CONFIRMATIONS = 3
#: The most that may be risked, on either side, while the price is not known.
_DOUBT_CAP = 0.2
_DOUBT_ATTENTION = 0.5
#: A run that stops all trading on one side is a crisis, however slow the bars are.
_COLLAPSE_ATTENTION = 0.75
#: In standard deviations. Each step can be a trade, so they are large.
_DRIFT_STEP = 0.6
#: At this many tolerances off its peg, an asset is as broken as it can be.
_BROKEN_PEG = 6.0


class View(Struct, frozen=True, gc=False, array_like=True):
    """All that follows from the prices up to one bar."""

    stats: Stats
    regime: str = "unknown"
    #: How badly the peg broke in this episode (0 while it holds), and for how much observed
    #: time the price has been back.
    depeg: float = 0.0
    healed_ms: float = 0.0
    #: Recent danger over usual danger, smoothed over a few hours and a few bars.
    unrest: float = 1.0
    rout: int = 0
    #: None until there is a second price.
    swings: Swings | None = None
    #: The change over days, as a multiple of the one at which a rout starts.
    run: float = 0.0
    #: The outlook, in steps.
    drift: float = 0.0


class Feed(Struct, gc=False, array_like=True):
    view: View
    #: The view before the latest bar. An unfinished candle is recomputed from it, so thirty
    #: revisions are one move.
    before: View | None = None
    peg: float | None = None
    #: The times of the unbelieved prices since the last believed one.
    doubted: list[int] = []
    #: The level left behind by the last confirmed jump, in case that was a long glitch.
    abandoned: float | None = None
    #: Why the latest price is not believed, if it is not.
    doubt: str = ""
    #: The time and the ratio of the latest split, which a revised candle may declare again.
    split: tuple[int, float] | None = None

    @property
    def latest_ms(self) -> int:
        return self.doubted[-1] if self.doubted else self.view.stats.at_ms


def start(bar: Price, at_ms: int, settings: MarketSettings) -> Feed:
    first = View(Stats(bar.price, at_ms))
    return Feed(_assess(first, first.stats, None, bar.peg, settings), peg=bar.peg)


def accept(feed: Feed, bar: Price, at_ms: int, settings: MarketSettings) -> bool:
    """Fold in a price that is not late. False if it is not believed and is set aside."""
    feed.peg = bar.peg or feed.peg
    if bar.price < LEAST_PRICE:
        # However many agree, none confirms a jump. Only the time is kept, to know a late price.
        feed.doubted = [at_ms]
        return False
    if bar.split:
        _apply_split(feed, at_ms, bar.split)
    base = feed.before if at_ms == feed.view.stats.at_ms else feed.view
    if base is None or base.stats.price < LEAST_PRICE:
        feed.view = start(structs.replace(bar, peg=feed.peg), at_ms, settings).view
        if base:
            feed.doubted.clear()
        return True
    last = feed.view.stats.price
    if _is_jump(feed.view.stats, bar, settings.glitch_ratio):
        returned = feed.abandoned is not None and 0.5 < bar.price / feed.abandoned < 2
        if at_ms not in feed.doubted:
            feed.doubted.append(at_ms)
        if not returned and len(feed.doubted) < _CONFIRMATIONS:
            return False
        feed.abandoned = None if returned else last
        if returned or bar.price > last:
            # A new unit or a reused ticker, which is no return that anyone earned.
            base = structs.replace(base, stats=structs.replace(base.stats, price=bar.price))
            bar = structs.replace(bar, high=None, low=None)
    feed.doubted.clear()
    if _began_with_a_break(base, at_ms):
        base = View(Stats(base.stats.price, base.stats.at_ms))
    feed.before = base
    swings, weighing = measure(base.swings, base.stats, bar, at_ms, settings)
    stats = advance(base.stats, bar, at_ms, weighing, settings)
    feed.view = _assess(base, stats, swings, feed.peg, settings)
    return True


def _apply_split(feed: Feed, at_ms: int, ratio: float) -> None:
    """Restate what came before the bar at `at_ms` in new shares."""
    applied = feed.split[1] if feed.split and feed.split[0] == at_ms else 1.0
    feed.split = (at_ms, ratio)
    if at_ms != feed.view.stats.at_ms:
        feed.view = _in_new_shares(feed.view, ratio / applied)
    elif feed.before:
        feed.before = _in_new_shares(feed.before, ratio / applied)


def _in_new_shares(view: View, ratio: float) -> View:
    stats = structs.replace(view.stats, price=view.stats.price / ratio)
    return structs.replace(view, stats=stats, swings=view.swings and view.swings.split(ratio))


def _began_with_a_break(view: View, at_ms: int) -> bool:
    """Whether the feed's only gap so far was a break, as after a first price with no real time.

    The first gap sets the pace, which later ones change only slowly.
    """
    stats = view.stats
    is_first = view.swings is not None and view.swings.since_ms + stats.gap_ms == stats.at_ms
    return is_first and stats.gap_ms > max(DAY_MS, LONGEST_GAP * (at_ms - stats.at_ms))


def _is_jump(stats: Stats, bar: Price, ratio: float) -> bool:
    if bar.price > stats.price:
        return bar.price > stats.price * ratio
    # A collapse is believed at once if one was under way, or the bar traded all the way down.
    collapsing = stats.change < -0.3 or (bar.high is not None and bar.high > stats.price / 2)
    return bar.price < stats.price / ratio and not collapsing


def _assess(
    before: View, stats: Stats, swings: Swings | None, peg: float | None, settings: MarketSettings
) -> View:
    if peg is None:
        fast, middle, slow, _ = stats.dangers
        rate = min(0.25, 1 - decay_factor(stats.gap_ms, HOUR_MS))
        unrest = before.unrest + rate * ((fast + middle) / 2 / max(slow, 0.0005) - before.unrest)
        run = stats.change_over_days / settings.rout
        has_turned = swings and abs(stats.outlook - before.drift) > _DRIFT_STEP
        return View(
            stats,
            _regime(before.regime, stats, unrest),
            unrest=unrest,
            rout=next_crash_level(before.rout, run),
            swings=swings,
            run=run if swings else 0.0,
            drift=stats.outlook if has_turned else before.drift,
        )
    # A level, not a return: a price that sits still at 0.96 has not recovered.
    off = abs(stats.price / peg - 1) / settings.peg_tolerance
    if off > 1:
        return View(stats, "crisis", max(before.depeg, min(1.0, off / _BROKEN_PEG)), swings=swings)
    healed_ms = before.healed_ms + min(stats.gap_ms, 2 * stats.typical_gap_ms)
    if before.depeg and healed_ms < settings.peg_recovery_hours * HOUR_MS:
        return View(stats, "volatile", before.depeg, healed_ms, swings=swings)
    return View(stats, "calm", swings=swings)


def _regime(current: str, stats: Stats, unrest: float) -> str:
    """Each regime is easier to stay in than to enter, so that noise does not flip it."""
    if stats.move < -5 or (current == "crisis" and unrest > 1.5):
        return "crisis"
    if unrest > (1.2 if current in ("volatile", "crisis") else 1.9):
        return "volatile"
    if stats.outlook > (0.3 if current == "bull" else 0.7):
        return "bull"
    if stats.outlook < (-0.3 if current == "bear" else -0.7):
        return "bear"
    return "calm"


def read(feed: Feed, asset: str) -> PriceReading:
    """What the feed now means to a long holder."""
    view = feed.view
    stats = view.stats
    attention = view.swings.attention(stats) if view.swings else 0.0
    cap = 1.0
    danger = ""
    if view.depeg and feed.peg:
        cap = 0.4 - 0.3 * view.depeg
        danger = reasons.OFF_PEG(asset=asset, price=stats.price, peg=feed.peg).text
        if view.healed_ms:
            danger = reasons.PEG_REGAINED(asset=asset).text
        else:
            attention = max(attention, 0.7 + 0.3 * view.depeg)
    if abs(view.rout) == 2:
        attention = max(attention, _COLLAPSE_ATTENTION)
    if feed.doubt:
        attention = max(attention, _DOUBT_ATTENTION)
        cap = min(cap, _DOUBT_CAP)
    return PriceReading(
        asset=asset,
        price=stats.price,
        at_ms=stats.at_ms,
        covers_ms=stats.gap_ms,
        typical_gap_ms=stats.typical_gap_ms,
        trend=None if feed.peg else stats.outlook,
        attention=attention,
        risk_cap=cap,
        depeg_reason=danger,
        suspect_reason=feed.doubt,
        crash_level=view.rout,
        crash_ratio=view.run,
        volatility_ratio=view.swings.volatility_ratio if view.swings else 1.0,
        deadbanded_trend=view.drift,
    )


def describe_move(feed: Feed, asset: str, settings: MarketSettings) -> tuple[float, Reason]:
    """How the latest price strikes a long holder, in standard deviations, and its cause."""
    stats = feed.view.stats
    if feed.peg is None:
        move, template = stats.move, causes.PRICE_MOVE
        change = expm1(clamp(stats.change, -30, 30))
    elif abs(change := stats.price / feed.peg - 1) <= settings.peg_tolerance:
        move, template, change = 0.0, causes.ON_PEG, 0.0
    else:
        size = 2 + 2 * min(1.0, abs(change) / settings.peg_tolerance / _BROKEN_PEG)
        move, template = size if change > 0 else -size, causes.OFF_PEG
    was = feed.before.regime if feed.before else "unknown"
    regime = None if was in (feed.view.regime, "unknown") else feed.view.regime
    return move, template(asset=asset, change=change, price=stats.price, was=was, regime=regime)
