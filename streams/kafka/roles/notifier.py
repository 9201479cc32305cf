"""The role `notifier`, which posts each alert to the webhook, at least once and in order."""

import logging
import time
from itertools import islice

from aiokafka import ConsumerRecord, TopicPartition
from msgspec.structs import replace

from daimon.processors.mood.outputs import decode_alert
from daimon.schemas.checkpoint import StreamPosition
from daimon.state.redis.checkpoints import Committer
from daimon.streams.kafka.worker.metrics import WEBHOOK_FAILURES
from daimon.streams.kafka.worker.task import CheckpointedTask, PollingTask
from daimon.streams.stage_support import load_tables
from daimon.streams.topology import NOTIFIER
from daimon.streams.webhook.sender import Webhook

log = logging.getLogger(__name__)


class NotifierTask(PollingTask, CheckpointedTask):
    kind = NOTIFIER

    async def restore(self) -> None:
        self.tables = load_tables(await self.load(Committer(self.services.redis)))
        config = self.services.config
        self._webhook = None
        if config.webhook:
            failed = WEBHOOK_FAILURES.inc
            self._webhook = Webhook(config.webhook, config.webhook_format, self.tables, failed)

    def on_expired(self, topic: str, offsets: range) -> None:
        log.warning("%d alerts expired before they could be posted", len(offsets))

    def fetch_offsets(self) -> dict[TopicPartition, int]:
        return super().fetch_offsets() if self._webhook is None or self._webhook.is_ready else {}

    def poll_timeout_s(self) -> float:
        usual_s = super().poll_timeout_s()
        pause_s = self._webhook.ready_at_s - time.monotonic() if self._webhook else 0.0
        return min(usual_s, pause_s) if pause_s > 0 else usual_s

    async def step(self, records: list[ConsumerRecord]) -> None:
        await self.check_fence()
        if self._webhook:
            await self._webhook.repeat()
        for index, record in enumerate(records):
            later = (decode_alert(each.value) for each in islice(records, index + 1, None))
            if self._webhook and not await self._webhook.send(decode_alert(record.value), later):
                break
            self.next_offsets[self.topic] = record.offset + 1
            self.metrics.items.inc()
            self.metrics.record_progress()
        if self.next_offsets != self.committed:
            await self.checkpoint()  # Snapshot now, so that losing Redis repeats no alert.

    def current_position(self) -> StreamPosition:
        return replace(self.position, offsets=dict(self.next_offsets))
