"""A worker's Prometheus metrics, in the default registry."""

import time

from prometheus_client import Counter, Gauge, Histogram

_LABELS = ("role", "partition")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

_ITEMS = Counter("daimon_items", "Items processed", _LABELS)
_DEAD_LETTERS = Counter("daimon_dead_letters", "Records refused", _LABELS)
_RESTORES = Counter("daimon_restores", "Times the state was loaded", _LABELS)
_LAG = Gauge("daimon_lag_records", "Records not yet committed", _LABELS)
_RESTORING = Gauge("daimon_restore_remaining_items", "Items to fold again before new ones", _LABELS)
_DELAY = Histogram(
    "daimon_latency_seconds",
    "From the broker's taking a batch's first record until it is processed",
    _LABELS,
    buckets=_SECONDS,
)
_COMMIT = Histogram("daimon_commit_seconds", "Time to commit", _LABELS, buckets=_SECONDS)
WEBHOOK_FAILURES = Counter("daimon_webhook_failures", "Posts that failed or were refused")


class TaskMetrics:
    """The metrics of one task. The label `role` names the kind of task."""

    def __init__(self, role: str, partition: int) -> None:
        labels = self._labels = (role, str(partition))
        self.log_fields = {"fields": {"role": role, "partition": partition}}
        self.progressed_s = time.monotonic()
        self.items = _ITEMS.labels(*labels)
        self.dead_letters = _DEAD_LETTERS.labels(*labels)
        self.restores = _RESTORES.labels(*labels)
        self.lag = _LAG.labels(*labels)
        self.restoring = _RESTORING.labels(*labels)
        self.commit_seconds = _COMMIT.labels(*labels)
        self._delay = _DELAY.labels(*labels)

    def observe_delay(self, appended_ms: int) -> None:
        self._delay.observe(max(0.0, time.time() - appended_ms / 1_000))

    def record_progress(self) -> None:
        self.progressed_s = time.monotonic()

    def remove_gauges(self) -> None:
        """Stop reporting gauges for a revoked partition, which its new owner now reports."""
        _LAG.remove(*self._labels)
        _RESTORING.remove(*self._labels)
