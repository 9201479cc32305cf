"""The contagion stage: passes every item on, and adds what siblings catch and hear.

It sees only golems' own feelings, so nothing that was caught is ever passed on. A cooldown per
receiver keeps a crash that frightens n golems from causing n² catches. It limits
feeling only: what is shared is always heard.
"""

from collections.abc import Container, Sequence
from operator import attrgetter
from typing import assert_never

from msgspec import Struct
from msgspec.structs import replace

from daimon.processors.contagion.cooldowns import Cooldowns
from daimon.processors.contagion.hearsay import Claim, Hearsay
from daimon.processors.contagion.telling import tell
from daimon.processors.contagion.trust import Trust
from daimon.processors.fold.stage import Stage
from daimon.processors.fold.tables import Tables
from daimon.schemas import causes
from daimon.schemas.emotions import Feeling, nearest_emotion
from daimon.schemas.events import clade_of
from daimon.schemas.log import Accepted, DeadLetter, Proposed
from daimon.schemas.moves import Carried
from daimon.schemas.pad import Pad
from daimon.schemas.records import (
    Adopted,
    Appraised,
    Asked,
    Birth,
    Caught,
    Death,
    Ended,
    Felt,
    Heartbeat,
    LetGo,
    Noted,
    Result,
    Resumed,
    Retracted,
    Shared,
    Told,
    Untold,
)
from daimon.schemas.requests import AskEstate, AskGut, AskLearned, Brief
from daimon.schemas.times import MINUTE_MS
from daimon.schemas.upgrade import Handover, Kept, Upgrade, Upgraded

_SIBLING_DEATH = Feeling("sadness", Pad(-0.4, 0.3, -0.2), 0.6, 0.5, "clade")
_intensity = attrgetter("feeling.intensity")


class Member(Struct, gc=False, array_like=True):
    quiet_until_ms: int | None = None
    #: A cooldown of its own, so that catching a sibling's last panic does not block the news of
    #: its death.
    mourning_until_ms: int | None = None
    #: Assets whose market events reach it directly, and so are not caught as well.
    follows: set[str] = set()


