"""One order for the records of several topics.

Invariants:

- A batch takes a prefix of each topic, so an offset per topic says what has been journalled.
- What a client numbered keeps its order, even across topics. A batch therefore ends only where
  no client is missing a number below its highest.
- Otherwise the earliest event goes first, and a topic with records still to fetch is waited
  for. An idle one never is.
"""

from collections.abc import Collection, Iterable, Sequence

from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import Admitted

_CLIENTS_KEPT = 10_000


class Merger:
    def __init__(self, topics: Sequence[str], tables: Tables) -> None:
        self.queues: dict[str, list[Admitted]] = {topic: [] for topic in topics}
        #: By client: the number it should send next, and when it was last heard.
        self._clients = tables.open("clients", tuple[int, int])

    def add(self, topic: str, records: Iterable[Admitted]) -> None:
        self.queues[topic].extend(records)

    def take(
        self, backlogged: Collection[str], *, max_bytes: int, give_up: bool, now_ms: int
    ) -> list[Admitted]:
        """The next batch, which is empty if something must be waited for.

        With `give_up`, or when `max_bytes` holds no whole batch, missing numbers are taken as
        lost: their client died between two sends.
        """
        order, complete, full = self._merge(backlogged, max_bytes)
        if complete or not (give_up or full):
            del order[complete:]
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
        """Topics and records in merged order; how many make a whole batch; whether it is full."""
        taken = dict.fromkeys(self.queues, 0)
        after_highest: dict[str, int] = {}
        order: list[tuple[str, Admitted]] = []
        missing = 0
        complete = 0
        size = 0
        while size < max_bytes:
            best: tuple[bool, int] | None = None
            for topic, queue in self.queues.items():
                if taken[topic] == len(queue):
                    if topic in backlogged:
                        return order, complete, False
                    continue
                head = queue[taken[topic]]
                if head.client and head.client not in after_highest:
                    after_highest[head.client] = self._expected(head.client)
                early = bool(head.client) and head.number > after_highest[head.client]
                if best is None or (early, head.entry.at_ms) < best:
                    best = (early, head.entry.at_ms)
                    source = topic
                    record = head
            if best is None:
                return order, complete, False
            taken[source] += 1
            order.append((source, record))
            size += record.size
            if client := record.client:
                if record.number >= after_highest[client]:
                    missing += record.number - after_highest[client]
                    after_highest[client] = record.number + 1
                elif missing and record.number >= self._expected(client):
                    missing -= 1
            if not missing:
                complete = len(order)
        return order, complete, True

    def _restore_client_order(self, batch: list[Admitted], now_ms: int) -> None:
        """Sort each client's records among the places they took, which untangles two clients
        whose sends crossed: each was ahead of the other in one topic."""
        places: dict[str, list[int]] = {}
        for place, record in enumerate(batch):
            if record.client:
                places.setdefault(record.client, []).append(place)
        for client, own in places.items():
            records = sorted((batch[place] for place in own), key=lambda record: record.number)
            for place, record in zip(own, records, strict=True):
                batch[place] = record
            self._clients.put(client, (max(self._expected(client), records[-1].number + 1), now_ms))
        if len(self._clients) > 2 * _CLIENTS_KEPT:
            for client in sorted(self._clients, key=lambda c: self._clients[c][1])[:-_CLIENTS_KEPT]:
                self._clients.drop(client)
