"""The pipeline in one table: each role, what it reads and writes, and the rules that it folds by.

Topics are named without the fleet's prefix. Embedded, the same folds are joined in memory.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.contagion.stage import ContagionStage
from daimon.processors.mood.stage import MoodStage
from daimon.processors.retrieval.stage import RetrievalStage
from daimon.schemas.events import FAMILIES
from daimon.schemas.outputs import (
    DaimonAppraisal,
    EmotionalShift,
    MoodUpdate,
    Output,
    SomaticMarkerFired,
)

S = TypeVar("S")


@dataclass(frozen=True)
class Role:
    name: str
    reads: tuple[str, ...]
    #: The first is the one that the next stage reads, if there is a next.
    writes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FoldRole(Role, Generic[S]):
    fold: type[S]


#: The topic of each kind of event that users subscribe to.
PUBLIC: dict[type[Output], str] = {
    DaimonAppraisal: "appraisals",
    MoodUpdate: "mood-updates",
    EmotionalShift: "emotional-shifts",
    SomaticMarkerFired: "markers",
}

INTAKE = Role("intake", reads=FAMILIES, writes=("journal",))
APPRAISAL = FoldRole("appraisal", reads=("journal",), writes=("appraised",), fold=AppraisalStage)
CONTAGION = FoldRole("contagion", reads=("appraised",), writes=("felt",), fold=ContagionStage)
MOOD = FoldRole(
    "mood",
    reads=("felt",),
    writes=("log", *PUBLIC.values(), "alerts", "dead-letters"),
    fold=MoodStage,
)
MATERIALIZER = Role("materializer", reads=("log", "appraised"))
RETRIEVAL = FoldRole(
    "retrieval", reads=("log",), writes=("replies", "dead-letters", "log"), fold=RetrievalStage
)
NOTIFIER = Role("notifier", reads=("alerts",))

#: The roles that an event passes through, in order, until it can be queried.
TO_THE_LOG = (INTAKE, APPRAISAL, CONTAGION, MOOD, MATERIALIZER)
ROLES = {role.name: role for role in (*TO_THE_LOG, RETRIEVAL, NOTIFIER)}
FOLDS = {name: role for name, role in ROLES.items() if isinstance(role, FoldRole)}
