"""A fleet under load, with a witness, for faults to be done to."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import product

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from daimon.client import moving
from daimon.schemas.errors import Unavailable
from daimon.state.redis.keys import Keys
from daimon.state.warehouse.manifest import Manifest
from tests.faults import launcher, workload
from tests.faults.audit import Findings, audit
from tests.faults.witness import Witness
from tests.stack import Fleet

PATIENCE_S = 180
_BATCH_EVERY_S = 0.25
_MOVE_EVERY = 20
_SETTINGS = {
    "DAIMON_SESSION_TIMEOUT": 2,
    "DAIMON_SNAPSHOT_INTERVAL": 4,
    "DAIMON_HEARTBEAT_INTERVAL": 2,
    "DAIMON_HELD_INTERVAL": 0.5,
    "DAIMON_MEMORY_MODEL": "none",
}


class Rig:
    """Every wait goes through `until`, so the load and the witness never pause for a fault."""

    def __init__(self, stack, folder, *, seed=0, without=None, moves=False, **variables):
        """With `moves`, a golem is on its way to another name at almost any time."""
        self._moves, self._moving, self.moved = moves, None, 0
        self.stack, self.seed, self._without = stack, seed, without
        #: The roles of each worker that is kept running.
        self.deployment = [("all",)]
        self.fleet = Fleet(stack, folder, **_SETTINGS | variables)
        self.traps = launcher.Traps(self.fleet.folder / "traps")
        self.findings, self.marks = Findings(), []
        self.workers, self._started = [], 0
        self.batches = self.events = 0
        self._sent_s = 0.0

    def __enter__(self):
        with ExitStack() as exits:
            exits.callback(self._kill_all)
            self._pool = ThreadPoolExecutor(4)
            exits.callback(self._pool.shutdown, wait=False)
            self.redis = exits.enter_context(self.stack.open_redis())
            self.client = exits.enter_context(self.fleet.connect(request_timeout=PATIENCE_S))
            self.backend = self.client._backend
            self.witness = Witness(self.client, self.redis, self.fleet.prefix, self.findings)
            self.recover()
            self.recover()  # Now there is history, which no fault may bring back.
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def start(self, *roles):
        self._started += 1
        log = self.fleet.folder / f"worker-{self._started}.log"
        options = {"env": self.fleet.env, "traps": self.traps, "without": self._without}
        worker = launcher.start(launcher.worker, *roles or ["all"], log=log, **options)
        worker.roles = roles or ("all",)
        self.workers.append(worker)
        return worker

    def staff(self):
        for roles in self.deployment:
            if roles not in [worker.roles for worker in self.workers]:
                self.start(*roles)

    def dismiss(self, worker):
        """Expect `worker` to end. Any other that does has failed."""
        self.workers.remove(worker)
        return worker

    def publish(self, records, marks=()):
        self.backend.publish([(record, "") for record in records])
        self.marks += marks
        self.events += len(records)

    def until(self, probe, what, *, load=True):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            # Noted first: a worker that a trap has killed is explained by the probe.
            ended = [worker for worker in self.workers if worker.exitcode is not None]
            if found := probe():
                return found
            assert not ended, f"a worker stopped:\n{ended[0].log.read_text()[-3_000:]}"
            assert time.monotonic() < deadline, f"no {what}; see the logs in {self.fleet.folder}"
            if load and time.monotonic() - self._sent_s >= _BATCH_EVERY_S:
                self.send_batch()
            self.witness.look()
            time.sleep(0.08)

    def carry_on(self, batches):
        goal = self.batches + batches
        self.until(lambda: self.batches >= goal, "load")

    def send_batch(self):
        self._sent_s = time.monotonic()
        self.publish(*workload.batch(self.seed, self.batches))
        self.batches += 1
        if self._moves and self.batches % _MOVE_EVERY == 0 and self._has_moved():
            old, new, life = workload.traveller(self.seed, self.batches)
            self.publish(*life)
            self._moving = self._pool.submit(self._move, old, new)

    def _has_moved(self):
        """Whether no move is under way. It raises what the last one did."""
        return self._moving is None or (self._moving.done() and self._moving.result() is None)

    def _move(self, old, new):
        """As an operator would: again after each failure, until the new name has a life."""
        deadline = time.monotonic() + 2 * PATIENCE_S
        while True:
            try:
                self.client.flush()
                if self.client.cortical(new) is None:
                    moving.move(self.backend, self.client._config, old, new)
                before, after = (self._own_experience(name) for name in (old, new))
                break
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        (memories, markers), (moved_memories, moved_markers) = before, after
        # The new name lives on under the load, so it may have newer episodes too.
        if not memories or memories != moved_memories[: len(memories)] or markers != moved_markers:
            self.findings.lost.append((new, memories, moved_memories, markers == moved_markers))
        self.moved += 1

    def _own_experience(self, golem):
        """Its memories and markers, less what siblings have said, and may still say or retract."""
        memories = [m.id for m in self.client.memories(golem) if not m.id.startswith("heard:")]
        return memories, [m for m in self.client.learned(golem).markers if m.source is None]

    def meanwhile(self, what, *jobs, load=True):
        futures = [self._pool.submit(job) for job in jobs]
        self.until(lambda: all(future.done() for future in futures), what, load=load)
        return [future.result() for future in futures]

    def _questions(self):
        """One for each partition. It passes through every stage but the materializer."""
        call = {"method": "network_size"}
        return [partial(self.client.rpc, f"{clade}/ann", call) for clade in workload.CLADES]

    def recover(self, *, load=True):
        """Replace missing workers, and wait until every stage has got past the present."""
        self.staff()
        if load:
            self.send_batch()
        self.meanwhile("recovery", self._flush, *self._questions(), load=load)
        self.witness.trusts_redis = True
        self.witness.round += 1

    def audit(self):
        self.staff()
        self.until(self._has_moved, "end of the last move", load=False)
        self.recover(load=False)
        self.meanwhile("retrieval's dead letters", self._flush, load=False)
        owed, witness = self.witness.owed(), self.witness
        with suppress(AssertionError):  # What never comes is counted as lost.
            self.until(lambda: owed <= set(witness.delivered), "outputs", load=False)
        self.findings.count(owed, witness.delivered)
        replies = [record.value for record in self.read("replies")]
        return audit(self.findings, self.backend, self.marks, self.fleet.folder, replies)

    def on_cluster(self, work):
        async def run(link):
            return await work(await link.cluster())

        return self.backend.call(run)

    def read(self, topic, partition=0):
        async def collect(cluster):
            where = TopicPartition(cluster.topics.name(topic), partition)
            return [record async for record in cluster.read(where)]

        return self.on_cluster(collect)

    def expire(self, *roles):
        """Delete what `roles` have read from their topics, as retention would."""
        keys, marks = Keys(self.fleet.prefix), {}
        for role, partition in product(roles, range(len(workload.CLADES))):
            position = json.loads(self.redis.hget(keys.task(role, partition), "position"))
            for topic, offset in position["offsets"].items():
                marks[TopicPartition(topic, partition)] = RecordsToDelete(offset)
        self.on_cluster(lambda cluster: cluster.admin.delete_records(marks))

    def logs(self):
        return "".join(worker.log.read_text() for worker in self.workers)

    def manifests(self):
        return Manifest.read_all(self.backend.warehouse()).values()

    def _flush(self):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                return self.client.flush()
            except Unavailable:  # A connection from before the fault.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _kill_all(self):
        for worker in self.workers:
            worker.kill()
            worker.join()
