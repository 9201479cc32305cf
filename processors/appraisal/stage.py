"""The appraisal stage: journal entries in, appraisals and dead letters out.

An event that is refused changes nothing, so every check comes before the first write.
"""

from collections.abc import Container, Iterable
from typing import Any

from daimon.processors.appraisal import feelings
from daimon.processors.appraisal.answers import Answers
from daimon.processors.appraisal.beliefs import Beliefs
from daimon.processors.appraisal.judge import Judge
from daimon.processors.appraisal.markers import Markers
from daimon.processors.appraisal.markets import Markets
from daimon.processors.appraisal.roster import EVERYTHING, Roster
from daimon.processors.repeats import Window, id_mark
from daimon.processors.stage import Stage
from daimon.processors.tables import Tables
from daimon.schemas import events
from daimon.schemas.emotions import UNMOVED
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import GolemEvent, MarketEvent, clade_of
from daimon.schemas.log import DeadLetter
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import (
    Appraised,
    Detail,
    Entry,
    JournalItem,
    Reaction,
    Threat,
)
from daimon.schemas.requests import Request


class Appraisal(Stage):
    name = "appraisal"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self._roster = Roster(tables)
        self._markets = Markets(tables, self._roster)
        self._ids = Window(tables, "ids")
        markers, beliefs = Markers(tables), Beliefs(tables)
        self._judge = Judge(self._roster, self._markets, markers, beliefs)
        self._answers = Answers(tables, self._roster, markers, beliefs, self._ids)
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
                elif type(event) is Request:
                    self._answers.answer(event, item, self.settings.markers, out)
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
        verdict = self._judge.judge(event, _event_id(event, entry), entry.at_ms, self.settings)
        self._note_id(name, event)
        regime = self._markets.regime_of(name, self._roster.golems[name])
        exposure = event.exposure if type(event) is events.Position else 0.0
        reaction = Reaction(name, verdict.feeling, regime, verdict.weight, exposure)
        if verdict.noted:
            out.append(verdict.noted)
        out.append(
            _appraised(event, entry, clade_of(name), verdict.cause, [reaction], verdict.detail)
        )

    def _is_repeat(self, name: str, event: events.Event) -> bool:
        return event.id is not None and self._ids.has(name, id_mark(event.id))

    def _note_id(self, name: str, event: events.Event) -> None:
        if event.id is not None:
            self._ids.add(name, id_mark(event.id))


def _event_id(event: events.Event, entry: Entry) -> str:
    # Never from the offset, which differs between an embedded run and Kafka.
    return f"{event.type}@{entry.at_ms}" if event.id is None else str(event.id)


def _appraised(
    event: events.Event,
    entry: Entry,
    clade: str | None,
    cause: str,
    reactions: list[Reaction],
    detail: Detail | None,
) -> Appraised:
    event_id, asset = _event_id(event, entry), getattr(event, "asset", None)
    return Appraised(
        entry.origin, event_id, event.type, entry.at_ms, clade, cause, asset, reactions, detail
    )
