"""The folds joined in memory: what an embedded run and a replay both do to a journal."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from daimon.processors.appraisal.stage import Appraisal
from daimon.processors.contagion.stage import Contagion
from daimon.processors.mood.stage import Mood
from daimon.processors.retrieval import Retrieval
from daimon.processors.tables import Tables
from daimon.schemas.records import Configure, JournalItem
from daimon.schemas.settings import Settings
from daimon.state.embedder import open_embedder

log = logging.getLogger(__name__)

#: The ledger key under which a stage's quarantined records are noted.
QUARANTINE = "quarantine:{}"


class Chain:
    def __init__(
        self,
        saved: Callable[[str], Mapping[str, bytes]] = lambda stage: {},
        quarantined: Callable[[str], set[str]] = lambda stage: set(),
    ) -> None:
        self.appraisal = Appraisal(Tables(saved("appraisal")), quarantined("appraisal"))
        self.contagion = Contagion(Tables(saved("contagion")), quarantined("contagion"))
        self.mood = Mood(Tables(saved("mood")), quarantined("mood"))
        self.stages = (self.appraisal, self.contagion, self.mood)

    def run(self, items: Iterable[JournalItem]) -> Iterator[list[Any]]:
        """Slices of the log. `items` must be free of repeats."""
        appraised = chain.from_iterable(self.appraisal.run(items))
        return self.mood.run(chain.from_iterable(self.contagion.run(appraised)))


def warn_of_late_pin(item: Configure, before: Settings) -> None:
    if (in_force := item.applied_to(before).rules_version) != item.settings.rules_version:
        log.warning(
            "`rules_version` is %d, but this history is already under version %d and stays there; "
            "`daimon replay --set rules_version=%d` makes a copy under the older rules",
            item.settings.rules_version,
            in_force,
            item.settings.rules_version,
        )


def retrieval_for(tables: Tables, quarantined: set[str], data: str | Path) -> Retrieval:
    return Retrieval(tables, quarantined, lambda model: _embedder(model, str(data)))


#: One for each model in a process, however many partitions it serves.
_embedder = lru_cache(maxsize=4)(open_embedder)
_encode = msgspec.json.Encoder().encode


def corticals(mood: Mood, golems: Iterable[str]) -> dict[str, bytes]:
    return {golem: _encode(mood.cortical(golem)) for golem in golems}
