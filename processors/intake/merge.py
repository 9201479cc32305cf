"""Merge the records of several topics into the journal's single order.

- A batch takes a prefix of each topic, so one offset per topic says what has been journalled.
- A client's sequence numbers keep their order, even across topics. A batch therefore ends only
  where no client has a gap below its highest number.
- Otherwise the earliest event goes first. A topic with records still to fetch is waited for, and an
  idle topic is not.
"""

from collections.abc import Collection, Iterable, Sequence

from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import Admitted

_CLIENTS_KEPT = 10_000


class Merger:
    def __init__(self, topics: Sequence[str], tables: Tables) -> None:
        self.queues: dict[str, list[Admitted]] = {topic: [] for topic in topics}
        #: By client, its next expected sequence number and the time of its last batch.
        self._clients = tables.open("clients", tuple[int, int])

    def add(self, topic: str, records: Iterable[Admitted]) -> None:
        self.queues[topic].extend(records)

    def take(
        self, backlogged: Collection[str], *, max_bytes: int, give_up: bool, now_ms: int
    ) -> list[Admitted]:
        """Return the next batch, which is empty while a topic or a sequence number is awaited.

        With `give_up`, or if `max_bytes` is reached before any gap closes, missing numbers are
        treated as lost: their client died between two sends.
        """
        order, gapless, is_full = self._merge(backlogged, max_bytes)
        if gapless or not (give_up or is_full):
            del order[gapless:]
        batch = [record for _, record in order]
        for topic, queue in self.queues.items():
            del queue[: sum(1 for source, _ in order if source == topic)]
        self._restore_client_order(batch, now_ms)
        return batch

    def _expected(self, client: str) -> int:
        return self._clients.get(client, (0, 0))[0]

    def _merge(
        self, backlogged: Collection[str], max_bytes: int
    ) -> tuple[list[tuple[str, Admitted]], int, bool]:
        """Return the merged records, how many form a gapless prefix, and if `max_bytes` was hit."""
        taken = dict.fromkeys(self.queues, 0)
        next_number: dict[str, int] = {}
        order: list[tuple[str, Admitted]] = []
        missing = 0
        gapless = 0
        size = 0
        while size < max_bytes:
            best: tuple[bool, int] | None = None
            for topic, queue in self.queues.items():
                if taken[topic] == len(queue):
                    if topic in backlogged:
                        return order, gapless, False
                    continue
                head = queue[taken[topic]]
                if head.client and head.client not in next_number:
                    next_number[head.client] = self._expected(head.client)
                is_after_gap = bool(head.client) and head.number > next_number[head.client]
                if best is None or (is_after_gap, head.entry.at_ms) < best:
                    best = (is_after_gap, head.entry.at_ms)
                    source = topic
                    record = head
            if best is None:
                return order, gapless, False
            taken[source] += 1
            order.append((source, record))
            size += record.size
            if client := record.client:
                if record.number >= next_number[client]:
                    missing += record.number - next_number[client]
                    next_number[client] = record.number + 1
                elif missing and record.number >= self._expected(client):
                    missing -= 1
            if not missing:
                gapless = len(order)
        return order, gapless, True

    def _restore_client_order(self, batch: list[Admitted], now_ms: int) -> None:
        """Sort each client's records within the positions that they occupy.

        The merge alone cannot order two clients that were each ahead of the other in one topic.
        """
        positions: dict[str, list[int]] = {}
        for position, record in enumerate(batch):
            if record.client:
                positions.setdefault(record.client, []).append(position)
        for client, slots in positions.items():
            records = sorted((batch[slot] for slot in slots), key=lambda record: record.number)
            for position, record in zip(slots, records, strict=True):
                batch[position] = record
            self._clients.put(client, (max(self._expected(client), records[-1].number + 1), now_ms))
        if len(self._clients) > 2 * _CLIENTS_KEPT:
            for client in sorted(self._clients, key=lambda c: self._clients[c][1])[:-_CLIENTS_KEPT]:
                self._clients.drop(client)
