"""What a fleet's users see while it is being broken: advice, Redis keys, outputs and SQL."""

import json
from contextlib import suppress

from redis import RedisError

from daimon.client.backend import SubscriptionSource
from daimon.client.subscription import KINDS, Subscription
from daimon.processors.mood.outputs import output_events
from daimon.state.redis.keys import Keys
from daimon.state.warehouse import queries
from tests.faults.workload import CLADES, ELDERS

#: A crash may repeat what was in flight. What was heard this many recoveries ago is history.
_HISTORY_ROUNDS = 2
_WATCHED = [f"{clade}/ann" for clade in CLADES]


class Witness(SubscriptionSource):
    def __init__(self, client, redis, prefix, findings):
        self._client, self._redis, self._findings = client, redis, findings
        self._keys = [Keys(prefix).cortical(golem) for golem in ELDERS]
        kinds = list(KINDS.values())
        self._source = client._backend.listen(kinds, True)
        self._subscription = Subscription(self, kinds, None, None, None)
        #: The round in which each output first came, and what `subscribe` made of them.
        self._first_heard, self.delivered = {}, []
        self.round = self.repeats = 0
        self._advised, self._stored = {}, {}
        #: While Redis itself has gone back in time, only a connected client can know better.
        self.trusts_redis = True

    def poll(self, wait_s):
        """As the subscription's source, so that repeats are seen before it drops them."""
        heard = self._source.poll(wait_s)
        for output, _ in heard:
            self.repeats += output.id in self._first_heard
            if self.round - self._first_heard.setdefault(output.id, self.round) >= _HISTORY_ROUNDS:
                self._findings.flooded.append(output.id)
        return heard

    def look(self):
        self.delivered += (output.id for output in self._subscription.poll())
        for golem in _WATCHED:
            advice = self._client.advise(golem)
            if advice.status != "unavailable":
                self._note(self._advised, golem, advice.tick, "advice")
        with suppress(RedisError):
            for value in filter(None, self._redis.mget(self._keys) if self.trusts_redis else ()):
                cortical = json.loads(value)
                self._note(self._stored, cortical["golem"], cortical["tick"], "Redis")

    def ticks_advised(self):
        return sum(self._advised.values())

    def owed(self):
        """The ids of all the outputs that follow from the log."""
        rows = queries.find_rows(self._client._backend.warehouse(), "true", [])
        return {output.id for row in rows for output in output_events(row)}

    def _note(self, seen, golem, tick, where):
        if tick < seen.get(golem, 0):
            self._findings.backwards.append((where, golem, seen[golem], tick))
        seen[golem] = tick
