"""Market events: feeds, regimes and alarms by scope, and the reactions of those they reach.

A scope is the fleet, a clade or a golem. Nothing is shared between scopes, so no result depends
on who else is in the partition.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from struct import pack

from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.appraisal import feelings
from daimon.processors.appraisal.market import feed as feeds
from daimon.processors.appraisal.market.feed import Feed
from daimon.processors.appraisal.roster import EVERYTHING, Golem, Roster
from daimon.processors.fold.dedup import DedupCache, fingerprint
from daimon.processors.fold.sums import add_up
from daimon.processors.fold.tables import Tables
from daimon.schemas import causes, limits
from daimon.schemas.alarms import Alarm, Threat
from daimon.schemas.emotions import NO_FEELING
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import (
    Anomaly,
    MarketEvent,
    Price,
    Regime,
    clade_of,
    partition_key_of_golem,
)
from daimon.schemas.records import PositionUpdated, PriceReading, Reaction
from daimon.schemas.settings import MarketSettings
from daimon.schemas.times import span_text
from daimon.schemas.views import (
    FLEET,
    MARKET,
    MarketView,
    market_view_name,
    merge_markets,
    scopes_of,
)
from daimon.schemas.wording import Reason


class Quoted(Struct, frozen=True, gc=False):
    """What one price did to its feed. `move` is None if it is not to be felt."""

    cause: Reason
    reading: PriceReading | None
    move: float | None = None
    regime: str | None = None
    regime_changed: bool = False
    #: The log return behind `move`.
    change: float = 0.0


def _scope(event: MarketEvent) -> str:
    return f"g{event.golem}" if event.golem else f"c{event.clade}" if event.clade else FLEET


def _golem_of(key: str) -> str:
    return key.partition("\0")[0][1:] if key.startswith("g") else ""


def _partition_key(event: MarketEvent) -> str:
    """Empty for the fleet's feeds, which every partition keeps alike."""
    return partition_key_of_golem(event.golem) if event.golem else event.clade or ""


def _price_mark(event: Price, at_ms: int) -> tuple[bytes, bool]:
    """What a repeat of the price is recognised by, and whether its time is part of that."""
    # The same price with a `split` corrects the one that was sent without.
    price = event.price * (event.split or 1.0)
    # Without a `ts` it takes the time of its arrival, which differs each time that it is sent.
    if event.ts is None and event.id is not None:
        return fingerprint(pack("<d", price) + str(event.id).encode()), False
    return fingerprint(pack("<qd", at_ms, price)), True


