"""The step of a peer that writes all that Daimon does: also a journal, log, views and Parquet.

It still reads one ordered topic, and it shows cortical state only at its checkpoints.
"""

import os
from collections.abc import Iterable, Iterator

from redis import Redis

from benchmarks.speed.peers.step import Step
from daimon.schemas.log import Row
from daimon.schemas.records import JournalEntry, LogItem
from daimon.state.warehouse.writer import Warehouse, warehouse_of
from daimon.streams.journal import wire
from daimon.streams.stage_support import (
    encode_views,
    load_tables,
    new_retrieval_stage,
    run_retrieval,
)

INTERNAL = ("journal", "log")
_EVENTS_PER_RECORD = 1_000


class FullStep(Step):
    def __init__(self, prefix: str) -> None:
        super().__init__()
        data = os.environ["DAIMON_DATA"]
        self._prefix = prefix
        self._redis = Redis.from_url(os.environ["DAIMON_REDIS"])
        self._warehouse = Warehouse(warehouse_of(data), 0, "peer")
        self._retrieval = new_retrieval_stage(load_tables(None), set(), data)
        self._entries: list[JournalEntry] = []
        self._logged: list[LogItem] = []

    def _fold(self, entry: JournalEntry) -> Iterable[list[LogItem]]:
        self._entries.append(entry)
        for items in super()._fold(entry):
            self._logged += items
            yield items

    def outputs(self, payload: bytes, arrived_ms: int) -> Iterator[tuple[str, bytes, bytes]]:
        yield from super().outputs(payload, arrived_ms)
        if len(self._entries) == _EVENTS_PER_RECORD:
            first, logged = self._warehouse.next_seq, self._logged
            yield "journal", b"", wire.serialize(self._entries)
            yield "log", b"", wire.serialize(logged, first, len(logged))
            beside = [each for each in enumerate(logged, first) if type(each[1]) is not Row]
            list(run_retrieval(self._retrieval, beside))
            self._warehouse.add(first, logged)
            self._entries, self._logged = [], []

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        for stage in self._chain.stages:
            views = encode_views(stage.view, stage.view_names(changed_only=True))
            if kept := {f"{self._prefix}:{name}": view for name, view in views.items() if view}:
                self._redis.mset(kept)
        self._warehouse.commit({})
        yield from super().changes()
        for key, value in self._retrieval.tables.take_changes().items():
            yield f"retrieval:{key}", value
