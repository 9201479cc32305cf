"""Numbers and encodes the mood stage's output, and buffers it until the next write-behind.

Items carry consecutive numbers, whatever the size of the batches. So whatever is folded again after
a crash gets the same numbers, and is left out if the log already has it.
"""

from collections.abc import Sequence

from aiokafka import ConsumerRecord, TopicPartition
from msgspec import Raw, json

from daimon.processors.mood.announce import announce, as_event
from daimon.schemas.log import Accepted, Alert, DeadLetter, Row
from daimon.schemas.records import Asked, LogItem
from daimon.streams.journal import wire
from daimon.streams.kafka.cluster import Cluster, key_hash
from daimon.streams.kafka.pieces import NO_HEADERS, Message
from daimon.streams.kafka.producer import Routed
from daimon.streams.kafka.worker.metrics import Meter
from daimon.streams.topology import PUBLIC

#: An owner that has lost its partition may still append repeats of earlier items. So the highest
#: item number is looked for in the last few records, and not only in the very last.
_RECORDS_SEARCHED = 8
#: Folding pauses while this much is unwritten.
_MOST_BYTES = 4 * 1024 * 1024

_to_json = json.Encoder().encode


class LogWriter:
    def __init__(self, cluster: Cluster, partition: int, written: int, meter: Meter) -> None:
        self._cluster = cluster
        self._meter = meter
        self._where = TopicPartition(cluster.topics.name("log"), partition)
        #: How many items the state in memory has given out.
        self.written = written
        #: How many items the log has or is being sent, and how many were ever checkpointed.
        self._logged = 0
        self.settled = 0
        #: The first journal offset whose accepted events the log lacks.
        self._journalled = 0
        self._clear()

    def _clear(self) -> None:
        self._items: list[Raw] = []
        self._events: list[Raw] = []
        self._outputs: dict[TopicPartition, list[Message]] = {}
        self._bytes = 0
        #: Whether a client is waiting for retrieval to see one of the unwritten items.
        self.has_request = False

    async def find_end(self) -> None:
        """Learn what earlier owners have written. Call it after the claim."""

        def opened(record: ConsumerRecord) -> wire.Envelope:
            return wire.envelope(record.value, f"offset {record.offset} of {record.topic}")

        last = await self._cluster.read_last(
            self._where, _RECORDS_SEARCHED, lambda record: not opened(record).is_letter
        )
        for sealed in map(opened, last):
            self._logged = max(self._logged, sealed.first + sealed.count)
            self.settled = max(self.settled, sealed.settled)
            self._journalled = max(self._journalled, sealed.journalled)

    @property
    def remaining(self) -> int:
        """How many items are to be folded again before any is new."""
        return max(0, self._logged - self.written)

    @property
    def is_full(self) -> bool:
        return self._bytes >= _MOST_BYTES

    def add_events(self, offset: int, events: list[Accepted]) -> None:
        """Those that were accepted from the journal's record at `offset`."""
        if events and offset >= self._journalled:
            self._events.append(self._encoded((offset, events)))
            self._journalled = offset + 1

    def add_items(self, items: Sequence[LogItem]) -> None:
        for item in items[self.remaining :]:
            self._items.append(self._encoded(item))
            if type(item) is Row:
                for output in announce(item):
                    self._add_output(PUBLIC[type(output)], item.golem, output)
            elif type(item) is DeadLetter:
                self._meter.dead_letters.inc()
                self._add_output("dead-letters", item.id, as_event(item))
            elif type(item) is Alert:
                self._add_output("alerts", item.id, as_event(item))
            elif type(item) is Asked:
                self.has_request = True
        self.written += len(items)

    def take(self, settled: int) -> tuple[Routed, Routed]:
        """The unwritten outputs, and the log's record. `settled` items are checkpointed."""
        if not (self._items or self._events):
            return {}, {}
        events = wire.seal(self._events) if self._events else b""
        first, count = self._logged, len(self._items)
        record = wire.seal(
            self._items, first, count, settled, events=events, journalled=self._journalled
        )
        self._logged += count
        outputs = self._outputs
        self._clear()
        return outputs, {self._where: [(None, record, NO_HEADERS)]}

    def _encoded(self, value: object) -> Raw:
        encoded = wire.encode(value)
        self._bytes += len(encoded)
        return Raw(encoded)

    def _add_output(self, short_name: str, key: str, value: object) -> None:
        topic, raw_key = self._cluster.topics.name(short_name), key.encode()
        where = TopicPartition(topic, key_hash(raw_key) % self._cluster.counts[topic])
        self._outputs.setdefault(where, []).append((raw_key, _to_json(value), NO_HEADERS))
