"""A fleet's topics, and the settings that each must have for the guarantees to hold."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from daimon.schemas.errors import InvalidSettings
from daimon.schemas.events import FAMILIES
from daimon.schemas.times import DAY_MS, HOUR_MS
from daimon.streams.topology import OUTPUT_TOPICS, TASKS

#: The headers that Daimon's clients set: `client:sequence number`, and a label for dead letters.
ORDER_HEADER = "daimon-order"
SOURCE_HEADER = "daimon-source"

#: Names retrieval's snapshot from the last upgrade, which no refold can reproduce. Only the purge
#: after an erasure, or another upgrade, replaces it.
MEMORY_BASE = "retrieval-base"

FOREVER = -1
#: The least `max.message.bytes` that Daimon runs on. Larger messages are split.
MIN_MESSAGE_BYTES = 1_000_000
#: Enough for any reply or dead letter to be one message, which is easier on other readers.
PREFERRED_MESSAGE_BYTES = 16 * 1024 * 1024
SAFE_REPLICAS = 3
_UNCLEAN = "unclean.leader.election.enable"
#: Kafka's numbers for the two codecs.
_GZIP = 1
_LZ4 = 3
_IN_SYNC = "min.insync.replicas"


def preferred_configs(replication: int) -> dict[str, str]:
    """Return the optional settings of a new topic. A hosted cluster may refuse any of them."""
    configs = {"max.message.bytes": str(PREFERRED_MESSAGE_BYTES), _UNCLEAN: "false"}
    # With two replicas, whether to go on without one is left to the broker's own setting.
    if replication != 2:
        configs[_IN_SYNC] = str(_least_in_sync(replication))
    return configs


def _least_in_sync(replication: int) -> int:
    return 2 if replication >= SAFE_REPLICAS else 1


def reply_key(golem: str, request_id: str) -> bytes:
    return f"{golem}\n{request_id}".encode()  # No name holds a line break.


class ErasureTiming(NamedTuple):
    """Divides up `erasure_days`, the time within which erased bytes must be gone.

    An input record lasts for its retention plus one segment. An erased text lasts until the next
    purge, plus one segment and one compaction lag. The rest is slack for the brokers.
    """

    input_retention_ms: int
    purge_ms: int
    segment_ms: int

    @staticmethod
    def within(days: float) -> "ErasureTiming":
        bound_ms = days * DAY_MS
        return ErasureTiming(round(bound_ms * 6 / 7), round(bound_ms / 14), round(bound_ms / 28))


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    retention_ms: int
    #: The least retention that a worker accepts, or 0 if the operator may choose freely.
    min_retention_ms: int = 0
    #: Whether its partition count must be the journal's.
    aligned: bool = False
    #: How often Kafka rolls a segment. An open segment is neither deleted nor compacted, so every
    #: topic with erasable text sets this.
    segment_ms: int | None = None
    compacted: bool = False

    def erasure_configs(self) -> dict[str, str]:
        """Return the settings that bound how long erased text lasts. They are optional."""
        names = ("segment.ms", "max.compaction.lag.ms") if self.compacted else ("segment.ms",)
        return dict.fromkeys(names, str(self.segment_ms)) if self.segment_ms else {}

    def configs(self) -> dict[str, str]:
        return {
            "cleanup.policy": "compact" if self.compacted else "delete",
            "retention.ms": str(self.retention_ms),
            "retention.bytes": "-1",
            "message.timestamp.type": "LogAppendTime",
        }

    def check(self, partitions: int, configs: Mapping[str, str]) -> None:
        if self.aligned and partitions != self.partitions:
            raise InvalidSettings(
                f"topic {self.name} has {partitions} partitions, but this fleet was created with "
                f"{self.partitions}. Each golem's state lives in one of them, so the count cannot "
                "change; to resize, export the journal and import it under a new prefix"
            )
        if (limit := int(configs["max.message.bytes"])) < MIN_MESSAGE_BYTES:
            raise InvalidSettings(
                f"topic {self.name} has max.message.bytes={limit}, which is too small for what "
                f"Daimon writes; set max.message.bytes={MIN_MESSAGE_BYTES} or more"
            )
        if not self.min_retention_ms:
            return
        retention_ms = int(configs["retention.ms"])
        too_short = retention_ms != FOREVER and (
            self.min_retention_ms == FOREVER or retention_ms < self.min_retention_ms
        )
        is_unsafe = {
            "cleanup.policy": configs["cleanup.policy"] != self.configs()["cleanup.policy"],
            "retention.ms": too_short,
            "retention.bytes": self.min_retention_ms == FOREVER
            and configs["retention.bytes"] != "-1",
            _UNCLEAN: configs.get(_UNCLEAN) == "true",
        }
        if keys := [key for key, unsafe in is_unsafe.items() if unsafe]:
            safe = self.configs() | preferred_configs(SAFE_REPLICAS)
            found = ", ".join(f"{key}={configs[key]}" for key in keys)
            wanted = ", ".join(f"{key}={safe[key]}" for key in keys)
            raise InvalidSettings(
                f"topic {self.name} has {found}, which can lose records that Daimon still "
                f"needs; set {wanted}"
            )

    def check_replicas(self, replicas: int, configs: Mapping[str, str], wanted: int) -> None:
        """Raise if losing a broker could lose records. `replicas` is the partitions' minimum."""
        if not self.min_retention_ms:
            return
        if replicas < wanted:
            raise InvalidSettings(
                f"topic {self.name} has a replication factor of {replicas}, not {wanted}, so "
                "losing a broker can lose records; add replicas with kafka-reassign-partitions, "
                f"or set `replication` to {replicas} to accept that"
            )
        least = _least_in_sync(wanted)
        in_sync = int(configs.get(_IN_SYNC, least))
        if in_sync < least:
            raise InvalidSettings(
                f"topic {self.name} has {_IN_SYNC}={in_sync}, so a record that only one broker "
                f"has can be acknowledged and then lost; set {_IN_SYNC}={least}"
            )
        if in_sync > replicas:
            raise InvalidSettings(
                f"topic {self.name} has {_IN_SYNC}={in_sync}, which its replication factor of "
                f"{replicas} cannot meet; add replicas, or set {_IN_SYNC}={least}"
            )


