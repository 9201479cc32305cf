"""Moving a golem to another name. `schemas/moves.py` describes what is journalled.

The long part, the history, is sent while the old golem is still alive and the new one is hidden.
Only then is the old one retired, so that the memories and the estate which follow are final. If
an event that came meanwhile cannot be carried, the old golem is revived. A move that is
interrupted can be run again.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from uuid import uuid4

from msgspec.structs import replace

from daimon.client.backend import Backend, former_names, journalled_settings
from daimon.client.encoding import validated_event
from daimon.client.request_verbs import RequestVerbs
from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.fold.tables import Tables
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.events import partition_key_of_golem
from daimon.schemas.log import DeadLetter
from daimon.schemas.moves import MOVE_SOURCE, MovedState, MoveStep
from daimon.schemas.records import JournalEntry, SettingsChanged
from daimon.schemas.requests import AWAITED, AskMovedState, Confirm, Erase
from daimon.schemas.texts import Text, TextReference
from daimon.state.warehouse import queries
from daimon.streams.journal.importing import chunks
from daimon.streams.journal.move_reader import MoveReader, text_of


def move(backend: Backend, config: Config, old: str, new: str) -> int:
    """Gives how many events it carried. After `InvalidInput`, the old golem is as it was."""
    return _Move(backend, config, old, new).run()


class _Move(RequestVerbs):
    def __init__(self, backend: Backend, config: Config, old: str, new: str) -> None:
        super().__init__(backend, config)
        self._old = old
        self._new = new
        self._retirement, _ = validated_event({"type": "mortality.retired", "golem": old})
        self._revival, _ = validated_event({"type": "mortality.revived", "golem": old})
        #: The event of the entries that carry no event.
        self._stub, _ = validated_event({"type": "mortality.revived", "golem": new})
        self._name = uuid4().hex[:16]
        self._offsets = count()

    def run(self) -> int:
        self._flush()
        before = self._adviser.cortical(self._old)
        if before is None:
            # Redis may have come back with older data, while a request sees the whole journal.
            if self._ask(self._old, AskMovedState).tick:
                raise Unavailable(f"the state of {self._old!r} is being rebuilt; try again")
            raise InvalidInput(f"no golem {self._old!r} has ever had an event")
        if self._adviser.cortical(self._new):
            raise InvalidInput(f"{self._new!r} already has a life; choose a name that is new")
        names = [self._old, *former_names(self._backend, self._old).get(self._old, ())]
        expired = queries.expired_refusals(self._backend.warehouse())
        renaming = MoveReader(self._backend, self._old, self._new, names, expired)
        entries = self._checked_history(renaming)
        if renaming.has_died:
            raise InvalidInput(f"{self._old!r} is dead; revive it to move it")
        is_alive = before.advice.status != "dead"
        start = self._entry(MoveStep("start", names, is_retired=not is_alive), before.advice.as_of)
        self._send([replace(start, label=AWAITED + self._name)])
        self._ask(self._new, Confirm, self._name)
        history = self._send_history(entries, after=-1)

        if is_alive:
            self._backend.publish_confirmed(self._retirement, self._old)
        else:  # The interrupted move may have copied memories that have since been erased.
            self._ask(self._new, Erase)
        try:
            moved_state = self._ask(self._old, AskMovedState)
            self._flush()
            if moved_state.tick > before.tick + is_alive:  # It has had more events meanwhile.
                after = history[-1].place if history else -1
                history = self._send_history(self._checked_history(renaming), after)
            self._send(self._the_rest(renaming, names, moved_state))
        except InvalidInput:
            if is_alive:
                self._backend.publish_confirmed(self._revival, self._old)
            raise
        self._flush()
        return sum(move_step.step == "event" for move_step in history)

    def _send_history(self, entries: list[JournalEntry], after: int) -> list[MoveStep]:
        self._send(
            self._identified(entry)
            for entry in entries
            if entry.move_step and entry.move_step.place > after
        )
        return [entry.move_step for entry in entries if entry.move_step]

    def _checked_history(self, renaming: MoveReader) -> list[JournalEntry]:
        """Fold the history in a stage of its own, under the settings that the new name has."""
        settings = journalled_settings(self._backend, require_ready=True)
        history = renaming.history()
        start = JournalEntry(
            "", 0, 0, self._stub, move_step=MoveStep("start", renaming.former_names)
        )
        items = [*([SettingsChanged(settings)] if settings else ()), start, *history]
        for item in chain.from_iterable(AppraisalStage(Tables()).run(items)):
            if type(item) is DeadLetter:
                raise InvalidInput(
                    f"{self._old!r} was not moved, because today's settings would refuse one of "
                    f"its events as {self._new!r}: {item.reason}"
                )
        return history

    def _the_rest(
        self, renaming: MoveReader, names: list[str], moved_state: MovedState
    ) -> Iterator[JournalEntry | Text]:
        yield self._entry(MoveStep("memories", names), moved_state.at_ms)
        for move_step, payload in renaming.memories(self._config.data):
            entry = self._entry(move_step, moved_state.at_ms)
            entry.withheld = TextReference(entry.origin)
            yield from (text_of(entry, payload), entry)
        yield self._entry(MoveStep("end", names, moved_state=moved_state), moved_state.at_ms)

    def _entry(self, move_step: MoveStep, at_ms: int) -> JournalEntry:
        return self._identified(JournalEntry("", 0, at_ms, self._stub, move_step=move_step))

    def _identified(self, entry: JournalEntry) -> JournalEntry:
        source = MOVE_SOURCE + self._name
        return replace(
            entry, source=source, offset=next(self._offsets), label=f"move of {self._old}"
        )

    def _send(self, items: Iterable[JournalEntry | Text]) -> None:
        partition_key = partition_key_of_golem(self._new)
        for chunk in chunks((item, partition_key) for item in items):
            self._backend.append(chunk, [])

    def _flush(self) -> None:
        self._backend.flush(self._config.request_timeout, lambda lag: None)
