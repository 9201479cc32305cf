"""Exports of formats 1 and 2, which hold only the journal. Today's rules compute all the rest.

Their events can name a memory by its tick, as `episode:57`. Rules 2 gave the ticks that
today's do. Under rules 1 contagion differed, and each contagion takes a tick, so such a
name is matched with every memory that can have had that tick.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Outcome, clade_of
from daimon.schemas.log import Row
from daimon.schemas.parsing import Parser
from daimon.schemas.records import JournalItem, MemoryToStore, PendingRequest, SettingsChanged
from daimon.schemas.requests import AskGut, Brief, Dream, Feedback, Forget, Request
from daimon.schemas.upgrade import is_event_row
from daimon.streams.chain import Chain
from daimon.streams.journal import archive
from daimon.streams.journal.store import RESENT, RESENT_REASON

log = logging.getLogger(__name__)

_LAST_FORMAT = 2
#: An heir's copy has its first owner's name in front.
_NAMED_BY_TICK = re.compile(r"(?:(?P<owner>.+):)?(?P<kind>episode|memory):(?P<tick>\d+)")


def read(path: Path) -> Iterator[archive.ExportLine]:
    """Yield the lines that a current export would have if its log had been empty."""
    lines = archive.read(path)
    yield archive.LogEndLine(0)
    for line in _with_todays_ticks(lines) if _has_ambiguous_ticks(path) else lines:
        if isinstance(line, archive.EventLine) and RESENT in line.marks:
            # Otherwise it would count twice if today's rules took it.
            line.refused = line.refused or RESENT_REASON
        yield line


def _has_ambiguous_ticks(path: Path) -> bool:
    """Whether an event names a memory by its tick once rules 1 have been in force."""
    if archive.read_header(path).format_version > _LAST_FORMAT:
        return False  # Its owner removed the rows and memories, to have them follow an edit.
    had_first_rules = False
    for line in archive.read(path):
        if isinstance(line, archive.SettingsLine):
            had_first_rules |= line.settings.get("rules_version", 1) == 1
        elif had_first_rules and _event_with_tick_names(line):
            return True
    return False


class _Candidate(NamedTuple):
    id: str
    #: These bound the tick that any rules can have given the memory.
    least: int
    most: int


class _TickBounds:
    """Folds the journal by today's rules, and bounds the tick that other rules gave each memory.

    Every event that reaches a golem takes a tick under any rules. So may each of its requests that
    can be felt, and each event that a sibling felt without it.
    """

    def __init__(self) -> None:
        self._chain = Chain()
        self._own = Counter[str]()
        #: By clade, how many of its members' events were felt, and so may have spread.
        self._spreading = Counter[str | None]()
        #: By golem, what to add to its clade's count: its requests that may have been felt, less
        #: the events from before it joined, and less its own.
        self._slack = Counter[str]()
        self.memories: dict[str, list[_Candidate]] = {}
        #: The golem and id of each memory whose caller chose an id that looks like a tick's.
        self.given_ids: set[tuple[str, str]] = set()

    def fold(self, item: JournalItem) -> None:
        own_rows = []
        spreading = set()
        for logged in chain.from_iterable(self._chain.run([item])):
            if type(logged) is Row and is_event_row(logged):
                if logged.golem not in self._own:
                    self._slack[logged.golem] -= self._spreading[logged.clade]
                self._own[logged.golem] += 1
                own_rows.append(logged)
                if logged.clade and logged.intensity:
                    spreading.add(logged.clade)
            elif type(logged) is PendingRequest and isinstance(logged.ask, AskGut | Brief | Dream):
                self._slack[logged.golem] += 1
            elif type(logged) is MemoryToStore and logged.event.id is not None:
                if _NAMED_BY_TICK.fullmatch(logged.id):
                    self.given_ids.add((logged.golem, logged.id))
            elif type(logged) is MemoryToStore:
                least = self._own[logged.golem]
                most = least + self._slack[logged.golem] + self._spreading[clade_of(logged.golem)]
                self.memories.setdefault(logged.golem, []).append(
                    _Candidate(logged.id, least, most)
                )
        self._spreading.update(spreading)
        self._slack.subtract(row.golem for row in own_rows if row.clade in spreading)

    def resolve(self, golem: str, memory_id: str) -> list[str]:
        """Return the current ids of all memories that rules 1 may have called `memory_id`."""
        named = _NAMED_BY_TICK.fullmatch(memory_id)
        if named is None or (golem, memory_id) in self.given_ids:
            return [memory_id]
        prefix = f"{named['owner']}:" if named["owner"] else ""
        return [
            prefix + each.id
            for each in self.memories.get(named["owner"] or golem, ())
            if each.id.startswith(named["kind"]) and each.least <= int(named["tick"]) <= each.most
        ]

    def unambiguous(self, golem: str, memory_ids: Iterable[str]) -> list[str]:
        """Return the current ids of the memories that resolve to exactly one candidate."""
        resolved = (self.resolve(golem, each) for each in memory_ids)
        return [ids[0] for ids in resolved if len(ids) == 1]


def _with_todays_ticks(lines: Iterable[archive.ExportLine]) -> Iterator[archive.ExportLine]:
    bounds = _TickBounds()
    for line in lines:
        if isinstance(line, archive.SettingsLine):
            bounds.fold(SettingsChanged(line.settings))
        if not isinstance(line, archive.EventLine):
            yield line
            continue
        if event := _event_with_tick_names(line):
            for renamed in _renamed(event, bounds):
                text = line.text if renamed == event else msgspec.json.encode(renamed).decode()
                yield replace(line, text=text)
        else:
            yield line
        if not line.marks:  # Otherwise it was refused or quarantined.
            bounds.fold(line.entry("old-export", 0))


def _renamed(event: Request | Outcome, bounds: _TickBounds) -> Iterator[Request | Outcome]:
    """An ambiguous memory is forgotten under all its possible ids, and credited under none."""
    golem = event.golem
    if isinstance(event, Outcome):
        yield replace(event, memory_ids=bounds.unambiguous(golem, event.memory_ids or ()))
    elif isinstance(ask := event.ask, Dream):
        ids = ask.ids and bounds.unambiguous(golem, ask.ids)
        yield replace(event, ask=Dream(ids, bounds.unambiguous(golem, ask.validated)))
    elif isinstance(ask, Feedback):
        for memory_id in bounds.unambiguous(golem, [ask.memory]):
            yield replace(event, ask=replace(ask, memory=memory_id))
    elif isinstance(ask, Forget):
        candidates = bounds.resolve(golem, ask.memory)
        if len(candidates) > 1:
            log.warning(
                "%s forgot %s, which can be any of %s, so all of those are left out. To keep the "
                "others, import this file with the release that wrote it, and open the result",
                golem,
                ask.memory,
                ", ".join(candidates),
            )
        for number, memory_id in enumerate(candidates):
            request_id = f"{number}:{event.id}"[:256] if number else event.id
            yield replace(event, id=request_id, ask=Forget(memory=memory_id))


def _event_with_tick_names(line: archive.ExportLine) -> Request | Outcome | None:
    if not isinstance(line, archive.EventLine) or line.refused or not line.text:
        return None
    if "episode:" in line.text or "memory:" in line.text:
        with suppress(InvalidInput):
            event = Parser().parse_journalled(line.text.encode())
            if isinstance(event, Outcome) and event.memory_ids:
                return event
            if isinstance(event, Request) and isinstance(event.ask, Dream | Feedback | Forget):
                return event
    return None
