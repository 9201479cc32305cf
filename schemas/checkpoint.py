"""The progress of a task in one partition, and the records that report it."""

from msgspec import Struct
from msgspec.structs import replace

from daimon.schemas.errors import InvalidSettings
from daimon.schemas.versions import FORMAT_VERSION, RULES_VERSION, check_format, check_rules


class StreamPosition(Struct, frozen=True):
    #: The id of the journal that the task follows, so that two fleets' stores are never mixed.
    history: str
    #: The next offset to read, by topic.
    offsets: dict[str, int] = {}
    #: The counts of items read and written, which are sequence numbers independent of batching.
    read: int = 0
    written: int = 0
    #: The versions of the release that last wrote this position.
    format_version: int = FORMAT_VERSION
    rules_version: int = RULES_VERSION

    def upgraded(self) -> "StreamPosition":
        return replace(self, format_version=FORMAT_VERSION, rules_version=RULES_VERSION)

    def check_versions(self, what: str) -> None:
        check_format(self.format_version, what)
        check_rules(self.rules_version, what)

    def check(self, history: str, what: str) -> None:
        self.check_versions(what)
        if self.history != history:
            raise InvalidSettings(
                f"{what} follows another journal ({self.history}, not {history}); "
                "give each fleet its own data folder and prefix, or remove the old one"
            )


class Checkpoint(Struct, frozen=True):
    position: StreamPosition
    tables: dict[str, bytes] = {}


class PartitionCounts(Struct, frozen=True, array_like=True):
    """The partition counts that tell a reader which tasks its golem's advice depends on."""

    partitions: int
    intakes: int


class FlushRequest(Struct, frozen=True):
    """Asks a task to commit as soon as it has reached these offsets, by topic."""

    task: str
    partition: int
    offsets: dict[str, int]


class Lag(Struct, frozen=True):
    stage: str
    #: Counted in records of the stage's input. After intake, one record holds a batch of events.
    lag: int
    partitions: int
    #: Partitions for which no worker has a checkpoint.
    unclaimed: int


#: Bytes by the name of a topic, file or store; None where they cannot be seen.
Sizes = dict[str, int | None]
