"""The pipeline on Kafka in one table: each kind of task, its role, and what it reads and writes.

A *role* is what an operator starts, and has a consumer group of its own. A *task* is one kind of
work on one partition, with its own checkpoint. Topics are named without the fleet's prefix.
Embedded, the same stages are joined in memory.
"""

from typing import NamedTuple

from daimon.schemas.events import FAMILIES
from daimon.schemas.outputs import (
    DaimonAppraisal,
    EmotionalShift,
    MoodUpdate,
    Output,
    SomaticMarkerFired,
)


class TaskKind(NamedTuple):
    name: str
    role: str
    reads: tuple[str, ...]
    writes: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()

    def key_prefix(self, stage: str) -> str:
        """Return the prefix that separates a stage's rows in a checkpoint shared by stages."""
        return f"{stage}/" if len(self.stages) > 1 else ""


#: Users subscribe to these topics.
OUTPUT_TOPICS: dict[type[Output], str] = {
    DaimonAppraisal: "appraisals",
    MoodUpdate: "mood-updates",
    EmotionalShift: "emotional-shifts",
    SomaticMarkerFired: "markers",
}

INTAKE = TaskKind("intake", role="affect", reads=FAMILIES, writes=("journal",))
AFFECT = TaskKind(
    "affect",
    role="affect",
    reads=("journal",),
    writes=("log", *OUTPUT_TOPICS.values(), "alerts", "dead-letters"),
    stages=("appraisal", "contagion", "mood"),
)
MATERIALIZER = TaskKind("materializer", role="materializer", reads=("log",))
RETRIEVAL = TaskKind(
    "retrieval",
    role="retrieval",
    reads=("log",),
    writes=("replies", "dead-letters", "log"),
    stages=("retrieval",),
)
NOTIFIER = TaskKind("notifier", role="notifier", reads=("alerts",))

#: An event passes through these tasks, in order, before it can be queried.
WRITE_PATH = (INTAKE, AFFECT, MATERIALIZER)
TASKS = {kind.name: kind for kind in (*WRITE_PATH, RETRIEVAL, NOTIFIER)}
ROLES = tuple(dict.fromkeys(kind.role for kind in TASKS.values()))
TASK_OF_STAGE = {stage: kind for kind in TASKS.values() for stage in kind.stages}
