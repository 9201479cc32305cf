"""What the stages hand to one another. None of it is public, but all of it is stored.

A new field goes last and has a default, so that records already written still decode.
"""

from msgspec import Struct

from daimon.schemas.emotions import Feeling, Phase
from daimon.schemas.events import AnomalyKind
from daimon.schemas.log import Alert, DeadLetter, Row
from daimon.schemas.pad import Pad
from daimon.schemas.settings import RULES_VERSION, Settings

#: Of the journal, checkpoints, snapshots and warehouse manifests.
FORMAT_VERSION = 1


class Record(Struct, array_like=True, tag=True, gc=False):
    pass


class Arrival(Struct, gc=False):
    """A record as it reached intake. Our own clients add a `label` and number what they send."""

    source: str
    offset: int
    arrived_ms: int
    payload: bytes
    label: str = ""
    client: str = ""
    number: int = 0


class Entry(Record):
    """One input record in the journal, with its bytes as they came.

    `source` and `offset` are its identity. A fleet-wide event stands in every partition, and in
    all but the first it is a `copy`.
    """

    source: str
    offset: int
    at_ms: int
    payload: bytes
    label: str = ""
    refused: str | None = None
    copy: bool = False

    @property
    def origin(self) -> str:
        return f"{self.source}@{self.offset}"


class Configure(Struct, array_like=True, tag=True):
    """The settings in force from here on."""

    settings: Settings
    rules_version: int = RULES_VERSION


class Heartbeat(Record):
    """Intake had no backlog at this wall time. It drives stale alerts and never event time."""

    wall_ms: int


class Reading(Record):
    """What one feed says about an asset, for a long holder."""

    asset: str
    price: float
    at_ms: int
    #: The event time that this sample stands for.
    covers_ms: int
    typical_gap_ms: float
    #: The slow trend, in standard deviations; None for a pegged asset.
    outlook: float | None
    attention: float
    #: The most that may be risked while there is acute danger, and what the danger is.
    cap: float
    danger: str
    #: Why the latest price is not believed, if it is not.
    doubt: str


class Held(Record):
    asset: str
    reading: Reading | None


class Threat(Record):
    kind: AnomalyKind
    asset: str | None
    severity: float


class Vitality(Record):
    value: float
    phase: Phase
    hazard: float
    covers_ms: int


class Result(Record):
    """Something the golem tried went well or badly; `streak` counts failures in a row."""

    streak: int


class Shared(Record):
    to: str | None
    valence: float | None


class Birth(Record):
    baseline: Pad | None
    parent: str | None


class Death(Record):
    cause: str


Detail = Reading | Held | Threat | Vitality | Result | Shared | Birth | Death


class Reaction(Struct, array_like=True, gc=False):
    golem: str
    feeling: Feeling
    regime: str
    #: Set for a sample (a price, vitals): how far from baseline it would hold the mood.
    weight: float | None = None
    exposure: float = 0.0


class Appraised(Record):
    """One event, as felt by the golems that it reached in one clade."""

    origin: str
    event_id: str
    trigger: str
    at_ms: int
    clade: str | None
    cause: str
    asset: str | None
    reactions: list[Reaction]
    detail: Detail | None = None


class Caught(Record):
    """Siblings catch `feeling`, or the sender's own mood if it is None, each by its weight."""

    origin: str
    event_id: str
    at_ms: int
    clade: str
    cause: str
    sender: str
    feeling: Feeling | None
    receivers: list[tuple[str, float]]


JournalItem = Entry | Configure | Heartbeat
AffectItem = Appraised | Caught | DeadLetter | Configure | Heartbeat
LogItem = Row | DeadLetter | Alert | Configure
