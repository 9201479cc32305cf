"""Posts alerts to one URL, at the pace that it allows. It never waits: it says when it is ready."""

import logging
import time
from collections.abc import Callable, Mapping

import aiohttp
import msgspec
from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from daimon.processors.fold.tables import Tables
from daimon.schemas.config import WebhookFormat
from daimon.schemas.log import Alert
from daimon.schemas.times import MINUTE_MS
from daimon.streams.clock import now_ms
from daimon.streams.webhook import formats

log = logging.getLogger(__name__)

_TIMEOUT_S = 10.0
_LONGEST_PAUSE_S = 60.0
_LONGEST_ASKED_PAUSE_S = 3_600.0
_SLACK_PAUSE_S = 1.0
#: Alertmanager ends an alert that it has not heard again, by default within five minutes. It keeps
#: none over a restart, so it asks for ended ones to be repeated for a while too.
REPEAT_EVERY_S = 60.0
_REPEAT_ENDED_MS = 5 * MINUTE_MS
_MESSAGES = {"daimon": formats.daimon, "slack": formats.slack, "discord": formats.discord}


class _Firing(Struct, array_like=True):
    """An alert as Alertmanager knows it. Other labels would make it another alert."""

    alert: Alert
    labels: dict[str, str]
    ended_ms: int | None = None


class Webhook:
    """It keeps in `tables` what must be repeated. The URL is a secret, so it is never logged."""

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
        self._failures = 0
        self._ready_at_s = 0.0
        self._repeat_at_s = 0.0

    @property
    def is_ready(self) -> bool:
        return time.monotonic() >= self._ready_at_s

    @property
    def is_failing(self) -> bool:
        return self._failures > 0

    async def send(self, alert: Alert) -> bool:
        """False if it must be sent again, before any later one."""
        if self._kind == "alertmanager":
            return await self._send_firing(alert)
        return not alert.post or await self._post(_MESSAGES[self._kind](alert))

    async def repeat(self) -> None:
        """To be called often. It tells Alertmanager again what is open, when that is due."""
        if self._kind != "alertmanager" or time.monotonic() < self._repeat_at_s:
            return
        if not self._firing or await self._post_firing(self._firing):
            self._repeat_at_s = time.monotonic() + REPEAT_EVERY_S
            for key, firing in list(self._firing.items()):
                if firing.ended_ms is not None and now_ms() - firing.ended_ms > _REPEAT_ENDED_MS:
                    self._firing.drop(key)

    async def _send_firing(self, alert: Alert) -> bool:
        labels = formats.alertmanager_labels(alert)
        if alert.incident is None:  # It will have no end, so Alertmanager is left to time it out.
            return await self._post([formats.alertmanager(alert, labels, None)])
        changed = {}
        if before := self._firing.get(alert.incident):
            if before.alert.severity == alert.severity:
                labels = before.labels
            else:
                changed[before.alert.id] = replace(before, ended_ms=now_ms())
        ended_ms = now_ms() if alert.state == "resolved" else None
        changed[alert.incident] = _Firing(alert, labels, ended_ms)
        if not await self._post_firing(changed):
            return False
        for key, firing in changed.items():
            self._firing.put(key, firing)
        return True

    async def _post_firing(self, firing: Mapping[str, _Firing]) -> bool:
        return await self._post(
            [
                formats.alertmanager(each.alert, each.labels, each.ended_ms)
                for each in firing.values()
            ]
        )

    async def _post(self, body: object) -> bool:
        if not self.is_ready:
            return False
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S)) as session,
                session.post(
                    self._address(),
                    data=msgspec.json.encode(body),
                    headers={"Content-Type": "application/json"},
                    allow_redirects=False,
                ) as response,
            ):
                status = response.status
                pause_s = _asked_pause_s(response.headers)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self._note_failure(f"cannot be reached ({type(error).__name__})")
            self._pause(0.0, failed=True)
            return False
        if status >= 300:
            self._note_failure(f"answered {status}")
        # Any other refusal would be the same next time, and would hold up every later alert.
        failed = status >= 500 or status in (408, 429)
        self._pause(max(pause_s, _SLACK_PAUSE_S if self._kind == "slack" else 0.0), failed=failed)
        return not failed

    def _address(self) -> URL:
        url = URL(self._url)
        if self._kind != "discord":
            return url
        # Without `wait`, Discord reports success for a message that it did not keep.
        return url.with_path(url.path.removesuffix("/slack"), keep_query=True).update_query(
            wait="true"
        )

    def _pause(self, least_s: float, *, failed: bool) -> None:
        self._failures = self._failures + 1 if failed else 0
        backoff_s = min(_LONGEST_PAUSE_S, 0.5 * 2 ** min(self._failures, 10)) if failed else 0.0
        self._ready_at_s = time.monotonic() + max(least_s, backoff_s)

    def _note_failure(self, what: str) -> None:
        self._on_failure()
        log.warning("the webhook %s", what)


def _asked_pause_s(headers: Mapping[str, str]) -> float:
    """After a 429, or as Discord says when its allowance is used up."""
    asked = headers.get("Retry-After")
    if asked is None and headers.get("X-RateLimit-Remaining") == "0":
        asked = headers.get("X-RateLimit-Reset-After")
    try:
        return min(_LONGEST_ASKED_PAUSE_S, max(0.0, float(asked or 0)))
    except ValueError:
        return 0.0  # A date, for which the usual pause stands in.
