"""Prometheus metrics and health, declared once."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

#: A role that has not finished a poll or a slice of work for this long is not alive.
STALL_S = 120.0

_LABELS = ("role", "partition")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.items = Counter("daimon_items", "Items processed", _LABELS, registry=registry)
        self.dead_letters = Counter(
            "daimon_dead_letters", "Records refused", _LABELS, registry=registry
        )
        self.restores = Counter(
            "daimon_restores", "Times the state was loaded", _LABELS, registry=registry
        )
        self.lag = Gauge(
            "daimon_lag_records", "Records not yet committed", _LABELS, registry=registry
        )
        self.restoring = Gauge(
            "daimon_restore_remaining_items",
            "Items to fold again before new ones",
            _LABELS,
            registry=registry,
        )
        self.delay_seconds = Histogram(
            "daimon_latency_seconds",
            "From the broker's taking a batch's first record until it is processed",
            _LABELS,
            buckets=_SECONDS,
            registry=registry,
        )
        self.commit_seconds = Histogram(
            "daimon_commit_seconds", "Time to commit", _LABELS, buckets=_SECONDS, registry=registry
        )
        self.webhook_failures = Counter(
            "daimon_webhook_failures", "Posts that failed or were refused", registry=registry
        )
        self.progressed_s: dict[str, float] = {}
        self.readiness: dict[str, bool] = {}

    def stalled(self) -> list[str]:
        now_s = time.monotonic()
        return [role for role, at_s in list(self.progressed_s.items()) if now_s - at_s > STALL_S]

    def unready(self) -> list[str]:
        return [role for role, ready in list(self.readiness.items()) if not ready]


class Meter:
    """One partition's share of the metrics. `role` names the kind of task."""

    def __init__(self, metrics: Metrics, role: str, number: int) -> None:
        self._metrics = metrics
        partition = str(number)
        self._labels = (role, partition)
        self.log_fields = {"fields": {"role": role, "partition": number}}
        self.progressed_s = time.monotonic()
        self.items = metrics.items.labels(role, partition)
        self.dead_letters = metrics.dead_letters.labels(role, partition)
        self.restores = metrics.restores.labels(role, partition)
        self.lag = metrics.lag.labels(role, partition)
        self.restoring = metrics.restoring.labels(role, partition)
        self.commit_seconds = metrics.commit_seconds.labels(role, partition)
        self._delay = metrics.delay_seconds.labels(role, partition)

    def observe_delay(self, appended_ms: int) -> None:
        self._delay.observe(max(0.0, time.time() - appended_ms / 1_000))

    def progress(self) -> None:
        self.progressed_s = time.monotonic()

    def retire(self) -> None:
        """The partition has moved on, and its new owner reports its gauges."""
        self._metrics.lag.remove(*self._labels)
        self._metrics.restoring.remove(*self._labels)