class Topics(NamedTuple):
    prefix: str

    def name(self, short: str) -> str:
        return f"{self.prefix}.{short}"

    def inputs(self, task: str) -> list[str]:
        return [self.name(short) for short in TASKS[task].reads]

    def snapshots(self, task: str) -> str:
        return self.name(f"snapshots.{task}")

    def codecs(self) -> dict[str, int]:
        """Return the codec of each topic of JSON events. Other topics hold compressed values.

        Outputs use gzip, the one codec that every client can read.
        """
        inputs = dict.fromkeys(self.inputs("intake"), _LZ4)
        return inputs | {self.name(short): _GZIP for short in OUTPUT_TOPICS.values()}

    def subscribers(self, group: str) -> str:
        """Return the id of a subscribers' consumer group, which cannot collide with a role's."""
        return self.name(f"subscribers.{group}")

    def specs(
        self, partitions: int, input_partitions: int, erasure_days: float = 7.0
    ) -> list[TopicSpec]:
        forever = partial(TopicSpec, retention_ms=FOREVER, min_retention_ms=FOREVER)
        name = self.name
        week_ms = 7 * DAY_MS
        timing = ErasureTiming.within(erasure_days)
        input_ms, segment_ms = timing.input_retention_ms, timing.segment_ms
        input_topic = partial(
            TopicSpec, min_retention_ms=min(DAY_MS, input_ms), segment_ms=segment_ms
        )
        return [
            *(input_topic(name(short), input_partitions, input_ms) for short in FAMILIES),
            # The journal is the source of truth. The log keeps rows as their own rules made them.
            *(forever(name(short), partitions, aligned=True) for short in ("journal", "log")),
            forever(name("texts"), partitions, aligned=True, segment_ms=segment_ms, compacted=True),
            forever(self.snapshots("affect"), partitions, aligned=True),
            *(
                forever(self.snapshots(task), partitions, aligned=True, segment_ms=segment_ms)
                for task in ("retrieval", MEMORY_BASE)
            ),
            forever(self.snapshots("intake"), input_partitions),
            forever(self.snapshots("notifier"), 1),
            forever(name("ledger"), 1),
            # Short segments, since a server reads all that is not compacted yet.
            forever(name("bookmarks"), 1, segment_ms=HOUR_MS, compacted=True),
            *(TopicSpec(name(short), partitions, week_ms) for short in OUTPUT_TOPICS.values()),
            *(TopicSpec(name(short), 1, 30 * DAY_MS) for short in ("dead-letters", "alerts")),
            TopicSpec(name("replies"), 1, min(HOUR_MS, input_ms), segment_ms=segment_ms),
        ]
