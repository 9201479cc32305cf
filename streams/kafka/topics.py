"""The topics of one fleet, and what each must be like for the guarantees to hold."""

from collections.abc import Mapping
from typing import NamedTuple

from daimon.schemas.errors import InvalidSettings
from daimon.schemas.events import FAMILIES
from daimon.schemas.outputs import (
    DaimonAppraisal,
    EmotionalShift,
    MoodUpdate,
    Output,
    SomaticMarkerFired,
)
from daimon.schemas.times import DAY_MS, HOUR_MS

#: Our own clients' headers: `client:number`, and where the record came from.
ORDER_HEADER = "daimon-order"
SOURCE_HEADER = "daimon-source"

FOREVER = -1
MAX_RECORD_BYTES = 16 * 1024 * 1024
#: Checked but never set, since hosted clusters refuse a topic that names it.
_UNCLEAN = "unclean.leader.election.enable"

#: What each role reads, in the order that an event passes through them.
INPUTS: dict[str, tuple[str, ...]] = {
    "intake": FAMILIES,
    "appraisal": ("journal",),
    "contagion": ("appraised",),
    "mood": ("felt",),
    "materializer": ("log",),
    "retrieval": ("log",),
    "notifier": ("alerts",),
}
ROLES = tuple(INPUTS)
#: Where each fold writes.
OUTPUTS = {"appraisal": "appraised", "contagion": "felt", "mood": "log"}
PUBLIC: dict[type[Output], str] = {
    DaimonAppraisal: "appraisals",
    MoodUpdate: "mood-updates",
    EmotionalShift: "emotional-shifts",
    SomaticMarkerFired: "markers",
}
FOLDS = (*OUTPUTS, "retrieval")


def reply_key(golem: str, request_id: str) -> bytes:
    return f"{golem}\n{request_id}".encode()  # No name holds a line break.


class Spec(NamedTuple):
    name: str
    partitions: int
    retention_ms: int
    #: The least retention that a worker accepts; 0 if it is the operator's own affair.
    needs_ms: int
    #: Whether its partition count must be the journal's.
    aligned: bool = False

    def configs(self) -> dict[str, str]:
        return {
            "cleanup.policy": "delete",
            "retention.ms": str(self.retention_ms),
            "retention.bytes": "-1",
            "max.message.bytes": str(MAX_RECORD_BYTES),
            "message.timestamp.type": "LogAppendTime",
        }

    def check(self, partitions: int, configs: Mapping[str, str]) -> None:
        if self.aligned and partitions != self.partitions:
            raise InvalidSettings(
                f"topic {self.name} has {partitions} partitions, but this fleet was created with "
                f"{self.partitions}. Each golem's state lives in one of them, so the count cannot "
                "change; to resize, export the journal and import it under a new prefix"
            )
        if not self.needs_ms:
            return
        retention_ms = int(configs["retention.ms"])
        too_short = retention_ms != FOREVER and (
            self.needs_ms == FOREVER or retention_ms < self.needs_ms
        )
        faults = {
            "cleanup.policy": "compact" in configs["cleanup.policy"],
            "retention.ms": too_short,
            "retention.bytes": self.needs_ms == FOREVER and configs["retention.bytes"] != "-1",
            "max.message.bytes": self.aligned
            and int(configs["max.message.bytes"]) < MAX_RECORD_BYTES,
            _UNCLEAN: configs.get(_UNCLEAN) == "true",
        }
        if keys := [key for key, faulty in faults.items() if faulty]:
            safe = self.configs() | {_UNCLEAN: "false"}
            found, wanted = (", ".join(f"{k}={c[k]}" for k in keys) for c in (configs, safe))
            raise InvalidSettings(
                f"topic {self.name} has {found}, which can lose records that Daimon still "
                f"needs; set {wanted}"
            )


class Topics(NamedTuple):
    prefix: str

    def name(self, short: str) -> str:
        return f"{self.prefix}.{short}"

    def inputs(self, role: str) -> list[str]:
        return [self.name(short) for short in INPUTS[role]]

    def snapshots(self, role: str) -> str:
        return self.name(f"snapshots.{role}")

    def specs(self, partitions: int, input_partitions: int) -> list[Spec]:
        name, week_ms = self.name, 7 * DAY_MS
        return [
            *(Spec(name(short), input_partitions, week_ms, DAY_MS) for short in FAMILIES),
            # The source of truth, and the rows as they were first made, whatever the rules now.
            *(Spec(name(s), partitions, FOREVER, FOREVER, True) for s in ("journal", "log")),
            # Needed only back to the last snapshot.
            *(Spec(name(s), partitions, week_ms, DAY_MS, True) for s in ("appraised", "felt")),
            *(Spec(self.snapshots(role), partitions, FOREVER, FOREVER, True) for role in FOLDS),
            Spec(self.snapshots("intake"), input_partitions, FOREVER, FOREVER),
            Spec(self.snapshots("notifier"), 1, FOREVER, FOREVER),
            Spec(name("ledger"), 1, FOREVER, FOREVER),
            *(Spec(name(short), partitions, week_ms, 0) for short in PUBLIC.values()),
            *(Spec(name(short), 1, 30 * DAY_MS, 0) for short in ("dead-letters", "alerts")),
            Spec(name("replies"), 1, HOUR_MS, 0),
        ]
