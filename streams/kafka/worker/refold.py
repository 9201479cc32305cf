"""Appraising a partition of the journal again from its start, only to learn what was accepted."""

import asyncio
from contextlib import aclosing

from aiokafka import ConsumerRecord, TopicPartition

from daimon.processors.fold.repeats import HighWater
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.folds import tables_from
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.topology import APPRAISAL

#: Of the journal in one turn, so that the log is still written while a long one is read.
_TURN_BYTES = 256 * 1024


class Refold:
    def __init__(self, cluster: Cluster, partition: int, quarantined: set[str], end: int) -> None:
        self._cluster = cluster
        self._journal = TopicPartition(cluster.topics.name(APPRAISAL.reads[0]), partition)
        self._next = 0
        self._end = end
        tables = tables_from(None)
        self._high_water = HighWater(tables)
        self._stage = APPRAISAL.fold(tables, quarantined)
        self._stage.accepted.collect()

    async def advance(self, warehouse: Warehouse) -> bool:
        """Add some more events. True once it has added all before the offset `end`."""
        records = []
        size = 0
        async with aclosing(self._cluster.read(self._journal, self._next, self._end)) as journal:
            async for record in journal:
                records.append(record)
                size += len(record.value)
                if size >= _TURN_BYTES:
                    break
        await asyncio.to_thread(self._fold, records, warehouse)
        if size >= _TURN_BYTES:
            return False
        warehouse.add_events(self._end - 1, [])
        return True

    def _fold(self, records: list[ConsumerRecord], warehouse: Warehouse) -> None:
        for record in records:
            items = wire.journal_items(record.value, f"offset {record.offset} of {record.topic}")
            for _ in self._stage.run(self._high_water.fresh(items)):
                pass
            warehouse.add_events(record.offset, self._stage.accepted.take())
            self._next = record.offset + 1
        self._stage.tables.take_changes()  # Or it would remember every key that was ever dropped.
