"""Posts alerts to one URL, in order and at the pace that it allows.

Alerts wait in the caller's queue, and one that is not accepted stays at its head. No status proves
that a refusal is permanent: a firewall answers 403 to one alert's text, and a gateway answers 400
to everything during a deployment. So the receiver's treatment of other alerts decides:

1. The head is retried with exponential backoff.
2. Once it has been refused for a while, each retry is followed by a *probe*: a later alert.
3. If the receiver accepts a probe and still refuses the head, the head is *set aside*, and the
   queue moves on. If it accepts the head too, it has merely recovered.
4. An alert that was set aside is retried for a day, or until its incident has a later notice.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from itertools import islice

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from daimon.processors.fold.tables import Tables
from daimon.schemas.config import WebhookFormat
from daimon.schemas.log import Alert
from daimon.schemas.times import DAY_MS, MINUTE_MS, SECOND_MS
from daimon.streams import http_client
from daimon.streams.clock import now_ms
from daimon.streams.webhook import formats

log = logging.getLogger(__name__)

_FIRST_BACKOFF_S = 1.0
_LONGEST_BACKOFF_S = 60.0
_LONGEST_ASKED_PAUSE_S = 3_600.0
_SLACK_PAUSE_S = 1.0
#: Probes start once the head has been refused for this long, or sooner if its body is invalid.
_PROBE_AFTER_MS = 5 * MINUTE_MS
_PROBE_AFTER_INVALID_MS = 5 * SECOND_MS
#: Probes take turns among this many later alerts, since those next in line may be refused too.
_PROBE_CANDIDATES = 1_000
#: The head gets this many tries after an accepted probe, since a recovering receiver can flap.
_LAST_TRIES = 3
_SET_ASIDE_MS = DAY_MS
_MOST_SET_ASIDE = 100
REPEAT_EVERY_S = 60.0
#: Alertmanager keeps no alert over a restart, so it is told again what is open. It ignores an end
#: that is in the future by its own clock, so what has ended is repeated for this long too.
_REPEAT_ENDED_MS = 5 * MINUTE_MS
_MESSAGES = {"daimon": formats.daimon, "slack": formats.slack, "discord": formats.discord}
_HEAD = "head"


class _Result(Enum):
    ACCEPTED = auto()
    #: The receiver asked for a pause, which says nothing about the alert.
    THROTTLED = auto()
    #: The status blames the body.
    INVALID = auto()
    #: Any other status, or no answer.
    FAILED = auto()


class _Refused(Struct, array_like=True):
    alert: Alert
    #: When it was first refused, or when it was set aside.
    since_ms: int
    #: How many probes have followed it, or how often it was retried after it was set aside.
    tries: int = 0


class _Firing(Struct, array_like=True):
    """An alert as Alertmanager knows it. Other labels would make it another alert."""

    alert: Alert
    labels: dict[str, str]
    ended_ms: int | None = None


class Webhook:
    """Never sleeps: `is_ready` says when to call it again.

    State that must survive a restart is in `tables`. The URL is a secret, so it is never logged.
    """

    def __init__(
        self,
        url: str,
        kind: WebhookFormat | None,
        tables: Tables,
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        self._url = url
        self._kind = kind or formats.format_of(url)
        self._on_failure = on_failure
        self._firing = tables.open("firing", _Firing)
        self._head = tables.open("head", _Refused)
        self._set_aside = tables.open("set_aside", _Refused)
        #: An accepted probe is remembered until its turn comes, so that it is not posted twice.
        self._posted_ahead: Alert | None = None
        self._failures = 0
        #: At these times the receiver's pause ends, the head's backoff ends, and `repeat` is due.
        self._allowed_at_s = 0.0
        self._retry_at_s = 0.0
        self._repeat_at_s = 0.0

    @property
    def ready_at_s(self) -> float:
        return max(self._allowed_at_s, self._retry_at_s)

    @property
    def is_ready(self) -> bool:
        return time.monotonic() >= self.ready_at_s

    async def send(self, alert: Alert, later: Iterable[Alert]) -> bool:
        """Post the head of the queue, and return False if it must stay there.

        `later` is the rest of the queue, and is read only for a probe.
        """
        if not self._is_wanted(alert):
            return True
        if alert == self._posted_ahead:
            self._posted_ahead = None
        elif not self.is_ready:
            return False
        elif (result := await self._deliver(alert)) is not _Result.ACCEPTED:
            return await self._handle_refusal(alert, result, later)
        self._give_up(_incident_of(alert))
        self._clear_head()
        return True

    async def repeat(self) -> None:
        """Retry an alert that was set aside, and resend open alerts to Alertmanager, when due.

        Call this often. A failure here never delays the queue.
        """
        if time.monotonic() < max(self._repeat_at_s, self._allowed_at_s):
            return
        self._repeat_at_s = time.monotonic() + REPEAT_EVERY_S
        if self._set_aside:
            await self._retry_set_aside()
        if self._kind != "alertmanager" or not self._firing:
            return
        if await self._post_firing(self._firing) is _Result.ACCEPTED:
            for key, firing in list(self._firing.items()):
                if firing.ended_ms is not None and now_ms() - firing.ended_ms > _REPEAT_ENDED_MS:
                    self._firing.drop(key)

    def _is_wanted(self, alert: Alert) -> bool:
        return alert.post or self._kind == "alertmanager"

    async def _handle_refusal(self, alert: Alert, result: _Result, later: Iterable[Alert]) -> bool:
        """Back off or probe, and return True if the alert was set aside."""
        self._failures += 1
        head = self._head.get(_HEAD)
        if head is None or head.alert.id != alert.id:
            head = self._head.put(_HEAD, _Refused(alert, now_ms()))
        patience_ms = _PROBE_AFTER_INVALID_MS if result is _Result.INVALID else _PROBE_AFTER_MS
        if result is not _Result.THROTTLED:
            if self._posted_ahead and self._failures >= _LAST_TRIES:
                self._put_aside(alert)
                return True
            if not self._posted_ahead and now_ms() - head.since_ms >= patience_ms:
                await self._probe(later)
        backoff_s = _FIRST_BACKOFF_S * 2 ** min(self._failures - 1, 16) if self._failures else 0.0
        self._retry_at_s = time.monotonic() + min(backoff_s, _LONGEST_BACKOFF_S)
        return False

    async def _probe(self, later: Iterable[Alert]) -> None:
        """Post a later alert straight after a refusal, before the receiver can have recovered."""
        if candidates := list(islice(filter(self._is_wanted, later), _PROBE_CANDIDATES)):
            head = self._head.edit(_HEAD)
            probe = candidates[head.tries % len(candidates)]
            head.tries += 1
            if await self._deliver(probe) is _Result.ACCEPTED:
                self._posted_ahead = probe
                self._failures = 0

    def _clear_head(self) -> None:
        self._head.drop(_HEAD)
        self._failures = 0

    def _put_aside(self, alert: Alert) -> None:
        log.warning("the webhook accepts later alerts, so %r is set aside", alert.id)
        incident = _incident_of(alert)
        self._give_up(incident)
        if len(self._set_aside) >= _MOST_SET_ASIDE:
            self._give_up(min(self._set_aside, key=lambda key: self._set_aside[key].since_ms))
        self._set_aside.put(incident, _Refused(alert, now_ms()))
        if alert.state == "resolved" and incident in self._firing:
            # Nothing else would end it in Alertmanager, so `repeat` does, in the earlier words.
            self._firing.edit(incident).ended_ms = now_ms()
        self._clear_head()

    async def _retry_set_aside(self) -> None:
        incident = min(self._set_aside, key=lambda key: self._set_aside[key].tries)
        refused = self._set_aside.edit(incident)
        refused.tries += 1
        if await self._deliver(refused.alert) is _Result.ACCEPTED:
            self._set_aside.drop(incident)
        elif now_ms() - refused.since_ms >= _SET_ASIDE_MS:
            self._give_up(incident)

    def _give_up(self, incident: str) -> None:
        if refused := self._set_aside.get(incident):
            log.error("the webhook never accepted %r; it is in `alerts`", refused.alert.id)
            self._set_aside.drop(incident)

    async def _deliver(self, alert: Alert) -> _Result:
        if self._kind == "alertmanager":
            result = await self._send_firing(alert)
        else:
            result = await self._post(_MESSAGES[self._kind](alert))
        ahead = self._posted_ahead
        if result is _Result.ACCEPTED and ahead and _incident_of(ahead) == _incident_of(alert):
            self._posted_ahead = None  # Post it again in its turn, so that it arrives last.
        return result

    async def _send_firing(self, alert: Alert) -> _Result:
        labels = formats.alertmanager_labels(alert)
        if alert.incident is None:
            return await self._post([formats.alertmanager(alert, labels, now_ms(), None)])
        changed = {}
        if before := self._firing.get(alert.incident):
            if before.alert.severity == alert.severity:
                labels = before.labels
            else:
                changed[before.alert.id] = replace(before, ended_ms=now_ms())
        ended_ms = now_ms() if alert.state == "resolved" else None
        changed[alert.incident] = _Firing(alert, labels, ended_ms)
        result = await self._post_firing(changed)
        if result is _Result.ACCEPTED:
            self._firing.put_all(changed)
        return result

    async def _post_firing(self, firing: Mapping[str, _Firing]) -> _Result:
        # Ends go first: after a probe, an ended alert and an open one can have the same labels.
        ordered = sorted(firing.values(), key=lambda each: each.ended_ms is None)
        return await self._post(
            [formats.alertmanager(f.alert, f.labels, now_ms(), f.ended_ms) for f in ordered]
        )

    async def _post(self, body: object) -> _Result:
        headers = {"Content-Type": "application/json"}
        try:
            async with http_client.post(
                self._address(), msgspec.json.encode(body), headers
            ) as response:
                status = response.status
                pause_s = _asked_pause_s(response.headers)
        except http_client.NO_ANSWER as error:
            self._report_failure(f"cannot be reached ({type(error).__name__})")
            return _Result.FAILED
        pace_s = _SLACK_PAUSE_S if self._kind == "slack" else 0.0
        self._allowed_at_s = time.monotonic() + max(pause_s, pace_s)
        if status < 300:
            return _Result.ACCEPTED
        self._report_failure(f"answered {status}")
        if status == 429 or pause_s:
            return _Result.THROTTLED
        return _Result.INVALID if status in (400, 413, 422) else _Result.FAILED

    def _address(self) -> URL:
        url = URL(self._url)
        if self._kind != "discord":
            return url
        # Without `wait`, Discord reports success for a message that it did not keep.
        url = url.with_path(url.path.removesuffix("/slack"), keep_query=True)
        return url.update_query(wait="true")

    def _report_failure(self, what: str) -> None:
        self._on_failure()
        log.warning("the webhook %s", what)


def _incident_of(alert: Alert) -> str:
    return alert.incident or alert.id


def _asked_pause_s(headers: Mapping[str, str]) -> float:
    """Return the pause that `Retry-After` or Discord's rate-limit headers ask for."""
    asked = headers.get("Retry-After")
    if asked is None and headers.get("X-RateLimit-Remaining") == "0":
        asked = headers.get("X-RateLimit-Reset-After")
    try:
        return min(_LONGEST_ASKED_PAUSE_S, max(0.0, float(asked or 0)))
    except ValueError:
        return 0.0  # The header is a date, so the usual backoff applies.
