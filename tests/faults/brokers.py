"""Three Kafka brokers on loopback, each also a controller, so that any one may be lost."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from signal import SIGKILL

from confluent_kafka.admin import AdminClient

from tests.operations.support import free_ports
from tests.stack import Stack, eventually

_KAFKA = """
process.roles=broker,controller
node.id={node}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
log.dirs={folder}/kafka-data
log.index.size.max.bytes=1048576
log.cleaner.dedupe.buffer.size=16777216
offsets.topic.num.partitions=3
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
"""
_CLUSTER_ID = "DaimonThreeBrokersTesA"


class Brokers:
    """Each is a `Stack`, whose Redis goes unused."""

    def __init__(self, folder):
        ports = {node: free_ports(3) for node in (1, 2, 3)}
        voters = ",".join(f"{node}@127.0.0.1:{own[1]}" for node, own in ports.items())
        self.kafka = ",".join(f"127.0.0.1:{own[0]}" for own in ports.values())
        self._stacks = {}
        for node, (port, controller, redis) in ports.items():
            own = folder / f"broker-{node}"
            own.mkdir(parents=True)
            (own / "ports").write_text(f"{port} {controller} {redis}\n")
            (own / "cluster-id").write_text(_CLUSTER_ID)
            (own / "kafka.properties").write_text(
                _KAFKA.format(
                    node=node, voters=voters, port=port, controller=controller, folder=own
                )
            )
            self._stacks[node] = Stack(own)

    def up(self):
        """Together, since none is ready before two have elected a controller."""
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(Stack.up, self._stacks.values()))
        return self

    def down(self):
        # A last broker would wait in vain for a controller to let it go.
        for node, stack in self._stacks.items():
            if (stack.folder / "kafka.pid").exists():
                with suppress(ProcessLookupError):
                    self.kill(node)
            stack.down()

    def kill(self, node):
        stack = self._stacks[node]
        os.kill(stack.pid("kafka"), SIGKILL)
        (stack.folder / "kafka.pid").unlink()

    def _admin(self):
        return AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})

    def leader(self, topic):
        return self._admin().list_topics(timeout=60).topics[topic].partitions[0].leader

    def coordinator(self, group):
        admin = self._admin()
        return admin.describe_consumer_groups([group])[group].result().coordinator.id

    def wait_until_in_sync(self):
        admin = self._admin()

        def is_in_sync():
            topics = admin.list_topics(timeout=60).topics.values()
            return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())

        eventually(is_in_sync, 180)
