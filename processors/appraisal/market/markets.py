"""Market events: feeds and regimes by scope, and the reactions of those they reach.

A scope is the fleet, a clade or a golem. Nothing is shared between scopes, so no result depends
on who else is in the partition.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from daimon.processors.appraisal import feelings
from daimon.processors.appraisal.market import feed as feeds
from daimon.processors.appraisal.market.feed import Feed
from daimon.processors.appraisal.roster import EVERYTHING, Golem, Roster
from daimon.processors.appraisal.variants import Variants
from daimon.processors.fold.tables import Tables
from daimon.schemas import limits
from daimon.schemas.emotions import UNMOVED
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import MarketEvent, Price, Regime, clade_of, home_of_golem
from daimon.schemas.records import PriceReading, Reaction
from daimon.schemas.settings import MarketSettings
from daimon.schemas.times import span_text

_FLEET = "*"


class Quoted(Struct, frozen=True, gc=False):
    """What one price did to its feed. `move` is None if it is not to be felt."""

    cause: str
    reading: PriceReading | None
    move: float | None = None
    regime: str | None = None
    regime_changed: bool = False


def _scope(event: MarketEvent) -> str:
    return f"g{event.golem}" if event.golem else f"c{event.clade}" if event.clade else _FLEET


def _golem_of(key: str) -> str:
    return key.partition("\0")[0][1:] if key.startswith("g") else ""


def _home(event: MarketEvent) -> str:
    """Empty for the fleet's feeds, which every partition keeps alike."""
    return home_of_golem(event.golem) if event.golem else event.clade or ""


def _scopes(golem: str) -> Iterator[str]:
    yield f"g{golem}"
    if clade := clade_of(golem):
        yield f"c{clade}"
    yield _FLEET


class Markets:
    def __init__(self, tables: Tables, roster: Roster, rules: Variants) -> None:
        self._roster = roster
        self._feeds = tables.open("feeds", Feed, _golem_of)
        self._prices = rules.window(tables, "prices", _golem_of)
        self._price_mark = rules.price_mark
        #: Published regimes and their times.
        self._regimes = tables.open("regimes", tuple[int, str], _golem_of)
        self._sizes = Counter(key.partition("\0")[0] for key in (*self._feeds, *self._regimes))

    def quote(self, event: Price, at_ms: int, settings: MarketSettings) -> Quoted | None:
        """Fold a price into its feed. None for a repeat."""
        key = f"{_scope(event)}\0{event.asset}"
        asset = event.asset
        mark, timed = self._price_mark(event, at_ms)
        feed = self._feeds.get(key)
        if feed is None:
            self._make_room(event)
        elif (at_ms <= feed.latest_ms or not timed) and self._prices.has(key, mark):
            return None
        self._prices.add(key, _home(event), mark)
        if feed is None:
            feed = self._feeds.put(key, feeds.start(event, at_ms, settings))
        elif at_ms < feed.latest_ms:
            late = span_text(feed.latest_ms - at_ms)
            return Quoted(f"{asset} at {event.price:.6g} came {late} late and was not felt", None)
        elif not feeds.accept(self._feeds.edit(key), event, at_ms, settings):
            last = feed.view.stats.price
            doubt = f"{asset} at {event.price:.6g} after {last:.6g} is a suspected glitch"
            return Quoted(doubt, feeds.read(feed, asset, doubt))
        move, cause = feeds.describe_move(feed, asset, settings)
        regime = feed.view.regime
        was = feed.before.regime if feed.before else "unknown"
        changed = was not in (regime, "unknown")
        if changed:
            cause += f"; regime from {was} to {regime}"
        return Quoted(cause, feeds.read(feed, asset), move, regime, changed)

    def react(self, name: str, asset: str, quoted: Quoted) -> Reaction:
        golem = self._roster.golems[name]
        exposure = golem.exposures[asset]
        if quoted.move is None:
            return Reaction(name, UNMOVED, self.regime_of(name, golem), None, exposure)
        if quoted.regime and asset == golem.lead and golem.regime != quoted.regime:
            self._roster.golems.edit(name).regime = quoted.regime
        regime = self.regime_of(name, golem)
        feeling, weight = feelings.of_move(quoted.move, exposure, golem.gross, len(golem.exposures))
        if quoted.regime_changed and not feeling.intensity and regime == quoted.regime:
            feeling = feelings.DETECTED_REGIME
            weight = 0.0
        return Reaction(name, feeling, regime, weight, exposure)

    def latest(self, name: str, asset: str) -> PriceReading | None:
        """What the freshest feed in reach says, for a golem that takes a position in `asset`."""
        found = filter(None, (self._feeds.get(f"{scope}\0{asset}") for scope in _scopes(name)))
        feed = max(found, key=lambda feed: feed.view.stats.at_ms, default=None)
        if feed is None:
            return None
        if self._roster.golems[name].lead == asset:
            self._roster.golems.edit(name).regime = feed.view.regime
        return feeds.read(feed, asset)

    def publish_regime(self, event: Regime, at_ms: int) -> bool:
        """Record a published regime. False if it is late or changes nothing."""
        key = f"{_scope(event)}\0{event.asset or EVERYTHING}"
        if key not in self._regimes:
            self._make_room(event)
        since_ms, was = self._regimes.get(key, (at_ms, "auto"))
        if at_ms < since_ms:
            return False
        self._regimes.put(key, (at_ms, event.regime))
        return event.regime not in (was, "auto")

    def regime_of(self, name: str, golem: Golem) -> str:
        """The latest regime published for the golem, or else the one detected."""
        if not self._regimes:
            return golem.regime
        keys = (f"{s}\0{asset}" for s in _scopes(name) for asset in (golem.lead, EVERYTHING))
        published = filter(None, map(self._regimes.get, keys))
        _, regime = max(published, key=lambda entry: entry[0], default=(0, "auto"))
        return golem.regime if regime == "auto" else regime

    def _make_room(self, event: MarketEvent) -> None:
        if self._sizes[_scope(event)] >= limits.ASSETS_PER_SCOPE:
            raise InvalidInput(
                f"`asset`: this scope is at the limit of {limits.ASSETS_PER_SCOPE:,} assets"
            )
        self._sizes[_scope(event)] += 1
