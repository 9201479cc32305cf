"""The contagion stage: passes every item on, and adds what siblings catch from it.

It sees only golems' own feelings, so nothing that was caught is ever passed on. A cooldown per
receiver keeps a crash that frightens n golems from causing n² catches.
"""

from bisect import insort
from collections.abc import Container
from operator import attrgetter
from typing import Any

from msgspec import Struct, json

from daimon.processors.appraisal.feelings import SIBLING_DEATH
from daimon.processors.contagion.trust import Trust
from daimon.processors.stage import Stage
from daimon.processors.tables import Tables
from daimon.schemas.emotions import Feeling, nearest_emotion
from daimon.schemas.events import clade_of
from daimon.schemas.experience import Learned
from daimon.schemas.pad import Pad
from daimon.schemas.records import AffectItem, Appraised, Asked, Caught, Death, Result, Shared
from daimon.schemas.requests import AskLearned
from daimon.schemas.times import MINUTE_MS

_intensity = attrgetter("feeling.intensity")


class Member(Struct, gc=False, array_like=True):
    quiet_until_ms: int | None = None
    #: Apart, so that the panic before a sibling's death does not hide the death.
    mourning_until_ms: int | None = None
    #: Assets whose market events reach it directly, and so are not caught as well.
    follows: set[str] = set()


class Contagion(Stage):
    name = "contagion"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self._members = tables.open("members", Member)
        self._trust = Trust(tables)
        self._clades: dict[str, list[str]] = {}
        for name in self._members:
            insort(self._clades.setdefault(clade_of(name) or "", []), name)
        #: By clade: before this time, only these members can be out of their cooldown.
        self._awake: dict[str, tuple[int, list[str]]] = {}

    def apply(self, item: AffectItem, out: list[Any]) -> None:
        out.append(item)
        if type(item) is Asked and type(item.ask) is AskLearned:
            learned = json.decode(item.answer, type=Learned)
            learned.peers = self._trust.peers(item.golem)
            item.answer = json.encode(learned)
        if type(item) is not Appraised:
            return
        if type(item.detail) is Result:
            self._trust.resolve(item.reactions[0].golem, item.detail, item.at_ms)
        if item.clade is None:
            return
        asset = item.asset if item.trigger.startswith("market.") else None
        for reaction in item.reactions:
            member = self._members.get(reaction.golem) or self._join(item.clade, reaction.golem)
            if asset and asset not in member.follows:
                self._members.edit(reaction.golem).follows.add(asset)
        if type(item.detail) is Death:
            self._leave(item.clade, item.reactions[0].golem)
            if self.settings.contagion.enabled:
                self._mourn(item, item.clade, out)
        elif self.settings.contagion.enabled:
            self._spread(item, item.clade, asset, out)

    def _mourn(self, item: Appraised, clade: str, out: list[Any]) -> None:
        mourners = []
        for name in self._clades[clade]:
            until_ms = self._members[name].mourning_until_ms
            if until_ms is None or until_ms <= item.at_ms:
                self._members.edit(name).mourning_until_ms = self._cooled_ms(item)
                mourners.append((name, 1.0))
        if mourners:
            out.append(_caught(item, clade, item.reactions[0].golem, SIBLING_DEATH, mourners))

    def _cooled_ms(self, item: Appraised) -> int:
        return item.at_ms + round(self.settings.contagion.cooldown_minutes * MINUTE_MS)

    def _spread(self, item: Appraised, clade: str, asset: str | None, out: list[Any]) -> None:
        sender = max(item.reactions, key=_intensity)
        feeling: Feeling | None = sender.feeling
        only = None
        if type(item.detail) is Shared:
            feeling, only = _of_news(item.detail.valence), item.detail.to
        elif sender.feeling.intensity < self.settings.contagion.threshold:
            return
        witnesses = {reaction.golem for reaction in item.reactions}
        quiet_until_ms = self._cooled_ms(item)
        receivers = [
            name
            for name in self._rested(clade, item.at_ms)
            if name not in witnesses
            and only in (None, name)
            and asset not in self._members[name].follows
        ]
        if not receivers:
            return
        for name in receivers:
            self._members.edit(name).quiet_until_ms = quiet_until_ms
        self._note_cooldown(clade, quiet_until_ms)
        weighted = [(name, self._trust.weight(name, sender.golem)) for name in receivers]
        out.append(_caught(item, clade, sender.golem, feeling, weighted))
        if type(item.detail) is Shared:
            for name in receivers:
                self._trust.hear(name, sender.golem, item.cause, item.detail, item.at_ms)

    def _rested(self, clade: str, at_ms: int) -> list[str]:
        until_ms, awake = self._awake.get(clade, (at_ms, []))
        names = awake if at_ms < until_ms else self._clades[clade]
        return [name for name in names if self._is_rested(name, at_ms)]

    def _is_rested(self, name: str, at_ms: int) -> bool:
        quiet_until_ms = self._members[name].quiet_until_ms
        return quiet_until_ms is None or quiet_until_ms <= at_ms

    def _note_cooldown(self, clade: str, until_ms: int) -> None:
        awake = [name for name in self._clades[clade] if self._is_rested(name, until_ms - 1)]
        self._awake[clade] = (until_ms, awake)

    def _join(self, clade: str, name: str) -> Member:
        insort(self._clades.setdefault(clade, []), name)
        self._awake.pop(clade, None)
        return self._members.put(name, Member())

    def _leave(self, clade: str, name: str) -> None:
        self._clades[clade].remove(name)
        self._awake.pop(clade, None)
        self._members.drop(name)


def _caught(
    item: Appraised,
    clade: str,
    sender: str,
    feeling: Feeling | None,
    receivers: list[tuple[str, float]],
) -> Caught:
    cause, bereaved = f"from {sender}: {item.cause}", type(item.detail) is Death
    return Caught(
        item.origin, item.event_id, item.at_ms, clade, cause, sender, feeling, receivers, bereaved
    )


def _of_news(valence: float | None) -> Feeling | None:
    if valence is None:
        return None
    pad = Pad(1.0, 0.4, 0.4) if valence >= 0 else Pad(-1.0, 0.8, -0.5)
    return Feeling(nearest_emotion(pad.scaled(abs(valence))), pad, abs(valence), 0.5, "clade")
