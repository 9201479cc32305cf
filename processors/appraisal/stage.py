"""The appraisal stage: journal entries in, appraisals and dead letters out.

An event that is refused changes nothing, so every check comes before the first write.
"""

from collections.abc import Container, Iterable
from typing import Any

from daimon.processors.appraisal import feelings, vitals
from daimon.processors.appraisal.markets import Markets
from daimon.processors.appraisal.roster import EVERYTHING, Golem, Roster
from daimon.processors.intake.admit import parser_for
from daimon.processors.repeats import Window, fingerprint
from daimon.processors.stage import Stage
from daimon.processors.tables import Tables
from daimon.schemas import events
from daimon.schemas.emotions import UNMOVED, Feeling, baseline
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import GolemEvent, MarketEvent, clade_of
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import (
    Appraised,
    Birth,
    Death,
    Detail,
    Entry,
    Held,
    JournalItem,
    Reaction,
    Result,
    Shared,
    Threat,
    Vitality,
)

#: What a golem's own event comes to: the emotion, its cause in words, what later stages need,
#: and, for a sample, its weight in the mood.
Verdict = tuple[Feeling, str, Detail | None, float | None]


class Appraisal(Stage):
    name = "appraisal"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self._roster = Roster(tables)
        self._markets = Markets(tables, self._roster)
        self._ids = Window(tables, "ids")
        self.configured()

    def configured(self) -> None:
        self._parser = parser_for(self.settings)

    def apply(self, item: JournalItem, out: list[Any]) -> None:
        if type(item) is not Entry:
            out.append(item)
        elif item.refused:
            self.skip(item, item.refused, out)
        else:
            try:
                event = self._parser.parse(item.payload)
                if type(event) is events.Price:
                    self._price(event, item, out)
                elif isinstance(event, GolemEvent):
                    self._personal(event, item, out)
                elif isinstance(event, events.Regime | events.Anomaly):
                    self._news(event, item, out)
            except InvalidInput as error:
                self.skip(item, str(error), out)

    def size(self, item: Any) -> int:
        return len(item.reactions) if type(item) is Appraised else 1

    def skip(self, item: Entry, reason: str, out: list[Any]) -> None:
        if not item.copy:
            source = item.label or item.origin
            out.append(DeadLetter(source, reason, item.payload, item.origin, item.at_ms))

    def _price(self, event: events.Price, entry: Entry, out: list[Any]) -> None:
        asset = event.asset
        if event.golem:
            self._roster.check(event.golem, asset)
        quoted = self._markets.quote(event, entry.at_ms, self.settings.market)
        if quoted is None:
            return
        event_id = f"{asset}@{entry.at_ms}" if event.id is None else str(event.id)
        for clade, names in self._reach(event, asset, entry.at_ms):
            reactions = [self._markets.react(name, asset, quoted) for name in names]
            out.append(
                Appraised(
                    entry.origin, event_id, "market.price", entry.at_ms, clade,
                    quoted.cause, asset, reactions, quoted.reading,
                )
            )  # fmt: skip

    def _news(self, event: events.Regime | events.Anomaly, entry: Entry, out: list[Any]) -> None:
        if event.golem:
            self._roster.check(event.golem, event.asset)
        subject = f"{event.asset} " if event.asset else ""
        threat, changed = None, False
        if isinstance(event, events.Regime):
            changed = self._markets.publish_regime(event, entry.at_ms)
            cause = f"{subject}regime is {event.regime}"
        else:
            threat = Threat(event.kind, event.asset, event.severity)
            cause = f"{subject}{event.kind} {'alarm' if event.severity else 'all-clear'}"
        for clade, names in self._reach(event, event.asset or EVERYTHING, entry.at_ms):
            reactions = []
            for name in names:
                if self._is_repeat(name, event):
                    continue
                self._note_id(name, event)
                golem = self._roster.golems[name]
                exposure = golem.exposures.get(event.asset or EVERYTHING)
                if isinstance(event, events.Anomaly):
                    feeling = feelings.of_anomaly(event, exposure)
                else:
                    feeling = feelings.PUBLISHED_REGIME if changed else UNMOVED
                regime = self._markets.regime_of(name, golem)
                reactions.append(Reaction(name, feeling, regime, None, exposure or 0.0))
            if reactions:
                out.append(_appraised(event, entry, clade, cause, reactions, threat))

    def _reach(
        self, event: MarketEvent, asset: str, at_ms: int
    ) -> Iterable[tuple[str | None, list[str]]]:
        if event.golem is None:
            return self._roster.audience(asset, event.clade)
        golem = self._roster.golems.get(event.golem) or self._roster.meet(event.golem, at_ms)
        if asset and asset not in golem.exposures:
            self._roster.hold(event.golem, asset, 0.0)
        return [(clade_of(event.golem), [event.golem])]

    def _personal(self, event: GolemEvent, entry: Entry, out: list[Any]) -> None:
        name = event.golem
        if self._is_repeat(name, event):
            return
        self._roster.check(name, event.asset if type(event) is events.Position else None)
        judged = self._prejudge(event)
        self._note_id(name, event)
        golem = self._roster.meet(name, entry.at_ms)
        feeling, cause, detail, weight = (
            self._result(golem, *judged) if judged else self._judge(event, golem, entry.at_ms)
        )
        exposure = event.exposure if type(event) is events.Position else 0.0
        reaction = Reaction(name, feeling, self._markets.regime_of(name, golem), weight, exposure)
        out.append(_appraised(event, entry, clade_of(name), cause, [reaction], detail))

    def _prejudge(self, event: GolemEvent) -> tuple[Feeling, str] | None:
        """Whatever can still refuse the event, and the feeling of a success or setback."""
        match event:
            case events.Outcome():
                return feelings.of_outcome(event)
            case events.Prediction():
                return feelings.of_prediction(event)
            case events.Failure():
                golem = self._roster.golems.get(event.golem)
                return feelings.of_failure(event, golem.streak if golem else 0)
            case events.OwnEvent():
                return feelings.of_own(event, self.settings.rules)
            case events.Born(parent=str(parent)):
                _check_sibling(event.golem, parent, "parent")
            case events.Knowledge(to=str(to)):
                _check_sibling(event.golem, to, "to")
        return None

    def _result(self, golem: Golem, feeling: Feeling, cause: str) -> Verdict:
        if not feeling.intensity or not feeling.pad.pleasure:
            return feeling, cause, None, None
        if feeling.pad.pleasure > 0:
            golem.streak = 0
        else:
            feeling = feelings.worn_down(feeling, golem.streak)
            golem.streak += 1
        return feeling, cause, Result(golem.streak), None

    def _judge(self, event: GolemEvent, golem: Golem, at_ms: int) -> Verdict:
        match event:
            case events.Position(asset=asset, exposure=exposure):
                self._roster.hold(event.golem, asset, exposure)
                cause = f"holds {exposure:+g} of {asset}" if exposure else f"watches {asset}"
                return UNMOVED, cause, Held(asset, self._markets.latest(event.golem, asset)), None
            case events.Vitals():
                return self._vitals(event, golem, at_ms)
            case events.Knowledge(text=text):
                cause = f"shared: {text[:200]}" if text else "shared knowledge"
                return feelings.SHARING, cause, Shared(event.to, event.valence), None
            case events.Born(personality=personality, parent=parent):
                birth = Birth(baseline(personality) if personality else None, parent)
                return feelings.BIRTH, f"born of {parent}" if parent else "born", birth, None
            case events.Died(cause=cause_given):
                self._roster.bury(event.golem)
                cause = f"died: {cause_given[:200]}" if cause_given else "died"
                return feelings.ACCEPTANCE, cause, Death(cause), None
            case events.Remember():
                return UNMOVED, "remembered something", None, None
        raise AssertionError(f"no rule for {event.type}")

    def _vitals(self, event: events.Vitals, golem: Golem, at_ms: int) -> Verdict:
        before = golem.clocks
        if before and at_ms < before.at_ms:
            return UNMOVED, "vitals came late and were not felt", None, None
        age_ms = max(0, at_ms - golem.born_ms)
        clocks = golem.clocks = vitals.wind(before, event, at_ms, age_ms, self.settings.mortality)
        trend = event.epistemic - before.usual_fitness if before else 0.0
        feeling, cause = vitals.feel(event, clocks, trend)
        covers_ms = at_ms - before.at_ms if before else 0
        detail = Vitality(clocks.vitality, clocks.phase, event.hazard or 0.0, covers_ms)
        if clocks.phase != (before.phase if before else "thriving"):
            # Entering a phase is an event; being in one is a sample.
            return feeling, f"{cause}; now {clocks.phase}", detail, None
        return feeling, cause, detail, 1.0

    def _is_repeat(self, name: str, event: events.Event) -> bool:
        return event.id is not None and self._ids.has(name, fingerprint(str(event.id).encode()))

    def _note_id(self, name: str, event: events.Event) -> None:
        if event.id is not None:
            self._ids.add(name, fingerprint(str(event.id).encode()))


def _check_sibling(golem: str, other: str, field: str) -> None:
    if other == golem or clade_of(golem) is None or clade_of(other) != clade_of(golem):
        raise InvalidInput(f"`{field}`: {other!r} is not another golem in the clade of {golem!r}")


def _appraised(
    event: events.Event,
    entry: Entry,
    clade: str | None,
    cause: str,
    reactions: list[Reaction],
    detail: Detail | None,
) -> Appraised:
    # Never from the offset, which differs between an embedded run and Kafka.
    event_id = f"{event.type}@{entry.at_ms}" if event.id is None else str(event.id)
    asset = getattr(event, "asset", None)
    return Appraised(
        entry.origin, event_id, event.type, entry.at_ms, clade, cause, asset, reactions, detail
    )
