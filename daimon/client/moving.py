"""Moving a golem to another name. `schemas/moves.py` describes what is journalled.

The long part, the history, is sent while the old golem is still alive and the new one is hidden.
Only then is the old one retired, so that the memories and the estate which follow are final. If
an event that came meanwhile cannot be carried, the old golem is revived. A move that is
interrupted can be run again.
"""

from collections.abc import Iterable
from itertools import chain, count
from uuid import uuid4

from msgspec.structs import replace

from daimon.client.adviser import Adviser
from daimon.client.asking import Asking
from daimon.client.backend import Backend, former_names, journalled_settings
from daimon.client.encoding import checked
from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import Homed
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import home_of_golem
from daimon.schemas.log import DeadLetter
from daimon.schemas.moves import MOVE_SOURCE, Carried, Estate
from daimon.schemas.records import Configure, Entry
from daimon.schemas.requests import AWAITED, AskEstate, Confirm, Erase
from daimon.schemas.texts import Withheld
from daimon.state.warehouse import queries
from daimon.streams.journal.importing import chunks
from daimon.streams.journal.renaming import Renaming, text_of


def move(backend: Backend, config: Config, old: str, new: str) -> int:
    """Gives how many events it carried. After `InvalidInput`, the old golem is as it was."""
    return _Move(backend, config, old, new).run()


class _Move(Asking):
    def __init__(self, backend: Backend, config: Config, old: str, new: str) -> None:
        super().__init__(backend, config)
        self._old = old
        self._new = new
        self._retirement, _ = checked({"type": "mortality.retired", "golem": old})
        self._revival, _ = checked({"type": "mortality.revived", "golem": old})
        #: The event of the entries that carry no event.
        self._stub, _ = checked({"type": "mortality.revived", "golem": new})
        self._name = uuid4().hex[:16]
        self._offsets = count()

    def run(self) -> int:
        self._flush()
        adviser = Adviser(self._backend, self._config)
        before = adviser.cortical(self._old)
        if before is None:
            raise InvalidInput(f"no golem {self._old!r} has ever had an event")
        if adviser.cortical(self._new):
            raise InvalidInput(f"{self._new!r} already has a life; choose a name that is new")
        names = [self._old, *former_names(self._backend, self._old).get(self._old, ())]
        expired = queries.expired_refusals(self._backend.warehouse())
        renaming = Renaming(self._backend, self._old, self._new, names, expired)
        entries = self._checked_history(renaming)
        if renaming.has_died:
            raise InvalidInput(f"{self._old!r} is dead; revive it to move it")
        is_alive = before.advice.status != "dead"
        start = self._entry(Carried("start", names, is_retired=not is_alive), before.advice.as_of)
        self._send([(replace(start, label=AWAITED + self._name), home_of_golem(self._new))])
        self._ask(self._new, Confirm, self._name)
        history = self._send_history(entries, after=-1)

        if is_alive:
            self._backend.publish_confirmed(self._retirement, self._old)
        else:  # The interrupted move may have copied memories that have since been erased.
            self._ask(self._new, Erase)
        try:
            estate = self._ask(self._old, AskEstate)
            self._flush()
            if estate.tick > before.tick + is_alive:  # It has had more events meanwhile.
                after = history[-1].place if history else -1
                history = self._send_history(self._checked_history(renaming), after)
            self._send_the_rest(renaming, names, estate)
        except InvalidInput:
            if is_alive:
                self._backend.publish_confirmed(self._revival, self._old)
            raise
        self._flush()
        return sum(carried.step == "event" for carried in history)

    def _send_history(self, entries: list[Entry], after: int) -> list[Carried]:
        self._send(
            (self._identified(entry), home_of_golem(self._new))
            for entry in entries
            if entry.carried and entry.carried.place > after
        )
        return [entry.carried for entry in entries if entry.carried]

    def _checked_history(self, renaming: Renaming) -> list[Entry]:
        """Fold the history in a stage of its own, under the settings that the new name has."""
        settings = journalled_settings(self._backend, certain=True)
        history = renaming.history()
        start = Entry("", 0, 0, self._stub, carried=Carried("start", renaming.former_names))
        items = [*([Configure(settings)] if settings else ()), start, *history]
        for item in chain.from_iterable(AppraisalStage(Tables()).run(items)):
            if type(item) is DeadLetter:
                raise InvalidInput(
                    f"{self._old!r} was not moved, because today's settings would refuse one of "
                    f"its events as {self._new!r}: {item.reason}"
                )
        return history

    def _send_the_rest(self, renaming: Renaming, names: list[str], estate: Estate) -> None:
        home = home_of_golem(self._new)

        def items() -> Iterable[Homed]:
            yield self._entry(Carried("memories", names), estate.at_ms), home
            for carried, payload in renaming.memories(self._config.data):
                entry = self._entry(carried, estate.at_ms)
                entry.withheld = Withheld(entry.origin)
                yield from ((text_of(entry, payload), home), (entry, home))
            yield self._entry(Carried("end", names, estate=estate), estate.at_ms), home

        self._send(items())

    def _entry(self, carried: Carried, at_ms: int) -> Entry:
        return self._identified(Entry("", 0, at_ms, self._stub, carried=carried))

    def _identified(self, entry: Entry) -> Entry:
        source = MOVE_SOURCE + self._name
        return replace(
            entry, source=source, offset=next(self._offsets), label=f"move of {self._old}"
        )

    def _send(self, items: Iterable[Homed]) -> None:
        for chunk in chunks(items):
            self._backend.append(chunk, [])

    def _flush(self) -> None:
        self._backend.flush(self._config.request_timeout, lambda lag: None)