class Markets:
    def __init__(self, tables: Tables, roster: Roster) -> None:
        self._roster = roster
        self._feeds = tables.open("feeds", Feed, _golem_of)
        self._prices = DedupCache(tables, "prices", _golem_of)
        #: Published regimes and their times.
        self._regimes = tables.open("regimes", tuple[int, str], _golem_of)
        self._alarms = tables.open("alarms", list[Alarm], _golem_of)
        keys = (*self._feeds, *self._regimes, *self._alarms)
        self._sizes = Counter(key.partition("\0")[0] for key in keys)

    def quote(self, event: Price, at_ms: int, settings: MarketSettings) -> Quoted | None:
        """Fold a price into its feed. None for a repeat."""
        key = f"{_scope(event)}\0{event.asset}"
        asset = event.asset
        mark, timed = _price_mark(event, at_ms)
        feed = self._feeds.get(key)
        if feed is None:
            self._make_room(event)
        elif (at_ms <= feed.latest_ms or not timed) and self._prices.has(key, mark):
            return None
        self._prices.add(key, _partition_key(event), mark)
        if feed is None:
            feed = self._feeds.put(key, feeds.start(event, at_ms, settings))
            believed = event.price >= limits.LEAST_PRICE
        elif at_ms < feed.latest_ms:
            late = span_text(feed.latest_ms - at_ms)
            return Quoted(causes.LATE_PRICE(asset=asset, price=event.price, late=late), None)
        else:
            self._feeds.edit(key)
            believed = feeds.accept(feed, event, at_ms, settings)
        if not believed:
            is_positive = event.price >= limits.LEAST_PRICE
            template = causes.PRICE_GLITCH if is_positive else causes.PRICE_NOT_POSITIVE
            cause = template(asset=asset, price=event.price, before=feed.view.stats.price)
            feed.doubt = cause.text
            return Quoted(cause, feeds.read(feed, asset))
        feed.doubt = ""
        move, cause = feeds.describe_move(feed, asset, settings)
        regime, changed = feed.view.regime, cause.fields["regime"] is not None
        reading = feeds.read(feed, asset)
        return Quoted(cause, reading, move, regime, changed, feed.view.stats.change)

    def react(self, name: str, asset: str, quoted: Quoted) -> Reaction:
        golem = self._roster.golems[name]
        exposure = golem.exposures[asset]
        if quoted.move is None:
            return Reaction(name, NO_FEELING, self.regime_of(name, golem), None, exposure)
        if quoted.regime and asset == golem.lead and golem.regime != quoted.regime:
            self._roster.golems.edit(name).regime = quoted.regime
        regime = self.regime_of(name, golem)
        net = exposure
        at_risk = exposure
        if golem.hedges and exposure:
            legs = [golem.exposures[leg] for leg in golem.hedges.legs_of(asset)]
            net = add_up(legs)
            at_risk = net * abs(exposure) / add_up(map(abs, legs))
        move = quoted.move
        if abs(net) > 1:
            move = feelings.levered_move(move, quoted.change, abs(net))
        feeling, weight = feelings.of_move(move, at_risk, golem.gross, len(golem.exposures))
        if quoted.regime_changed and not feeling.intensity and regime == quoted.regime:
            feeling = feelings.DETECTED_REGIME
            weight = 0.0
        return Reaction(name, feeling, regime, weight, exposure)

    def _latest(self, name: str, asset: str) -> PriceReading | None:
        """What the freshest feed in reach says of `asset`."""
        found = filter(None, (self._feeds.get(f"{scope}\0{asset}") for scope in scopes_of(name)))
        feed = max(found, key=lambda feed: feed.view.stats.at_ms, default=None)
        if feed is None:
            return None
        if self._roster.golems[name].lead == asset:
            self._roster.golems.edit(name).regime = feed.view.regime
        return feeds.read(feed, asset)

    def held(self, name: str, asset: str, at_ms: int) -> PositionUpdated:
        """The present of an asset, for a golem that takes it up or has missed its events."""
        if alarms := self.alarms(name, asset, at_ms):
            self._roster.note_alarm(name, asset)
        return PositionUpdated(asset, self._latest(name, asset), alarms)

    def keep_alarm(self, event: Anomaly, alarm: Alarm) -> None:
        """For those who take the asset up later, or ask about it."""
        key = f"{_scope(event)}\0{event.asset or EVERYTHING}"
        if key not in self._alarms:
            self._make_room(event)
        self._alarms.put(key, alarm.added_to(self._alarms.get(key, [])))

    def alarms(self, name: str, asset: str, at_ms: int) -> tuple[Alarm, ...]:
        """Those in the golem's reach that have not run out by `at_ms`, all-clears included."""
        if not self._alarms:
            return ()
        kept = (self._alarms.get(f"{scope}\0{asset}", []) for scope in scopes_of(name))
        merged = merge_markets([MarketView(None, alarms) for alarms in kept])
        return tuple(alarm for alarm in merged.alarms if at_ms < alarm.until_ms)

    def standing(self, name: str, threat: Threat, at_ms: int) -> Alarm | None:
        """The latest word that the golem has on that kind of danger to that asset."""
        alarms = self.alarms(name, threat.asset or EVERYTHING, at_ms)
        return next(
            (alarm for alarm in alarms if alarm.is_about(threat) and alarm.is_in_era(at_ms)), None
        )

    def raised_for(self, name: str, at_ms: int) -> list[Alarm]:
        """All that stand for the golem, without all-clears."""
        assets = (EVERYTHING, *self._roster.golems[name].alarmed)
        found = (alarm for asset in assets for alarm in self.alarms(name, asset, at_ms))
        return [alarm for alarm in found if alarm.threat.severity]

    def hand_over(self, name: str, alarms: Iterable[Alarm]) -> tuple[Alarm, ...]:
        """Make them the golem's own. It watches their assets, so that it hears the all-clear."""
        taken = []
        for alarm in alarms:
            asset = alarm.threat.asset or EVERYTHING
            exposures = self._roster.golems[name].exposures
            if asset and asset not in exposures:
                if len(exposures) >= limits.ASSETS_PER_GOLEM:
                    continue
                self._roster.hold(name, asset, 0.0)
            key = f"g{name}\0{asset}"
            self._sizes[f"g{name}"] += key not in self._alarms
            self._alarms.put(key, alarm.added_to(self._alarms.get(key, [])))
            self._roster.note_alarm(name, asset)
            taken.append(alarm)
        return tuple(taken)

    def masked_in_clade(self, name: str, at_ms: int) -> Iterator[Alarm]:
        """A newcomer's all-clears do not answer its new clade's alarms: redate those after them."""
        for asset in (EVERYTHING, *self._roster.golems[name].exposures):
            kept = (self._alarms.get(f"{scope}\0{asset}", []) for scope in scopes_of(name)[1:])
            for alarm in merge_markets([MarketView(None, alarms) for alarms in kept]).alarms:
                word = self.standing(name, alarm.threat, at_ms)
                is_cleared = word is not None and word.threat.severity < alarm.threat.severity
                is_of_clade = alarm in self._alarms.get(f"c{clade_of(name)}\0{asset}", [])
                if word and is_cleared and is_of_clade and at_ms < alarm.until_ms:
                    yield replace(alarm, since_ms=word.since_ms + 1, raised_ms=alarm.since_ms)

    def view_names(self, *, changed_only: bool) -> Iterator[str]:
        for table in (self._feeds, self._alarms):
            for key in table.changed if changed_only else table:
                scope, _, asset = key.partition("\0")
                yield market_view_name(scope, asset)

    def view(self, name: str) -> MarketView | None:
        scope, _, asset = name.removeprefix(MARKET).partition("\t")
        feed = self._feeds.get(f"{scope}\0{asset}")
        alarms = self._alarms.get(f"{scope}\0{asset}", [])
        reading = feeds.read(feed, asset) if feed else None
        return MarketView(reading, alarms) if reading or alarms else None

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
        keys = (f"{s}\0{asset}" for s in scopes_of(name) for asset in (golem.lead, EVERYTHING))
        published = filter(None, map(self._regimes.get, keys))
        _, regime = max(published, key=lambda entry: entry[0], default=(0, "auto"))
        return golem.regime if regime == "auto" else regime

    def check_room(self, event: Anomaly) -> None:
        """Refuse an alarm that `keep_alarm` would."""
        if f"{_scope(event)}\0{event.asset or EVERYTHING}" not in self._alarms:
            self._check_size(event)

    def _make_room(self, event: MarketEvent) -> None:
        self._check_size(event)
        self._sizes[_scope(event)] += 1

    def _check_size(self, event: MarketEvent) -> None:
        if self._sizes[_scope(event)] >= limits.ASSETS_PER_SCOPE:
            raise InvalidInput(
                f"`asset`: this scope is at the limit of {limits.ASSETS_PER_SCOPE:,} assets"
            )
