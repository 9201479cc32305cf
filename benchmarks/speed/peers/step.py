"""Daimon's own rules in one step, for a peer to run on each record.

A peer reads one topic that is already in order. This step writes no journal, log, warehouse
or cortical state and keeps no memories, all of which Daimon does within its cost.
"""

from collections.abc import Iterable, Iterator

from msgspec import json

from daimon.processors.intake.admit import admit
from daimon.processors.mood.outputs import json_fields, output_events
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import InputRecord, JournalEntry, LogItem, SettingsChanged
from daimon.schemas.settings import DEFAULTS
from daimon.streams.chain import Chain
from daimon.streams.topology import OUTPUT_TOPICS

INPUT = "events"
OUTPUTS = (*OUTPUT_TOPICS.values(), "dead-letters", "alerts")

_encode = json.Encoder().encode


class Step:
    def __init__(self) -> None:
        self._parser, self._chain = parser_for(DEFAULTS), Chain()
        list(self._chain.run([SettingsChanged(DEFAULTS)]))
        self.count = 0

    def outputs(self, payload: bytes, arrived_ms: int) -> Iterator[tuple[str, bytes, bytes]]:
        """Topics, keys and values."""
        entry = admit(InputRecord(INPUT, self.count, arrived_ms, payload), self._parser).entry
        self.count += 1
        for items in self._fold(entry):
            for item in items:
                if type(item) is Row:
                    for output in output_events(item):
                        yield OUTPUT_TOPICS[type(output)], item.golem.encode(), _encode(output)
                elif isinstance(item, Alert | DeadLetter):
                    topic = "alerts" if type(item) is Alert else "dead-letters"
                    yield topic, item.id.encode(), _encode(json_fields(item))

    def _fold(self, entry: JournalEntry) -> Iterable[list[LogItem]]:
        return self._chain.run([entry])

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        """The state that changed since the last call; None marks a dropped key."""
        for stage in self._chain.stages:
            for key, value in stage.tables.take_changes().items():
                yield f"{stage.name}:{key}", value
