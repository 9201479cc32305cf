"""What the dashboard draws. Times are epoch milliseconds."""

from msgspec import Struct

from daimon.schemas.emotions import Emotion
from daimon.schemas.log import Status
from daimon.schemas.outputs import Advice
from daimon.schemas.pad import Pad


class Standing(Struct, gc=False):
    """A golem's advice now. `reason` is the first behind it."""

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
    #: The first reason of the advice that has expired, if it has.
    expired_reason: str | None
    #: When its own latest event was. `as_of` also moves when it catches a feeling.
    last_event: int


class Fleet(Struct):
    """The living come first: by highest tier, then lowest risk scale, then lowest pleasure."""

    now: int
    total: int
    golems: list[Standing]


class Outline(Struct):
    """How far a golem's log goes, from the time of its `first` tick to its `last`; its family."""

    ticks: int
    first: int
    last: int
    parent: str | None
    heirs: list[str]


class Timeline(Struct):
    """Columns of equal length, with an entry for each tick that was kept out of `ticks`.

    `price` is that of `asset`, on the ticks that brought one. `risk_scale` is the whole golem's,
    and `asset_risk_scale` the advice for `asset`. `has_every_step` is false if there were too many
    trades and changes of scale or tier to keep them all.
    """

    ticks: int
    assets: list[str]
    asset: str | None
    has_every_step: bool
    tick: list[int]
    as_of: list[int]
    traded: list[bool]
    price: list[float | None]
    pleasure: list[float]
    arousal: list[float]
    dominance: list[float]
    risk_scale: list[float]
    asset_risk_scale: list[float | None]
    tier: list[int]
    #: Only on ticks with a trade. Rules version 1 logged neither this nor the drawdown.
    pnl_pct: list[float | None]
    drawdown_pct: list[float | None]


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


class AssetState(Struct):
    """`regime` is None until one is published or the detected one changes."""

    asset: str
    risk_scale: float
    regime: str | None


class Explanation(Struct):
    """One tick. `event` made it, and is number `place` of `simultaneous` events at that time."""

    advice: Advice
    regime: str
    phase: str
    influences: list[Influence]
    event: Influence
    place: int
    simultaneous: int
    #: Those that were asked for, if it held or watched them then.
    assets: list[AssetState]


class Link(Struct):
    """All that `receiver` caught from `sender`. `emotion` is the one that it caught most often."""

    sender: str
    receiver: str
    catches: int
    moved: float
    emotion: Emotion
    emotions: dict[Emotion, int]


class Sender(Struct):
    """All the links of one sender together."""

    sender: str
    receivers: int
    catches: int
    moved: float
    emotion: Emotion
    emotions: dict[Emotion, int]


class Catch(Struct):
    as_of: int
    sender: str
    receiver: str
    emotion: Emotion
    intensity: float
    cause: str
    tick: int


class Contagion(Struct):
    """The latest catches out of `total`, the strongest links, and the senders that reached most."""

    total: int
    links: list[Link]
    catches: list[Catch]
    total_links: int
    senders: list[Sender]
    total_senders: int
