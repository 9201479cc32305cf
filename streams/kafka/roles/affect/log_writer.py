"""Numbers and encodes the mood stage's output, and buffers it until the next write-behind.

Items carry consecutive sequence numbers, whatever the batch size. So an item that is folded again
after a crash gets the same number, and is skipped if the log already has that number.
"""

from collections.abc import Container, Sequence

from aiokafka import TopicPartition
from msgspec import Raw, json

from daimon.processors.mood.outputs import json_fields, output_events
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.records import LogItem, PendingRequest
from daimon.streams.journal import wire
from daimon.streams.kafka.chunking import NO_HEADERS, Message
from daimon.streams.kafka.cluster import Cluster, key_hash
from daimon.streams.kafka.log import LogPartition
from daimon.streams.kafka.producer import MessagesByPartition
from daimon.streams.kafka.worker.metrics import TaskMetrics
from daimon.streams.topology import OUTPUT_TOPICS

#: Folding pauses while this much is buffered.
_MAX_BUFFERED_BYTES = 4 * 1024 * 1024

_to_json = json.Encoder().encode


class LogWriter:
    def __init__(
        self,
        cluster: Cluster,
        stored: LogPartition,
        produced: int,
        announced: Container[str],
        metrics: TaskMetrics,
    ) -> None:
        """`stored` is the log as earlier owners left it. Outputs in `announced` are not resent."""
        self._cluster = cluster
        self._meter = metrics
        self._tp = stored.tp
        self._announced = announced
        #: How many items the state in memory has produced.
        self.produced = produced
        #: How many items the log has or is being sent, and how many its writer had checkpointed.
        self._in_log = stored.next_number
        self.checkpointed = stored.last.checkpointed if stored.last else 0
        #: A journal offset, and how many log items the journal records before it have produced.
        self._covered: tuple[int, int] | None = None
        #: Whether the last record in the log lacks that pair, so that another must be written.
        self._lacks_coverage = stored.last is not None and stored.last.covered is None
        self._clear()

    def _clear(self) -> None:
        self._items: list[Raw] = []
        self._outputs: dict[TopicPartition, list[Message]] = {}
        self._bytes = 0
        #: Whether the buffer holds a request, whose client is waiting for retrieval to read it.
        self.has_request = False

    @property
    def to_refold(self) -> int:
        """How many items must be folded again before the log gets a new item."""
        return max(0, self._in_log - self.produced)

    @property
    def is_full(self) -> bool:
        return self._bytes >= _MAX_BUFFERED_BYTES

    def set_coverage(self, offset: int | None) -> None:
        """State that the items so far are exactly the output of the journal before `offset`.

        `offset` is None during an upgrade, when the log covers more than has been folded.
        """
        self._covered = None if offset is None else (offset, self.produced)

    def add_items(self, items: Sequence[LogItem]) -> None:
        for item in items[self.to_refold :]:
            encoded = wire.encode(item)
            self._items.append(Raw(encoded))
            self._bytes += len(encoded)
            if type(item) is Row:
                for output in output_events(item):
                    if output.id not in self._announced:
                        self._add_output(OUTPUT_TOPICS[type(output)], item.golem, output)
            elif type(item) is DeadLetter:
                self._meter.dead_letters.inc()
                self._add_output("dead-letters", item.id, json_fields(item))
            elif type(item) is Alert:
                self._add_output("alerts", item.id, json_fields(item))
            elif type(item) is PendingRequest:
                self.has_request = True
        self.produced += len(items)

    def take(self, checkpointed: int) -> tuple[MessagesByPartition, MessagesByPartition]:
        """Drain the buffer into output messages, and a log record that states `checkpointed`."""
        if not self._items and not (self._lacks_coverage and self._covered and not self.to_refold):
            return {}, {}
        count = len(self._items)
        record = wire.serialize(self._items, self._in_log, count, checkpointed, self._covered)
        self._lacks_coverage = self._covered is None
        self._in_log += count
        outputs = self._outputs
        self._clear()
        return outputs, {self._tp: [(None, record, NO_HEADERS)]}

    def _add_output(self, short_name: str, key: str, value: object) -> None:
        topic, raw_key = self._cluster.topics.name(short_name), key.encode()
        tp = TopicPartition(topic, key_hash(raw_key) % self._cluster.partition_counts[topic])
        self._outputs.setdefault(tp, []).append((raw_key, _to_json(value), NO_HEADERS))
