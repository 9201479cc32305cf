"""Alarms: what is in danger, how far that caps the risk scale, and which alarm is in force."""

from collections.abc import Sequence

from msgspec import Struct

from daimon.schemas.events import AnomalyKind
from daimon.schemas.times import ERA_MS, HOUR_MS


class Threat(Struct, array_like=True, tag="Threat"):
    kind: AnomalyKind
    asset: str | None
    severity: float


#: The share of size that an alarm cuts at full severity, and how long it lasts if not cleared.
_ALARMS: dict[AnomalyKind, tuple[float, int]] = {
    "exploit": (1.0, 24 * HOUR_MS),
    "depeg": (0.9, 24 * HOUR_MS),
    "liquidity": (0.7, 6 * HOUR_MS),
    "gas": (0.0, HOUR_MS),
}


class Alarm(Struct, frozen=True, gc=False, array_like=True):
    threat: Threat
    since_ms: int
    reason: str
    #: The original time of an alarm that was restored when a later alarm was retracted.
    raised_ms: int | None = None

    @property
    def until_ms(self) -> int:
        start_ms = self.since_ms if self.raised_ms is None else self.raised_ms
        return start_ms + _ALARMS[self.threat.kind][1]

    @property
    def cap(self) -> float:
        return 1 - _ALARMS[self.threat.kind][0] * self.threat.severity

    def is_about(self, threat: Threat) -> bool:
        return (self.threat.kind, self.threat.asset) == (threat.kind, threat.asset)

    def is_in_era(self, at_ms: int) -> bool:
        return abs(self.since_ms - at_ms) <= ERA_MS

    def added_to(self, alarms: Sequence["Alarm"]) -> list["Alarm"]:
        """Return `alarms` with this added. In each era, the latest for a kind and asset wins.

        An all-clear counts as an alarm. The latest of another era is kept too, for backtests.
        """
        same = [alarm for alarm in alarms if alarm.is_about(self.threat)]
        if any(each.since_ms > self.since_ms and each.is_in_era(self.since_ms) for each in same):
            return list(alarms)
        other_eras = [alarm for alarm in same if not alarm.is_in_era(self.since_ms)]
        kept = sorted(other_eras, key=lambda alarm: alarm.since_ms)[-1:]
        return [*(alarm for alarm in alarms if alarm not in same or alarm in kept), self]

    def removed_from(self, alarms: Sequence["Alarm"]) -> list["Alarm"]:
        return [alarm for alarm in alarms if alarm != self]
