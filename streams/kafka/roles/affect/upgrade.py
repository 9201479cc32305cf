"""Upgrades one partition to the current rules, before its owner folds the journal from the start.

1. Scan the log for what the earlier rules produced.
2. Append the resulting `Upgrade` to the journal.
3. Record its offsets in the ledger. The first such record for a rules version wins, so two owners
   that both got this far follow the same `Upgrade`.

A crash before step 3 is safe, since the next owner starts again. Retrieval needs no signal: it
keeps its state, finishes the old part of the log, and reads on.
"""

import logging
from typing import NamedTuple
from uuid import uuid4

import msgspec
from aiokafka import TopicPartition
from msgspec.structs import replace

from daimon.schemas.events import partition_key_of_golem, partition_of
from daimon.schemas.upgrade import Upgrade, Upgraded
from daimon.schemas.versions import RULES_VERSION
from daimon.streams.journal import wire
from daimon.streams.kafka.chunking import NO_HEADERS
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.log import LogPartition, envelope_of
from daimon.streams.log_scanner import LogScanner
from daimon.streams.topology import OUTPUT_TOPICS

log = logging.getLogger(__name__)

#: How far back each partition of the output topics is searched for outputs that have no row.
_OUTPUTS_SEARCHED = 20_000


class _UpgradeOffsets(NamedTuple):
    rules_version: int
    #: The offset of the journal record's first chunk, and the offset after its last.
    start: int
    end: int


class _OutputIdentity(msgspec.Struct):
    id: str
    golem: str
    tick: int


async def upgrade_if_due(cluster: Cluster, stored: LogPartition) -> tuple[Upgrade, int] | None:
    """Return the latest upgrade and the journal offset after it, or None if there never was one.

    If earlier rules wrote the end of the log, a new upgrade is journalled first.
    """
    if stored.last is None:
        return None
    journal = cluster.tp("journal", stored.tp.partition)
    key = f"upgrade:{journal.partition}"
    offsets = await _read_upgrade_offsets(cluster, key)
    if max(stored.last.rules_version, offsets.rules_version if offsets else 0) < RULES_VERSION:
        log.warning("upgrading partition %d to rules version %d", journal.partition, RULES_VERSION)
        appended = await _append(cluster, journal, await _scan_log(cluster, stored))
        await cluster.append_to_ledger([(key, msgspec.json.encode(appended))])
        offsets = await _read_upgrade_offsets(cluster, key)
    if offsets is None:
        return None
    records = [record async for record in cluster.read(journal, offsets.start, offsets.end)]
    found = wire.JOURNAL.read(envelope_of(records[-1]))[0]
    assert isinstance(found, Upgrade)
    return found, offsets.end


async def _append(cluster: Cluster, journal: TopicPartition, upgrade: Upgrade) -> _UpgradeOffsets:
    record = wire.serialize([upgrade, Upgraded(upgrade.name)])
    offsets = await cluster.send(journal, [(None, record, NO_HEADERS)])
    return _UpgradeOffsets(RULES_VERSION, offsets[0], offsets[-1] + 1)


async def _read_upgrade_offsets(cluster: Cluster, key: str) -> _UpgradeOffsets | None:
    values = [r.value async for r in cluster.read(cluster.ledger) if r.key == key.encode()]
    found = (msgspec.json.decode(value, type=_UpgradeOffsets) for value in values)
    return max(found, key=lambda offsets: offsets.rules_version, default=None)


async def _scan_log(cluster: Cluster, stored: LogPartition) -> Upgrade:
    coverage = await stored.coverage()
    scanner = LogScanner()
    scanner.begin_partition(coverage)
    async for batch in stored.batches():
        for number, item in batch:
            scanner.add(number, item)
    upgrade = scanner.result(uuid4().hex[:12])
    announced = await _announced_without_rows(cluster, stored.tp.partition, upgrade)
    return replace(upgrade, cut=coverage.cut, next_number=stored.next_number, announced=announced)


async def _announced_without_rows(cluster: Cluster, partition: int, upgrade: Upgrade) -> list[str]:
    """Return the ids of outputs that a killed worker sent without logging their rows."""
    outputs = cluster.partitions_of(map(cluster.topics.name, OUTPUT_TOPICS.values()))
    starts, ends = await cluster.start_offsets(outputs), await cluster.end_offsets(outputs)
    decode = msgspec.json.Decoder(_OutputIdentity).decode
    ids = set()
    for tp, end in ends.items():
        start = max(starts[tp], end - _OUTPUTS_SEARCHED)
        async for fetched in cluster.fetch_range(f"upgrade {partition}", tp, start, end):
            for output in (decode(record.value) for record in fetched.records):
                ticks = upgrade.ticks.get(output.golem)
                owner = partition_of(partition_key_of_golem(output.golem), cluster.partitions)
                if owner == partition and output.tick > (ticks.last if ticks else 0):
                    ids.add(output.id)
    return sorted(ids)
