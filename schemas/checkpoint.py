"""How far a stage has got in one partition."""

from msgspec import Struct

from daimon.schemas.errors import InvalidSettings
from daimon.schemas.records import FORMAT_VERSION
from daimon.schemas.settings import RULES_VERSION


class Position(Struct, frozen=True):
    #: Names the journal that this follows, so that two fleets' stores are never mixed.
    history: str
    #: The next offset to read, by topic.
    offsets: dict[str, int] = {}
    #: How many items were read and written. Both are dense and independent of batching.
    read: int = 0
    written: int = 0
    format_version: int = FORMAT_VERSION
    rules_version: int = RULES_VERSION

    def check(self, history: str, what: str) -> None:
        check_format(self.format_version, what)
        check_rules(self.rules_version, what)
        if self.history != history:
            raise InvalidSettings(
                f"{what} follows another journal ({self.history}, not {history}); "
                "give each fleet its own data folder and prefix, or remove the old one"
            )


class Checkpoint(Struct, frozen=True):
    position: Position
    tables: dict[str, bytes] = {}


class Lag(Struct, frozen=True):
    stage: str
    #: In records of the stage's input; after intake, one holds a batch of events.
    lag: int
    partitions: int
    #: Partitions for which no worker has a checkpoint.
    unclaimed: int


def check_format(found: int, what: str) -> None:
    if found > FORMAT_VERSION:
        raise InvalidSettings(
            f"{what} has format version {found}, but this release reads up to "
            f"{FORMAT_VERSION}; upgrade Daimon"
        )


def check_rules(found: int, what: str) -> None:
    if found != RULES_VERSION:
        raise InvalidSettings(
            f"{what} was made with rules version {found}, but this release runs "
            f"{RULES_VERSION}; run the same release in every stage"
        )
