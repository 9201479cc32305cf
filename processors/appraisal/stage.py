"""The appraisal stage: journal entries in, appraisals and dead letters out.

An event that is refused changes nothing, so every check comes before the first write. There are
two exceptions. A price at or below zero is a dead letter and also puts its asset in doubt. And idle
golems leave a full clade, or return to it, before the event is checked.
"""

from collections.abc import Container, Iterable, Iterator, Sequence

from msgspec import json
from msgspec.structs import replace

from daimon.processors.appraisal import feelings
from daimon.processors.appraisal.accepted import accepted, event_id_of
from daimon.processors.appraisal.arrivals import Arrivals
from daimon.processors.appraisal.calls.appraiser import Calls
from daimon.processors.appraisal.corrections import AlarmUndo, UndoLog
from daimon.processors.appraisal.golem_events import Appraisal, GolemEventAppraiser, PersonalEvent
from daimon.processors.appraisal.learning.beliefs import Beliefs
from daimon.processors.appraisal.learning.markers import EventContext, Markers
from daimon.processors.appraisal.market.markets import Markets
from daimon.processors.appraisal.requests import AppraisalRequests
from daimon.processors.appraisal.roster import ALL_ASSETS, Roster
from daimon.processors.appraisal.upgrade import UpgradeTracker
from daimon.processors.fold.dedup import DedupCache, id_hash, with_content
from daimon.processors.fold.stage import Stage
from daimon.processors.fold.tables import Tables
from daimon.schemas import causes
from daimon.schemas.alarms import Alarm, Threat
from daimon.schemas.digests import checksum
from daimon.schemas.emotions import NO_FEELING
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import (
    Anomaly,
    Born,
    Died,
    Event,
    Failure,
    GolemEvent,
    MarketEvent,
    OwnEvent,
    Position,
    Price,
    Regime,
    Retired,
    Retraction,
    Revived,
    clade_of,
    partition_key_of_golem,
)
from daimon.schemas.limits import LEAST_PRICE
from daimon.schemas.log import DeadLetter
from daimon.schemas.masking import mask_error
from daimon.schemas.moves import MoveStep
from daimon.schemas.parsing import AnyEvent, parser_for
from daimon.schemas.records import (
    AffectRecord,
    AppraisalInput,
    AppraisedEvent,
    EventDetail,
    GolemEvicted,
    GolemRestored,
    HasOrigin,
    Heartbeat,
    JournalEntry,
    KnowledgeRetracted,
    MemoriesMoved,
    Reaction,
    SettingsChanged,
)
from daimon.schemas.requests import Request
from daimon.schemas.views import AUDIENCE, FORMER, MARKET, SETTINGS, TRAITS, KnownTraits, View
from daimon.schemas.wording import Reason

_News = Regime | Anomaly
_Correction = Retraction | Revived
_canonical = json.Encoder(order="sorted").encode


