"""Fan a market event out to the golems that follow its asset, as one record for each clade."""

from collections.abc import Iterable, Iterator

from daimon.processors.appraisal import feelings
from daimon.processors.appraisal.corrections import AlarmUndo
from daimon.processors.appraisal.outputs import accepted_rows, appraised_event, event_id_of
from daimon.processors.appraisal.roster import ALL_ASSETS, Roster
from daimon.processors.appraisal.state import AppraisalState
from daimon.processors.fold.dedup import id_hash
from daimon.schemas import causes
from daimon.schemas.alarms import Alarm, Threat
from daimon.schemas.emotions import NO_FEELING
from daimon.schemas.events import Anomaly, Price, Regime, clade_of, partition_key_of_golem
from daimon.schemas.records import AffectRecord, AppraisedEvent, JournalEntry, Reaction
from daimon.schemas.scoped import ScopedSettings


def appraise_price(
    state: AppraisalState, event: Price, entry: JournalEntry, scoped: ScopedSettings
) -> Iterator[AffectRecord]:
    """Update the price's feed once, then work out each follower's emotion from the result.

    A duplicate yields nothing. A late or rejected price is logged, but causes no emotion.
    """
    asset, markets = event.asset, state.markets
    if event.golem:
        state.roster.check(event.golem, asset)
    settings = scoped.of(event.golem) if event.golem else scoped.of_clade(event.clade)
    update = markets.apply_price(event, entry.at_ms, settings.market)
    if update is None:
        return
    event_id = event_id_of(event, entry)
    yield from accepted_rows(event, event_id, entry)
    for clade, names in _recipients(state.roster, event, entry):
        yield AppraisedEvent(
            origin=entry.origin,
            event_id=event_id,
            trigger="market.price",
            at_ms=entry.at_ms,
            clade=clade,
            cause=update.cause,
            asset=asset,
            reactions=[markets.react(name, asset, update) for name in names],
            detail=update.reading,
        )


def appraise_news(
    state: AppraisalState, event: Regime | Anomaly, entry: JournalEntry, scoped: ScopedSettings
) -> Iterator[AffectRecord]:
    """Store a published regime or an alarm, and tell each follower that has not had its id."""
    roster, markets = state.roster, state.markets
    if event.golem:
        roster.check(event.golem, event.asset)
    event_id = event_id_of(event, entry)
    digest = None if event.id is None else id_hash(event.id)
    # Whether a broadcast is a duplicate can differ by partition, so queries drop its repeats.
    if not (event.golem and digest and state.event_ids.has(event.golem, digest)):
        yield from accepted_rows(event, event_id, entry)
    threat = None
    if isinstance(event, Regime):
        has_changed = markets.publish_regime(event, entry.at_ms)
        feeling = feelings.PUBLISHED_REGIME if has_changed else NO_FEELING
        cause = causes.REGIME(asset=event.asset, regime=event.regime)
    else:
        threat = Threat(event.kind, event.asset, event.severity)
        template = causes.ALARM if event.severity else causes.ALL_CLEAR
        cause = template(asset=event.asset, kind=event.kind)
        markets.check_alarm_capacity(event)
    recipients = list(_recipients(roster, event, entry))
    if threat and isinstance(event, Anomaly):
        everyone = (name for _, names in recipients for name in names)
        replaced = {name: markets.latest_alarm(name, threat, entry.at_ms) for name in everyone}
        markets.store_alarm(event, Alarm(threat, entry.at_ms, cause.text))
    for clade, names in recipients:
        reactions = []
        for name in names:
            if digest:
                if state.event_ids.has(name, digest):
                    continue
                state.event_ids.add(name, partition_key_of_golem(name), digest)
            golem = roster.golems[name]
            exposure = golem.exposures.get(event.asset or ALL_ASSETS)
            if threat and isinstance(event, Anomaly):
                feeling = feelings.of_anomaly(event, exposure)
                if threat.severity:
                    undo = AlarmUndo(id_hash(event_id), threat, entry.at_ms, replaced[name])
                    state.undo_log.add(name, undo, scoped.of(name))
                roster.record_alarm(name, event.asset or ALL_ASSETS)
            regime = markets.regime_of(name, golem)
            reactions.append(Reaction(name, feeling, regime, exposure=exposure or 0.0))
        if reactions:
            appraised = appraised_event(event, entry, clade, cause, reactions, threat)
            was_broadcast = entry.move_step is not None and entry.move_step.step == "shared"
            appraised.is_broadcast = event.golem is None or was_broadcast
            yield appraised


def _recipients(
    roster: Roster, event: Price | Regime | Anomaly, entry: JournalEntry
) -> Iterable[tuple[str | None, list[str]]]:
    """The golems that the event reaches, by clade. A named golem starts to watch the asset."""
    asset = event.asset or ALL_ASSETS
    if event.golem is None:
        return roster.audience(asset, event.clade)
    if entry.move_step and entry.move_step.step == "shared" and not entry.move_step.tick:
        return []  # A move replays this broadcast only for its feed or alarm.
    golem = roster.golems.get(event.golem) or roster.get_or_create(event.golem, entry.at_ms)
    if asset and asset not in golem.exposures:
        roster.set_exposure(event.golem, asset, 0.0)
    return [(clade_of(event.golem), [event.golem])]
