"""What running the folds takes besides their rules, embedded and on Kafka alike."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from daimon.processors.fold.stage import SETTINGS_TABLE
from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.stage import RetrievalStage
from daimon.schemas.log import DeadLetter
from daimon.schemas.records import Configure, LogItem
from daimon.schemas.requests import Reply
from daimon.schemas.settings import Settings
from daimon.schemas.views import View
from daimon.state.embeddings.embedder import open_embedder
from daimon.state.spill import SpillFile

log = logging.getLogger(__name__)

#: One for each model in a process, however many partitions it serves.
_embedder = lru_cache(maxsize=4)(open_embedder)
_encode = msgspec.json.Encoder().encode

#: An item of the log, after its number.
Numbered = tuple[int, LogItem]


def tables_from(saved: Mapping[str, bytes] | None) -> Tables:
    """With a scratch file for the rows that are seldom needed."""
    return Tables(saved, SpillFile())


def retrieval_for(tables: Tables, quarantined: set[str], data: str | Path) -> RetrievalStage:
    """With the embedding model, whose vectors are cached in the folder `data`."""
    return RetrievalStage(tables, quarantined, lambda model: _embedder(model, str(data)))


def answers(
    retrieval: RetrievalStage, items: Iterable[Numbered]
) -> Iterator[tuple[int, Reply | DeadLetter]]:
    """Each with the number of the item that it answers or refuses."""
    for number, item in items:
        for outputs in retrieval.run([item]):
            retrieval.check_encodable(_encode)
            yield from ((number, out) for out in outputs if not isinstance(out, Configure))


def encode_views(
    view_of: Callable[[str], View | None], names: Iterable[str]
) -> dict[str, bytes | None]:
    """None for one that has gone."""
    views = ((name, view_of(name)) for name in names)
    return {name: None if view is None else _encode(view) for name, view in views}


def rules_version_in(saved: Mapping[str, bytes]) -> int | None:
    """From the rows of a stage's table of settings."""
    settings = Tables(saved).open(SETTINGS_TABLE, Settings).get("settings")
    return settings.rules_version if settings else None


def report_rules_version(item: Configure, before: Settings | None) -> None:
    """Tell the operator of an upgrade, which cannot be undone, and of a pin that came after one."""
    if before is None or item.imported:
        return
    asked = item.settings.rules_version
    if asked > before.rules_version:
        log.warning(
            "this history goes on under rules version %d; past rows stay as they are", asked
        )
    elif asked < before.rules_version:
        log.warning(
            "`rules_version` is %d, but this history is already under version %d and stays there; "
            "`daimon replay --set rules_version=%d` makes a copy under the older rules",
            asked,
            before.rules_version,
            asked,
        )
