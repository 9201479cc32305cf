"""Exports of formats 1 and 2, which hold only the journal. Today's rules compute all the rest.

Their `forget` requests can name a memory by its tick, as `episode:57`. Rules 2 gave the ticks that
today's do. Rules 1 let siblings catch other feelings, and each catch takes a tick, so such a
request is pointed at every memory that can have had that one.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import clade_of
from daimon.schemas.log import Row
from daimon.schemas.parsing import Parser
from daimon.schemas.records import Asked, Configure, JournalItem, Memorable
from daimon.schemas.requests import AskGut, Brief, Dream, Forget, Request
from daimon.schemas.upgrade import Upgrade, is_own
from daimon.streams.chain import Chain
from daimon.streams.journal import archive
from daimon.streams.journal.store import RESENT, RESENT_REASON

log = logging.getLogger(__name__)

#: An heir's copy has its first owner's name in front.
_NAMED_BY_TICK = re.compile(r"(?:(?P<owner>.+):)?(?P<kind>episode|memory):(?P<tick>\d+)")


def recomputing() -> Upgrade:
    return Upgrade("", recomputes=True)


def has_ticks_in_doubt(lines: Iterable[archive.ExportLine]) -> bool:
    """Whether a memory is forgotten by its tick once rules 1 have been in force."""
    had_first_rules = False
    for line in lines:
        if isinstance(line, archive.Configured):
            had_first_rules |= line.settings.get("rules_version", 1) == 1
        elif had_first_rules and _forgetting_by_tick(line):
            return True
    return False


def as_whole(
    lines: Iterable[archive.ExportLine], *, ticks_in_doubt: bool
) -> Iterator[archive.ExportLine]:
    """The lines that an export of today would have, if its log had been empty."""
    yield archive.LogEnd(0)
    for line in _with_todays_ticks(lines) if ticks_in_doubt else lines:
        if isinstance(line, archive.Recorded) and RESENT in line.marks:
            # Otherwise it would count twice if today's rules took it.
            line.refused = line.refused or RESENT_REASON
        yield line


class _Candidate(NamedTuple):
    id: str
    #: The least and the most that its tick can have been under any rules.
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
        #: By clade, its events that may spread; and by golem, its other possible ticks less those
        #: events before it joined or that it had itself.
        self._spreading = Counter[str | None]()
        self._slack = Counter[str]()
        self.memories: dict[str, list[_Candidate]] = {}
        #: The golem and id of each memory whose caller chose an id that looks like a tick's.
        self.given_ids: set[tuple[str, str]] = set()

    def fold(self, item: JournalItem) -> None:
        witnesses = []
        spreading = set()
        for logged in chain.from_iterable(self._chain.run([item])):
            if type(logged) is Row and is_own(logged):
                if logged.golem not in self._own:
                    self._slack[logged.golem] -= self._spreading[logged.clade]
                self._own[logged.golem] += 1
                witnesses.append(logged)
                if logged.clade and logged.intensity:
                    spreading.add(logged.clade)
            elif type(logged) is Asked and isinstance(logged.ask, AskGut | Brief | Dream):
                self._slack[logged.golem] += 1
            elif type(logged) is Memorable and logged.event.id is not None:
                if _NAMED_BY_TICK.fullmatch(logged.id):
                    self.given_ids.add((logged.golem, logged.id))
            elif type(logged) is Memorable:
                least = self._own[logged.golem]
                most = least + self._slack[logged.golem] + self._spreading[clade_of(logged.golem)]
                self.memories.setdefault(logged.golem, []).append(
                    _Candidate(logged.id, least, most)
                )
        self._spreading.update(spreading)
        self._slack.subtract(row.golem for row in witnesses if row.clade in spreading)


def _with_todays_ticks(lines: Iterable[archive.ExportLine]) -> Iterator[archive.ExportLine]:
    bounds = _TickBounds()
    for line in lines:
        if isinstance(line, archive.Configured):
            bounds.fold(Configure(line.settings))
        elif isinstance(line, archive.Recorded):
            forgetting = _forgetting_by_tick(line)
            if forgetting and (forgetting[0].golem, forgetting[1][0]) not in bounds.given_ids:
                yield from _forget_candidates(line, *forgetting, bounds)
                continue
            if not line.marks:  # Otherwise it was refused or quarantined.
                bounds.fold(line.entry("old-export", 0))
        yield line


def _forget_candidates(
    line: archive.Recorded, request: Request, named: re.Match[str], bounds: _TickBounds
) -> Iterator[archive.Recorded]:
    prefix = f"{named['owner']}:" if named["owner"] else ""
    ids = [
        prefix + each.id
        for each in bounds.memories.get(named["owner"] or request.golem, ())
        if each.id.startswith(named["kind"]) and each.least <= int(named["tick"]) <= each.most
    ]
    if len(ids) > 1:
        log.warning(
            "%s forgot %s, which can be any of %s, so all of those are left out. To keep the "
            "others, import this file with the release that wrote it, and open the result",
            request.golem,
            named[0],
            ", ".join(ids),
        )
    for number, memory_id in enumerate(ids):
        request_id = f"{number}:{request.id}"[:256] if number else request.id
        each = replace(request, id=request_id, ask=Forget(memory=memory_id))
        yield replace(line, text=msgspec.json.encode(each).decode())


def _forgetting_by_tick(line: archive.ExportLine) -> tuple[Request, re.Match[str]] | None:
    if isinstance(line, archive.Recorded) and '"forget"' in (line.text or "") and not line.refused:
        with suppress(InvalidInput):
            event = Parser().parse(line.entry("", 0).payload)
            if isinstance(event, Request) and isinstance(event.ask, Forget):
                named = _NAMED_BY_TICK.fullmatch(event.ask.memory)
                return (event, named) if named else None
    return None
