"""Upgrading one partition of a fleet, which its owner does before it folds from the start.

1. The log is surveyed.
2. The `Upgrade` is appended to the journal.
3. A note in the ledger gives its offsets. Of the notes for one rules version the first counts, so
   two owners that both got this far follow the same one.

Until step 3 nothing has changed that a later owner would not do again. Retrieval needs no signal:
it keeps its state, finishes the old log, and reads on.
"""

import logging
from contextlib import closing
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
from daimon.streams.kafka.fetcher import Fetcher, FetchResult
from daimon.streams.kafka.log import LogPartition, envelope_of
from daimon.streams.log_scanner import LogScanner
from daimon.streams.topology import OUTPUT_TOPICS

log = logging.getLogger(__name__)

#: How far back each partition of the output topics is searched for outputs that have no row.
_OUTPUTS_SEARCHED = 20_000


class _UpgradeOffsets(NamedTuple):
    rules_version: int
    #: The offsets of the journal record's first piece, and after its last.
    start: int
    end: int


class _OutputIdentity(msgspec.Struct):
    id: str
    golem: str
    tick: int


async def upgrade_if_due(cluster: Cluster, stored: LogPartition) -> tuple[Upgrade, int] | None:
    """The upgrade that a fold from the start must follow, and the journal offset after its record.

    It is journalled now, if earlier rules wrote the end of the log. None if there never was one.
    """
    if stored.last is None:
        return None
    journal = TopicPartition(cluster.topics.name("journal"), stored.tp.partition)
    key = f"upgrade:{journal.partition}"
    note = await _read_upgrade_offsets(cluster, key)
    if max(stored.last.rules_version, note.rules_version if note else 0) < RULES_VERSION:
        log.warning("upgrading partition %d to rules version %d", journal.partition, RULES_VERSION)
        own = await _append(cluster, journal, await _survey(cluster, stored))
        await cluster.append_to_ledger([(key, msgspec.json.encode(own))])
        note = await _read_upgrade_offsets(cluster, key)
    if note is None:
        return None
    records = [record async for record in cluster.read(journal, note.start, note.end)]
    found = wire.JOURNAL.read(envelope_of(records[-1]))[0]
    assert isinstance(found, Upgrade)
    return found, note.end


async def _append(cluster: Cluster, journal: TopicPartition, upgrade: Upgrade) -> _UpgradeOffsets:
    record = wire.serialize([upgrade, Upgraded(upgrade.name)])
    offsets = await cluster.send(journal, [(None, record, NO_HEADERS)])
    return _UpgradeOffsets(RULES_VERSION, offsets[0], offsets[-1] + 1)


async def _read_upgrade_offsets(cluster: Cluster, key: str) -> _UpgradeOffsets | None:
    values = [note.value async for note in cluster.read(cluster.ledger) if note.key == key.encode()]
    notes = (msgspec.json.decode(value, type=_UpgradeOffsets) for value in values)
    return max(notes, key=lambda note: note.rules_version, default=None)


async def _survey(cluster: Cluster, stored: LogPartition) -> Upgrade:
    coverage = await stored.coverage()
    survey = LogScanner()
    survey.begin_partition(coverage)
    async for batch in stored.batches():
        for number, item in batch:
            survey.add(number, item)
    upgrade = survey.result(uuid4().hex[:12])
    announced = await _announced_without_rows(cluster, stored.tp.partition, upgrade)
    return replace(upgrade, cut=coverage.cut, next_number=stored.next_number, announced=announced)


async def _announced_without_rows(cluster: Cluster, partition: int, upgrade: Upgrade) -> list[str]:
    """Outputs are written before the log, so a killed worker can have announced later ticks."""
    topics = cluster.partitions_of(cluster.topics.name(short) for short in OUTPUT_TOPICS.values())
    starts, ends = await cluster.start_offsets(topics), await cluster.end_offsets(topics)
    offsets = {each: max(starts[each], ends[each] - _OUTPUTS_SEARCHED) for each in topics}
    decode = msgspec.json.Decoder(_OutputIdentity).decode
    ids = set()
    with closing(Fetcher(cluster.brokers, f"upgrade {partition}", 0.1)) as fetcher:
        while wanted := {each: offset for each, offset in offsets.items() if offset < ends[each]}:
            for each, fetched in (await fetcher.poll(wanted, 1.0)).items():
                if not isinstance(fetched, FetchResult):
                    raise fetched
                offsets[each] = fetched.next_offset
                for output in (decode(record.value) for record in fetched.records):
                    ticks = upgrade.ticks.get(output.golem)
                    owner = partition_of(partition_key_of_golem(output.golem), cluster.partitions)
                    if owner == partition and output.tick > (ticks.last if ticks else 0):
                        ids.add(output.id)
    return sorted(ids)
