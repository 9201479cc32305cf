"""The thread that posts an embedded store's alerts, so that `publish` waits for no network."""

import asyncio
import logging
import threading

from daimon.processors.fold.tables import Tables
from daimon.schemas.config import WebhookFormat
from daimon.schemas.errors import Unavailable
from daimon.state.outbox import Outbox
from daimon.streams.webhook.sender import Webhook

log = logging.getLogger(__name__)

_POLL_S = 0.1
_CLOSING_S = 5.0


class Poster:
    def __init__(self, outbox: Outbox, url: str, kind: WebhookFormat | None) -> None:
        self._outbox = outbox
        self._tables = Tables(outbox.kept())
        self._webhook = Webhook(url, kind, self._tables)
        self._closing = False
        self._abandoned = False
        self._thread = threading.Thread(target=self._run, name="daimon-webhook", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """What it cannot post within a few seconds waits for the next writer."""
        self._closing = True
        self._outbox.added.set()
        self._thread.join(_CLOSING_S)
        self._abandoned = True
        if self._outbox.first():
            log.warning("some alerts are not posted yet; the next writer to this store posts them")

    def _run(self) -> None:
        with asyncio.Runner() as runner:
            while not self._abandoned:
                closing = self._closing
                self._outbox.added.clear()
                try:
                    is_empty = runner.run(self._post_waiting())
                except Unavailable as error:
                    if not self._abandoned:
                        log.warning("cannot post alerts: %s", error)
                    is_empty = True
                if closing and (is_empty or self._webhook.is_failing):
                    return
                self._outbox.added.wait(1.0 if is_empty else _POLL_S)

    async def _post_waiting(self) -> bool:
        """True if none is left."""
        await self._webhook.repeat()
        while not self._abandoned and (waiting := self._outbox.first()):
            number, alert = waiting
            if not await self._webhook.send(alert):
                return False
            self._outbox.remove(number, self._tables.take_changes())
        return True