class AppraisalStage(Stage[AppraisalInput, AffectRecord]):
    name = "appraisal"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self.upgrades = UpgradeTracker(tables)
        self._roster = Roster(tables)
        self._markers = Markers(tables)
        self._beliefs = Beliefs(tables)
        self.calls = Calls(tables, self._markers)
        self._ids = DedupCache(tables, "ids")
        self._markets = Markets(tables, self._roster)
        self._corrections = UndoLog(tables, self._roster, self._markets, self._markers, self.calls)
        self._appraiser = GolemEventAppraiser(
            self._roster, self._markets, self._markers, self._beliefs, self.calls, self._corrections
        )
        self._requests = AppraisalRequests(
            tables,
            self._roster,
            self._markers,
            self._beliefs,
            self.calls,
            self._corrections,
            self._markets,
            self.view,
        )
        self._arrivals = Arrivals(
            tables, self._roster, self._markets, self._markers, self._beliefs, self._corrections
        )
        self.on_settings_changed()

    def on_settings_changed(self) -> None:
        self._parser = parser_for(self.settings)

    def apply(self, item: AppraisalInput) -> Sequence[AffectRecord]:
        if isinstance(item, JournalEntry):
            if item.refused:
                return self.refuse(item, item.refused)
            try:
                return self._appraise(item)
            except InvalidInput as error:
                return self.refuse(item, str(error))
        if isinstance(item, Heartbeat):
            return [item]
        return [item] if self.upgrades.follow(item) else []

    def size(self, outputs: Sequence[AffectRecord | SettingsChanged]) -> int:
        size = 0
        for item in outputs:
            size += len(item.reactions) if type(item) is AppraisedEvent else 1
        return size

    def view_names(self, *, changed_only: bool) -> Iterable[str]:
        if self.journalled_settings and (self.settings_have_changed or not changed_only):
            yield SETTINGS
        yield from self._roster.audiences.changed if changed_only else self._roster.audiences
        yield from self._markets.view_names(changed_only=changed_only)
        yield from self.calls.view_names(changed_only=changed_only)
        yield from self._arrivals.view_names(changed_only=changed_only)
        # The markers of the dead are not in memory, so their view goes.
        ended_or_revived = self.tables.evicted.changed if changed_only else ()
        for golem in {*self._markers.with_traits(changed_only=changed_only), *ended_or_revived}:
            yield TRAITS + golem

    def view(self, name: str) -> View | None:
        if name == SETTINGS:
            return self.journalled_settings
        if name.startswith(TRAITS):
            traits = self._markers.traits(name.removeprefix(TRAITS))
            return KnownTraits(traits) if traits else None
        if name.startswith(FORMER):
            return self._arrivals.view(name)
        if name.startswith(AUDIENCE):
            return self._roster.audiences.get(name)
        return self._markets.view(name) if name.startswith(MARKET) else self.calls.view(name)

    def refuse(self, item: HasOrigin, reason: str) -> list[DeadLetter]:
        """With the record's bytes, and once for a fleet-wide one: not for its copies."""
        assert isinstance(item, JournalEntry)
        if item.copy:
            return []
        self._requests.receipts.add(item.label, reason)
        source = item.label or item.origin
        return [
            DeadLetter(
                source=source,
                reason=reason,
                payload=item.payload,
                id=item.origin,
                ts=item.at_ms,
                text_key=item.payload_key,
            )
        ]

    def _appraise(self, entry: JournalEntry) -> Sequence[AffectRecord]:
        event = self._parser.parse_journalled(entry.payload)
        # A price at or below zero has its effect although it is refused.
        has_effect = type(event) is Price and event.price < LEAST_PRICE
        if self.upgrades.current and not has_effect and (reason := self.upgrades.refusal(entry)):
            raise InvalidInput(reason)
        if event.golem:
            self.tables.reload(event.golem)
        if type(event) is Born and event.parent:
            self.tables.reload(event.parent)
        if event.golem and entry.move_step:
            return self._arrive(event.golem, event, entry, entry.move_step)
        if event.golem and not isinstance(event, Request):
            golem = self._roster.golems.get(event.golem)
            if golem is None or golem.absence:
                self._roster.refuse_if_arriving(event.golem)
                return self._join(event.golem, event, entry)
        return self._dispatch(event, entry)

    def _arrive(
        self, name: str, event: AnyEvent, entry: JournalEntry, move_step: MoveStep
    ) -> list[AffectRecord]:
        """Fold one of a move's entries. Only a refused start, or a loss, is a dead letter."""
        if move_step.step == "start":
            evicted = self._evict_idle(name, entry.at_ms)
            try:
                self._arrivals.start(name, move_step, entry.at_ms)
            except InvalidInput as error:
                return [*evicted, *self.refuse(entry, str(error))]
            return evicted
        if not self._arrivals.is_expected(name, move_step):
            return []
        if move_step.moved_state:
            return self._arrivals.complete(name, entry, move_step, move_step.moved_state)
        if move_step.step == "memories":
            return [
                MemoriesMoved(
                    entry.origin, entry.at_ms, name, move_step.former_names, entry.text_key
                )
            ]
        if not self._arrivals.is_new(name, move_step, entry.at_ms):
            return []
        try:
            felt = [item for item in self._dispatch(event, entry) if type(item) is AppraisedEvent]
        except InvalidInput:
            if move_step.tick:
                raise
            return []  # With no row to show for it, it was refused the first time too.
        return [replace(item, move_step=move_step) for item in felt]

    def _evict_idle(self, newcomer: str, at_ms: int) -> list[AffectRecord]:
        evicted = self._roster.evict_idle(clade_of(newcomer), at_ms)
        for name in evicted:
            self.calls.close_runs(name)
        return [self._end(name) for name in evicted]

    def _join(self, name: str, event: AnyEvent, entry: JournalEntry) -> list[AffectRecord]:
        """Fold an event of a golem that is new to its clade, or had been evicted from it."""
        items = self._evict_idle(name, entry.at_ms)
        is_back = False
        try:
            if name in self._roster.golems:
                self._roster.check_room(name)
                self._roster.readmit(name)
                self.tables.restore(name)
                items.append(GolemRestored(name))
                is_back = True
            missed = self._markets.alarms(name, ALL_ASSETS, entry.at_ms)
            items += self._dispatch(event, entry)
        except InvalidInput as error:
            items += self.refuse(entry, str(error))
        felt = [item for item in items if type(item) is AppraisedEvent]
        for item in felt:
            item.alarms = missed
        if is_back and not felt:  # It has not been told what it missed, so it must join again.
            self._roster.evict(name)
            items.append(self._end(name))
        return items

    def _dispatch(self, event: AnyEvent, entry: JournalEntry) -> Sequence[AffectRecord]:
        if isinstance(event, Price):
            return list(self._price(event, entry))
        if isinstance(event, _News):
            return list(self._news(event, entry))
        if isinstance(event, Request):
            settings = self.scoped.of(event.golem).markers
            answered = self._requests.answer(event, entry, settings)
            # An upgrade must not give an old request an effect that it did not have.
            return [
                item
                for item in answered
                if not (self.upgrades.current and type(item) is KnowledgeRetracted)
            ]
        # `PersonalEvent` lists the kinds that have a rule, so mypy refuses any other here.
        return self._personal(event, entry)

    def _price(self, event: Price, entry: JournalEntry) -> Iterator[AffectRecord]:
        asset = event.asset
        if event.golem:
            self._roster.check(event.golem, asset)
        settings = self.scoped.of(event.golem) if event.golem else self.scoped.of_clade(event.clade)
        quoted = self._markets.apply_price(event, entry.at_ms, settings.market)
        if quoted is None:
            return
        if event.price < LEAST_PRICE:
            yield from self.refuse(
                entry, f"`price` is {event.price:.6g}, not above zero, so {asset} is in doubt"
            )
        event_id = event_id_of(event, entry)
        yield from accepted(event, event_id, entry)
        for clade, names in self._reach(event, asset, entry):
            yield AppraisedEvent(
                origin=entry.origin,
                event_id=event_id,
                trigger="market.price",
                at_ms=entry.at_ms,
                clade=clade,
                cause=quoted.cause,
                asset=asset,
                reactions=[self._markets.react(name, asset, quoted) for name in names],
                detail=quoted.reading,
            )

    def _news(self, event: _News, entry: JournalEntry) -> Iterator[AffectRecord]:
        if event.golem:
            self._roster.check(event.golem, event.asset)
        mark = None if event.id is None else id_hash(event.id)
        # Who has heard wider news before depends on the partition, so the view drops its repeats.
        if not (event.golem and self._is_repeat(event.golem, mark)):
            yield from accepted(event, event_id_of(event, entry), entry)
        threat = None
        changed = False
        if isinstance(event, Regime):
            changed = self._markets.publish_regime(event, entry.at_ms)
            cause = causes.REGIME(asset=event.asset, regime=event.regime)
        else:
            threat = Threat(event.kind, event.asset, event.severity)
            template = causes.ALARM if event.severity else causes.ALL_CLEAR
            cause = template(asset=event.asset, kind=event.kind)
            self._markets.check_alarm_capacity(event)
        reached = list(self._reach(event, event.asset or ALL_ASSETS, entry))
        replaced = {}
        if threat and isinstance(event, Anomaly):
            everyone = (name for _, names in reached for name in names)
            replaced = {n: self._markets.latest_alarm(n, threat, entry.at_ms) for n in everyone}
            self._markets.store_alarm(event, Alarm(threat, entry.at_ms, cause.text))
        for clade, names in reached:
            reactions = []
            for name in names:
                if self._is_repeat(name, mark):
                    continue
                self._note_id(name, mark)
                golem = self._roster.golems[name]
                exposure = golem.exposures.get(event.asset or ALL_ASSETS)
                if isinstance(event, Anomaly):
                    feeling = feelings.of_anomaly(event, exposure)
                    if threat and threat.severity:
                        event_mark = id_hash(event_id_of(event, entry))
                        alarmed_assets = AlarmUndo(event_mark, threat, entry.at_ms, replaced[name])
                        self._corrections.add(name, alarmed_assets, self.scoped.of(name))
                    if event.asset:
                        self._roster.record_alarm(name, event.asset)
                else:
                    feeling = feelings.PUBLISHED_REGIME if changed else NO_FEELING
                regime = self._markets.regime_of(name, golem)
                reactions.append(Reaction(name, feeling, regime, exposure=exposure or 0.0))
            if reactions:
                appraised = _appraised(event, entry, clade, cause, reactions, threat)
                is_carried = entry.move_step is not None and entry.move_step.step == "shared"
                appraised.is_broadcast = event.golem is None or is_carried
                yield appraised

    def _reach(
        self, event: MarketEvent, asset: str, entry: JournalEntry
    ) -> Iterable[tuple[str | None, list[str]]]:
        """Whom the event reaches, by clade. A golem that it names begins to watch its asset."""
        if event.golem is None:
            return self._roster.audience(asset, event.clade)
        if entry.move_step and entry.move_step.step == "shared" and not entry.move_step.tick:
            return []  # It did not reach the golem then, but its feed or its alarm may count now.
        golems = self._roster.golems
        golem = golems.get(event.golem) or self._roster.get_or_create(event.golem, entry.at_ms)
        if asset and asset not in golem.exposures:
            self._roster.set_exposure(event.golem, asset, 0.0)
        return [(clade_of(event.golem), [event.golem])]

    def _personal(
        self, event: PersonalEvent | _Correction, entry: JournalEntry
    ) -> Sequence[AffectRecord]:
        name = event.golem
        event_id = event_id_of(event, entry)
        mark = None
        if event.id is not None:
            plain = id_hash(event.id)
            mark = _with_content_of(event, entry, plain)
            seen = self._ids.find(name, mark)
            if entry.move_step and seen not in (None, mark, plain):
                self._ids.discard(name, plain)  # It was accepted then, so the id had been freed.
            elif seen and not self.upgrades.allows_reuse(name, entry.at_ms, event_id):
                # An id that was noted without its content is taken for the same.
                if seen in (mark, plain):
                    return []
                raise InvalidInput(
                    f"`id`: {name!r} has had another event with the id {event.id!r}. To correct "
                    "that, send a `strategy.retraction` of it, and then this one with a new id"
                )
        if isinstance(event, _Correction):
            appraisal = self._correct(event, entry.at_ms)
        else:
            is_private = entry.move_step is not None and clade_of(name) is not None
            context = EventContext(event_id, entry.at_ms, entry.withheld, is_private)
            appraisal = self._appraiser.appraise(event, context, self.scoped.of(name))
        self._note_id(name, mark)
        regime = self._markets.regime_of(name, self._roster.golems[name])
        exposure = event.exposure if type(event) is Position else 0.0
        reaction = Reaction(name, appraisal.feeling, regime, appraisal.weight, exposure)
        appraised = _appraised(
            event, entry, clade_of(name), appraisal.cause, [reaction], appraisal.detail
        )
        row = accepted(event, event_id, entry)
        if type(event) is Revived:
            self.tables.restore(name)
            appraised.alarms = self._corrections.missed_alarms(name, entry.at_ms)
            return [*row, GolemRestored(name), appraised]
        if type(event) is Died or type(event) is Retired:
            return [*row, appraised, self._end(name)]
        return [*row, appraisal.noted, appraised] if appraisal.noted else [*row, appraised]

    def _correct(self, event: _Correction, at_ms: int) -> Appraisal:
        name = event.golem
        if isinstance(event, Revived):
            return Appraisal(NO_FEELING, causes.REVIVED(), self._corrections.revive(name, at_ms))
        self._roster.check(name)
        is_known = self._ids.has(name, id_hash(event.of))
        retracted = self._corrections.retract(event, self.scoped.of(name), is_known=is_known)
        noted = self._beliefs.retract_evidence(name, str(event.of))
        return Appraisal(NO_FEELING, causes.RETRACTED(of=event.of), retracted, noted=noted)

    def _end(self, name: str) -> GolemEvicted:
        self.tables.evict(name)
        return GolemEvicted(name)

    def _is_repeat(self, name: str, mark: bytes | None) -> bool:
        return mark is not None and self._ids.has(name, mark)

    def _note_id(self, name: str, mark: bytes | None) -> None:
        if mark is not None:
            self._ids.add(name, partition_key_of_golem(name), mark)


def _with_content_of(event: GolemEvent, entry: JournalEntry, mark: bytes) -> bytes:
    """The mark of an event's id, extended to tell whether another event says the same."""
    if isinstance(event, OwnEvent):
        content = {key: value for key, value in event.fields.items() if key not in ("id", "ts")}
        return with_content(mark, _canonical(content))
    if type(event) is Failure and event.reason:  # An old journal has it unmasked.
        event = replace(event, reason=mask_error(event.reason))
    summed = (entry.withheld and entry.withheld.checksum) or checksum(event)
    return with_content(mark, summed.encode())


def _appraised(
    event: Event,
    entry: JournalEntry,
    clade: str | None,
    cause: Reason,
    reactions: list[Reaction],
    detail: EventDetail | None,
) -> AppraisedEvent:
    return AppraisedEvent(
        origin=entry.origin,
        event_id=event_id_of(event, entry),
        trigger=event.type,
        at_ms=entry.at_ms,
        clade=clade,
        cause=cause,
        asset=getattr(event, "asset", None),
        reactions=reactions,
        detail=detail,
        text_key=entry.text_key,
    )
