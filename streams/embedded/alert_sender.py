"""The thread that posts an embedded store's alerts, so that `publish` waits for no network."""

import asyncio
import logging
import threading
import time

from daimon.processors.fold.tables import Tables
from daimon.schemas.config import WebhookFormat
from daimon.schemas.errors import Unavailable
from daimon.state.outbox import Outbox
from daimon.streams.webhook.sender import Webhook

log = logging.getLogger(__name__)

_POLL_S = 0.1
_CLOSING_S = 5.0


class AlertSender:
    def __init__(self, outbox: Outbox, url: str, kind: WebhookFormat | None) -> None:
        self._outbox = outbox
        self._tables = Tables(outbox.sender_state())
        self._webhook = Webhook(url, kind, self._tables)
        #: `close` sets this to the monotonic time at which to stop trying.
        self._deadline_s: float | None = None
        self._abandoned = False
        self._thread = threading.Thread(target=self._run, name="daimon-webhook", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Block for a few seconds at most. Alerts that remain wait for the store's next writer."""
        self._deadline_s = time.monotonic() + _CLOSING_S
        self._outbox.added.set()
        self._thread.join(_CLOSING_S)
        self._abandoned = True
        if any(self._outbox.waiting()):
            log.warning("some alerts are not posted yet; the next writer to this store posts them")

    def _run(self) -> None:
        with asyncio.Runner() as runner:
            while not self._abandoned:
                deadline_s = self._deadline_s
                self._outbox.added.clear()
                try:
                    is_empty = runner.run(self._post_waiting())
                except Unavailable as error:
                    if not self._abandoned:
                        log.warning("cannot post alerts: %s", error)
                    is_empty = True
                if deadline_s and (is_empty or self._webhook.ready_at_s >= deadline_s):
                    return
                self._outbox.added.wait(1.0 if is_empty else _POLL_S)

    async def _post_waiting(self) -> bool:
        """Post alerts in order until one must wait, and return whether the outbox is now empty."""
        await self._webhook.repeat()
        is_empty = True
        for number, alert in self._outbox.waiting():
            later = (each for _, each in self._outbox.waiting(after=number))
            if self._abandoned or not await self._webhook.send(alert, later):
                is_empty = False
                break
            self._outbox.save(self._tables.take_changes(), done=number)
        if changes := self._tables.take_changes():
            self._outbox.save(changes)
        return is_empty
