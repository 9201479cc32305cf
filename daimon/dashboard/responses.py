"""The responses of the dashboard's routes. Times are epoch milliseconds."""

from msgspec import Struct

from daimon.schemas.emotions import Emotion
from daimon.schemas.experience import Testament
from daimon.schemas.log import Severity, Status
from daimon.schemas.outputs import Advice
from daimon.schemas.pad import Pad


class FleetRow(Struct, gc=False):
    """A golem's advice now. `reason` is the first of its reasons."""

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
    golems: list[FleetRow]


class OpenAlert(Struct):
    """A row of `open_alerts`. `opened` is None once the incident's first notice has expired."""

    incident: str
    opened: int | None
    ts: int
    severity: Severity
    causes: list[str]
    clade: str | None
    golems: list[str]
    hit: int
    message: str


class AlertList(Struct):
    """The most severe of `total` alerts, latest first within a severity."""

    total: int
    alerts: list[OpenAlert]


class LogExtent(Struct):
    """How far a golem's log goes, from the time of its `first` tick to its `last`."""

    ticks: int
    first: int
    last: int
    has_runs: bool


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
    """One tick. Its `event` is number `place` among `simultaneous` events with the same time."""

    advice: Advice
    regime: str
    phase: str
    influences: list[Influence]
    event: Influence
    place: int
    simultaneous: int
    #: The requested assets that the golem held or watched at that tick.
    assets: list[AssetState]


class ContagionLink(Struct):
    """All that `receiver` caught from `sender`. `emotion` is the one that it caught most often."""

    sender: str
    receiver: str
    catches: int
    moved: float
    emotion: Emotion
    emotions: dict[Emotion, int]


class ContagionSender(Struct):
    """All the links of one sender together."""

    sender: str
    receivers: int
    catches: int
    moved: float
    emotion: Emotion
    emotions: dict[Emotion, int]


class ContagionEvent(Struct):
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
    links: list[ContagionLink]
    catches: list[ContagionEvent]
    total_links: int
    senders: list[ContagionSender]
    total_senders: int


class TestamentPage(Struct):
    """`playbook` is the testament's lessons as sentences, under each heading that has any."""

    testament: Testament
    playbook: list[tuple[str, list[str]]]


class RunSummary(Struct):
    """A row of `runs`. `run` is None for the calls that name none."""

    run: str | None
    started: int
    ended: int | None
    ok: bool | None
    task: str | None
    reason: str | None
    calls: int
    failures: int
    tokens: int | None
    cost: float | None
    stuck: str | None
    stuck_at_step: int | None


class RunList(Struct):
    """The latest `limit` runs and the latest `limit` that got stuck, latest first."""

    total: int
    total_stuck: int
    limit: int
    runs: list[RunSummary]


class RunCall(Struct):
    """A row of `calls`. `args` and `output` are hashes."""

    step: int
    tick: int
    ts: int
    tool: str
    ok: bool
    args: str | None
    output: str | None
    error: str | None
    model: str | None
    duration_ms: float | None
    failure_chance: float
    tier: int
    stuck: str | None


class RunPage(Struct):
    summary: RunSummary
    page: int
    pages: int
    steps: list[RunCall]


class ToolStats(Struct):
    """A row of `tools`."""

    tool: str
    calls: int
    failures: int
    failure_rate: float
    last_error: str | None
    last_call: int
    median_duration_ms: float | None
    cost: float | None


class ToolList(Struct):
    """The least reliable out of `total`."""

    total: int
    tools: list[ToolStats]


class Progress(Struct):
    """`is_stalled` if events are waiting for a log that has not been written lately."""

    is_stalled: bool = False