class ContagionStage(Stage[Felt, Felt]):
    name = "contagion"

    def __init__(self, tables: Tables, quarantined: Container[str] = ()) -> None:
        super().__init__(tables, quarantined)
        self._members = tables.open("members", Member)
        self._trust = Trust(tables)
        self._hearsay = Hearsay(tables, self._trust)
        self._quiet = Cooldowns()
        self._mourning = Cooldowns()
        for name, member in self._members.items():
            self._index(clade_of(name) or "", name, member)

    def apply(self, item: Felt) -> list[Felt]:
        match item:
            case Appraised() if item.is_silent:
                return [item]
            case Appraised():
                if item.carried:
                    self._take_estate(item.reactions[0].golem, item.carried)
                caught = self._observe(item)
                return [item, *([caught] if caught else []), *self._inform(item)]
            case Accepted() | Adopted():
                return [item]
            case Asked():
                self._add_to_answer(item)
                return [item]
            case Resumed():
                self.tables.resume(item.golem)
                return [item]
            case Ended():
                if item.golem in self._members:  # It was idle. The dead have left already.
                    self._leave(clade_of(item.golem) or "", item.golem)
                self.tables.release(item.golem)
                return [item]
            case Untold():
                self._unhear(item)
                return [item]
            case Caught() | Told() | Noted() | DeadLetter() | Proposed() | Heartbeat():
                return [item]
            case Upgrade() | Handover() | Upgraded() | Kept():
                return [item]
            case _:
                assert_never(item)

    def _add_to_answer(self, asked: Asked) -> None:
        name = asked.golem
        match ask := asked.ask:
            case AskLearned():
                self.tables.bring_back(name)
                learned = ask.decode(asked.answer)
                learned.peers = self._trust.peers(name)
                learned.markers += self._hearsay.markers(name)
                asked.answer = ask.encode(learned)
            case AskEstate():
                self.tables.bring_back(name)
                estate = ask.decode(asked.answer)
                # Their speech is erasable text, which stays with the old clade.
                estate.peers = [replace(peer, recent_speech=[]) for peer in self._trust.peers(name)]
                estate.hearsay = self._hearsay.heard(name)
                asked.answer = ask.encode(estate)
            case Brief() if asked.firsthand:
                self.tables.bring_back(name)
                parts = ask.decode(asked.answer)
                parts.gut = self._hearsay.colour(name, parts.gut, asked.firsthand)
                asked.answer = ask.encode(parts)
            case AskGut() if asked.firsthand:
                self.tables.bring_back(name)
                gut = self._hearsay.colour(name, ask.decode(asked.answer), asked.firsthand)
                asked.answer = ask.encode(gut)

    def _take_estate(self, name: str, carried: Carried) -> None:
        assert carried.estate
        self.former_names.put(name, carried.former_names)
        self._trust.know(name, carried.estate.peers)
        limit = self.scoped.of(name).markers.max_markers
        for heard in carried.estate.hearsay:
            claim = Claim(heard.source, heard.valence, heard.event_id, heard.at_ms)
            self._hearsay.hear(name, heard.traits, claim, limit)

    def _inform(self, item: Appraised) -> Sequence[Told | Untold]:
        """Pass on knowledge or its retraction: to listeners, or from a parent to its heir."""
        match detail := item.detail:
            case Shared():
                listeners = self._listeners(item, detail)
                return tell(self._trust, self._hearsay, item, detail, listeners, self.scoped)
            case Retracted(untold=Untold() as untold):
                self._unhear(untold)
                return [replace(untold, text_key=item.text_key)]
            case Birth(parent=str(parent)):
                self.tables.bring_back(parent)
                heir = item.reactions[0].golem
                self._hearsay.inherit(parent, heir, self.scoped.of(heir).markers.max_markers)
        return []

    def _unhear(self, untold: Untold) -> None:
        for name in sorted({untold.golem, *self._quiet.members(clade_of(untold.golem) or "")}):
            self._trust.unhear(name, untold)
            self._hearsay.unhear(name, untold)

    def _listeners(self, item: Appraised, shared: Shared) -> list[str]:
        golem = item.reactions[0].golem
        if shared.source:
            return [golem]
        if shared.to:
            # Even one that has had no event yet.
            return [] if shared.to in self.tables.released else [shared.to]
        return [name for name in self._quiet.members(item.clade or "") if name != golem]

    def _observe(self, item: Appraised) -> Caught | None:
        """Keep membership and trust up to date, and say what siblings catch from `item`."""
        if type(item.detail) is Result:
            self._trust.resolve(item.reactions[0].golem, item.detail, item.at_ms)
        if item.clade is None:
            return None
        asset = item.asset if item.trigger.startswith("market.") else None
        for reaction in item.reactions:
            member = self._members.get(reaction.golem) or self._join(item.clade, reaction.golem)
            if asset and asset not in member.follows:
                self._members.edit(reaction.golem).follows.add(asset)
        if type(item.detail) is LetGo:
            self._members.edit(item.reactions[0].golem).follows.discard(item.detail.asset)
        if type(item.detail) is Death:
            self._leave(item.clade, item.reactions[0].golem)
        if not self.scoped.of_clade(item.clade).contagion.enabled:
            return None
        if type(item.detail) is Death:
            return None if item.detail.retired else self._mourn(item, item.clade)
        return self._spread(item, item.clade, asset)

    def _mourn(self, item: Appraised, clade: str) -> Caught | None:
        mourners = self._mourning.over(clade, item.at_ms)
        for name in mourners:
            member = self._members.edit(name)
            self._mourning.remove(clade, name, member.mourning_until_ms)
            member.mourning_until_ms = self._cooldown_end_ms(item)
            self._mourning.add(clade, name, member.mourning_until_ms)
        if not mourners:
            return None
        weighted = [(name, 1.0) for name in mourners]
        return _caught(item, clade, item.reactions[0].golem, _SIBLING_DEATH, weighted)

    def _cooldown_end_ms(self, item: Appraised) -> int:
        minutes = self.scoped.of_clade(item.clade).contagion.cooldown_minutes
        return item.at_ms + round(minutes * MINUTE_MS)

    def _spread(self, item: Appraised, clade: str, asset: str | None) -> Caught | None:
        sender = max(item.reactions, key=_intensity)
        feeling: Feeling | None = sender.feeling
        only = None
        if type(item.detail) is Shared:
            if item.detail.source:
                return None
            feeling = _of_news(item.detail.valence)
            only = item.detail.to
        elif sender.feeling.intensity < self.scoped.of(sender.golem).contagion.threshold:
            return None
        witnesses = {reaction.golem for reaction in item.reactions}
        quiet_until_ms = self._cooldown_end_ms(item)
        receivers = [
            name
            for name in self._quiet.over(clade, item.at_ms)
            if name not in witnesses
            and only in (None, name)
            and asset not in self._members[name].follows
        ]
        if not receivers:
            return None
        for name in receivers:
            member = self._members.edit(name)
            self._quiet.remove(clade, name, member.quiet_until_ms)
            member.quiet_until_ms = quiet_until_ms
            self._quiet.add(clade, name, quiet_until_ms)
        weighted = [(name, self._trust.weight(name, sender.golem)) for name in receivers]
        return _caught(item, clade, sender.golem, feeling, weighted)

    def _join(self, clade: str, name: str) -> Member:
        member = self._members.put(name, Member())
        self._index(clade, name, member)
        return member

    def _index(self, clade: str, name: str, member: Member) -> None:
        self._quiet.add(clade, name, member.quiet_until_ms)
        self._mourning.add(clade, name, member.mourning_until_ms)

    def _leave(self, clade: str, name: str) -> None:
        member = self._members[name]
        self._quiet.remove(clade, name, member.quiet_until_ms)
        self._mourning.remove(clade, name, member.mourning_until_ms)
        self._members.drop(name)


def _caught(
    item: Appraised,
    clade: str,
    sender: str,
    feeling: Feeling | None,
    receivers: list[tuple[str, float]],
) -> Caught:
    return Caught(
        origin=item.origin,
        event_id=item.event_id,
        at_ms=item.at_ms,
        clade=clade,
        cause=causes.CAUGHT(
            sender=sender, cause=item.cause.text, size_pct=causes.size_pct(item.cause)
        ),
        sender=sender,
        feeling=feeling,
        receivers=receivers,
        bereaved=type(item.detail) is Death,
    )


def _of_news(valence: float | None) -> Feeling | None:
    if valence is None:
        return None
    pad = Pad(1.0, 0.4, 0.4) if valence >= 0 else Pad(-1.0, 0.8, -0.5)
    return Feeling(nearest_emotion(pad.scaled(abs(valence))), pad, abs(valence), 0.5, "clade")
