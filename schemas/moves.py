"""The records by which a golem moves to another name. All of them are stored.

A clade lives in one partition, and affect state does not outlast a release's rules, so state cannot
simply be copied. Instead, the new name's partition gets journal entries that are marked `MoveStep`:

1. The start, which reserves the name. It is the only step that can be refused.
2. The golem's history: its own events, and the alarms and prices that its old clade gave it. The
   stages fold these in silence. No row is logged, no alert is raised and no sibling is affected.
3. Its memories and associations, as data. Each memory is a text of its own, and can be erased.
4. The end, with the `MovedState`. Only this makes the golem visible, so a move is atomic.
"""

from typing import Literal

from msgspec import Struct

from daimon.schemas.alarms import Alarm
from daimon.schemas.experience import Belief, Marker, Moment, Peer
from daimon.schemas.pad import NEUTRAL, Pad

#: The trigger of the first row under the new name.
MOVED = "mortality.moved"
#: How the source of a move's entries starts.
MOVE_SOURCE = "move-"


class HeardClaim(Struct, frozen=True):
    traits: list[str]
    source: str
    valence: float
    event_id: str
    at_ms: int


class MovedState(Struct):
    """What its own events do not give again, because others or requests had a part in it."""

    markers: list[Marker] = []
    beliefs: list[Belief] = []
    notes: str = ""
    vector_size: int | None = None
    peers: list[Peer] = []
    hearsay: list[HeardClaim] = []
    alarms: list[Alarm] = []
    #: Its last tick, its present, and the time of its newest own event or price.
    tick: int = 0
    at_ms: int = 0
    active_ms: int | None = None
    baseline: Pad = NEUTRAL
    mood: Pad = NEUTRAL
    gut_scale: float = 1.0
    gut_reason: str = ""
    parent: str | None = None
    #: The episodes that it can feel again.
    vivid: list[Moment] = []


class MoveStep(Struct, omit_defaults=True):
    """Marks an entry as part of a move. The entry's event names the new golem."""

    #: `shared` is a market event that was for the old clade or the fleet.
    step: Literal["start", "event", "shared", "memories", "end"]
    #: The golem's earlier names, the latest first.
    former_names: list[str]
    #: Of an event: its place in the old journal, by which a repeated move skips it; and the tick
    #: that it had, by which memories are named. That is 0 if its row has expired, or it had none.
    place: int = 0
    tick: int = 0
    #: What erasures can select a memory's text by. `user` is a digest.
    memory_id: str | None = None
    user: str | None = None
    moved_state: MovedState | None = None
    #: Of the start: the old name is retired, so only an interrupted move may go on.
    is_retired: bool = False
