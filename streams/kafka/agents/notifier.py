"""The notifier: posts each alert to the webhook, at least once and in order."""

import logging
import time
from typing import Any

import aiohttp
import faust
from msgspec.structs import replace

from daimon.schemas.checkpoint import StreamPosition
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.task import CheckpointedTask, Fetched
from daimon.streams.topology import NOTIFIER

log = logging.getLogger(__name__)

_TIMEOUT_S = 10.0
_LONGEST_PAUSE_S = 60.0


class NotifierTask(CheckpointedTask):
    role = NOTIFIER

    async def restore(self) -> None:
        await self.load()
        for partition, start in (await self.cluster.starts(self.inputs)).items():
            if (expired := start - self.next_offsets[partition.topic]) > 0:
                log.warning("%d alerts expired before they could be posted", expired)
                self.next_offsets[partition.topic] = start
        self._failures = 0
        self._retry_at_s = 0.0

    def wants_records(self, topic: str) -> bool:
        return time.monotonic() >= self._retry_at_s

    async def step(self, fetched: dict[str, Fetched]) -> None:
        for topic, (records, _, _) in fetched.items():
            for record in records:
                if not await self._post(record.value):
                    self._failures += 1
                    pause_s = min(_LONGEST_PAUSE_S, 0.5 * 2 ** min(self._failures, 10))
                    self._retry_at_s = time.monotonic() + pause_s
                    break
                self._failures = 0
                self.next_offsets[topic] = record.offset + 1
                self.meter.items.inc()
                self.meter.progress()
        if self.next_offsets != self.committed:
            await self.checkpoint()  # A snapshot at once, so that losing Redis repeats no alert.
        await self.finish_step(fed=False)

    def reached(self) -> StreamPosition:
        return replace(self.position, offsets=dict(self.next_offsets))

    async def _post(self, alert: bytes) -> bool:
        """False if it should be tried again. The URL is often a secret, so it is never logged."""
        if not (url := self.services.config.webhook):
            return True
        headers = {"Content-Type": "application/json"}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S)) as session,
                session.post(url, data=alert, headers=headers, allow_redirects=False) as response,
            ):
                status = response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            self._note_failure(f"cannot be reached ({type(error).__name__})")
            return False
        if status >= 300:
            self._note_failure(f"answered {status}")
        # Any other refusal would be the same next time, and would hold up every later alert.
        return status < 500 and status not in (408, 429)

    def _note_failure(self, what: str) -> None:
        self.services.metrics.webhook_failures.inc()
        log.warning("the webhook %s", what, extra=self.fields)


@stage_agent(NotifierTask)
async def notifier(stream: faust.StreamT[Any]) -> None:
    """Posts alerts to the webhook."""
    async for poll in polls(stream):
        await poll.process()
