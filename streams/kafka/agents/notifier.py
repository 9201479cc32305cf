"""The notifier: posts each alert to the webhook, at least once and in order."""

import logging
from typing import Any

import faust
from msgspec.structs import replace

from daimon.processors.mood.announce import alert_in
from daimon.schemas.checkpoint import StreamPosition
from daimon.streams.kafka.internals import polls
from daimon.streams.kafka.worker.agent import stage_agent
from daimon.streams.kafka.worker.task import CheckpointedTask, Fetched
from daimon.streams.topology import NOTIFIER
from daimon.streams.webhook.sender import Webhook

log = logging.getLogger(__name__)


class NotifierTask(CheckpointedTask):
    role = NOTIFIER

    async def restore(self) -> None:
        await self.load()
        for partition, start in (await self.cluster.starts(self.inputs)).items():
            if (expired := start - self.next_offsets[partition.topic]) > 0:
                log.warning("%d alerts expired before they could be posted", expired)
                self.next_offsets[partition.topic] = start
        config = self.services.config
        self._webhook = None
        if config.webhook:
            failed = self.services.metrics.webhook_failures.inc
            self._webhook = Webhook(config.webhook, config.webhook_format, self.tables, failed)

    def wants_records(self, topic: str) -> bool:
        return self._webhook is None or self._webhook.is_ready

    async def step(self, fetched: dict[str, Fetched]) -> None:
        if self._webhook:
            await self._webhook.repeat()
        for topic, (records, _, _) in fetched.items():
            for record in records:
                if self._webhook and not await self._webhook.send(alert_in(record.value)):
                    break
                self.next_offsets[topic] = record.offset + 1
                self.meter.items.inc()
                self.meter.progress()
        if self.next_offsets != self.committed:
            await self.checkpoint()  # A snapshot at once, so that losing Redis repeats no alert.
        await self.finish_step(fed=False)

    def reached(self) -> StreamPosition:
        return replace(self.position, offsets=dict(self.next_offsets))


@stage_agent(NotifierTask)
async def notifier(stream: faust.StreamT[Any]) -> None:
    """Posts alerts to the webhook."""
    async for poll in polls(stream):
        await poll.process()
