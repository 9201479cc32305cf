"""What the dashboard draws. Times are epoch milliseconds."""

from msgspec import Struct

from daimon.schemas.emotions import Emotion
from daimon.schemas.log import Status
from daimon.schemas.outputs import Advice
from daimon.schemas.pad import Pad


class Standing(Struct, gc=False):
    """A golem as of its latest event. `reason` is the first behind its advice."""

    golem: str
    clade: str | None
    status: Status
    mood_label: str
    pleasure: float
    emotion: Emotion
    risk_scale: float
    tier: int
    as_of: int
    reason: str


class Fleet(Struct):
    """The living come first: by highest tier, then lowest risk scale, then lowest pleasure."""

    now: int
    total: int
    golems: list[Standing]


class Timeline(Struct):
    """Columns of equal length, with an entry for each tick that was kept out of `ticks`.

    `price` is that of `asset`, on the ticks that brought one.
    """

    ticks: int
    assets: list[str]
    asset: str | None
    as_of: list[int]
    price: list[float | None]
    pleasure: list[float]
    arousal: list[float]
    dominance: list[float]
    risk_scale: list[float]
    tier: list[int]


class Influence(Struct):
    """An event behind a mood, and how it was appraised. `share` is as in `Cause`."""

    share: float
    tick: int
    ts: int
    event_id: str
    trigger: str
    cause: str
    emotion: Emotion
    intensity: float
    felt: Pad
    goal: str
    caught_from: str | None
    asset: str | None
    price: float | None


class Explanation(Struct):
    advice: Advice
    regime: str
    phase: str
    influences: list[Influence]


class Link(Struct):
    """All that `receiver` caught from `sender`. `emotion` is the one that moved it most."""

    sender: str
    receiver: str
    catches: int
    moved: float
    emotion: Emotion


class Catch(Struct):
    as_of: int
    sender: str
    receiver: str
    emotion: Emotion
    intensity: float
    cause: str


class Contagion(Struct):
    """The strongest links, and the latest catches out of `total`."""

    total: int
    links: list[Link]
    catches: list[Catch]
