"""A process's connection to Kafka: its topics, its producers, and reads outside any group."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.errors import (
    InvalidPartitionsError,
    KafkaConnectionError,
    NodeNotReadyError,
    TopicAuthorizationFailedError,
)
from aiokafka.helpers import create_ssl_context
from aiokafka.partitioner import murmur2

from daimon.schemas.config import DEFAULT_PARTITIONS, Config
from daimon.schemas.errors import InvalidSettings, StageFailed, Unavailable
from daimon.streams.kafka import provision
from daimon.streams.kafka.access_errors import SEE_ACLS, check_access
from daimon.streams.kafka.brokers import Brokers
from daimon.streams.kafka.chunking import NO_HEADERS, ChunkAssembler, Message, chunk_header
from daimon.streams.kafka.oauth import OAuthTokenProvider
from daimon.streams.kafka.producer import Producer
from daimon.streams.kafka.topics import SAFE_REPLICAS, Topics, TopicSpec

log = logging.getLogger(__name__)

_READ_STALL_S = 30.0


def client_options(config: Config) -> dict[str, Any]:
    """What every aiokafka client needs to reach the cluster."""
    assert config.kafka
    options: dict[str, Any] = {"bootstrap_servers": config.kafka.split(","), "client_id": "daimon"}
    if config.kafka_tls:
        try:
            options["ssl_context"] = create_ssl_context(
                cafile=config.kafka_ca_file,
                certfile=config.kafka_cert_file,
                keyfile=config.kafka_key_file,
            )
        except OSError as error:
            raise InvalidSettings(f"cannot load the files for Kafka's TLS: {error}") from None
    if config.kafka_sasl == "OAUTHBEARER":
        options |= {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": OAuthTokenProvider(config),
        }
    elif config.kafka_sasl:
        options |= {
            "sasl_mechanism": config.kafka_sasl,
            "sasl_plain_username": config.kafka_username,
            "sasl_plain_password": config.kafka_password,
        }
    transport = "SSL" if config.kafka_tls else "PLAINTEXT"
    options["security_protocol"] = f"SASL_{transport}" if config.kafka_sasl else transport
    return options


@lru_cache(maxsize=100_000)
def key_hash(key: bytes) -> int:
    """As Java's default partitioner. Cached, since it costs more than the send."""
    return int(murmur2(key) & 0x7FFFFFFF)


class Cluster:
    #: Names this fleet's journal.
    history: str
    #: Of the journal.
    partitions: int

    def __init__(self, config: Config) -> None:
        self.config = config
        self.topics = Topics(config.prefix)
        self.ledger = TopicPartition(self.topics.name("ledger"), 0)
        self.options = client_options(config)
        #: By topic that this user may see: its partitions, and the fewest replicas of any.
        self.partition_counts: dict[str, int] = {}
        self._replicas: dict[str, int] = {}
        self._broker_ids: list[int] = []
        #: `max.message.bytes` by topic, where it is known. Only a worker may read it.
        self._limits: dict[str, int] = {}
        self._exit_stack = AsyncExitStack()
        self._connect_lock = asyncio.Lock()
        self._uncommitted_consumer: AIOKafkaConsumer | None = None

    async def start(self, *, check: bool = False) -> None:
        """Connect. With `check`, as a worker: create missing topics, and refuse unsafe ones."""
        try:
            self.admin = AIOKafkaAdminClient(**self.options)
            self._exit_stack.push_async_callback(self.admin.close)
            await self.admin.start()
            await self._refresh_metadata()
            client = self._client = AIOKafkaClient(metadata_max_age_ms=30_000, **self.options)
            self._exit_stack.push_async_callback(client.close)
            await client.bootstrap()
            self.brokers = Brokers(client)
            self._producer = self.producer("shared")
            self._offsets_consumer = await self._exit_stack.enter_async_context(self.consumer())
            if check:
                await self._check(await self.ensure_topics())
        except BaseException as error:
            await self.stop()
            if isinstance(error, KafkaConnectionError | NodeNotReadyError):
                await check_access(self.options)
            raise

    async def stop(self) -> None:
        await self._exit_stack.aclose()

    async def require(self, topics: Sequence[str]) -> None:
        """For a client, which may be allowed to see only the topics that it uses."""
        if all(topic in self.partition_counts for topic in topics):
            return
        await self._refresh_metadata()
        if hidden := [topic for topic in topics if topic not in self.partition_counts]:
            try:
                await self._create_missing()
            except TopicAuthorizationFailedError:
                raise Unavailable(
                    f"this user can neither see nor create {', '.join(hidden)}. Either it is "
                    f"denied access, or no worker has created the topics yet; {SEE_ACLS}"
                ) from None

    async def ensure_topics(self) -> list[TopicSpec]:
        await self._refresh_metadata()
        try:
            specs = await self._create_missing()
        except TopicAuthorizationFailedError as error:
            raise InvalidSettings(
                f"this user can neither see nor create {error.args[0]}; {SEE_ACLS}"
            ) from None
        # Intake keeps a snapshot for each partition that an operator has added to an input.
        intakes = max(self.partition_counts[topic] for topic in self.topics.inputs("intake"))
        if self.partition_counts[snapshots := self.topics.snapshots("intake")] < intakes:
            try:
                await self.admin.create_partitions({snapshots: NewPartitions(intakes)})
            except InvalidPartitionsError:
                log.debug("another process added the partitions first")
            self.partition_counts[snapshots] = intakes
        return specs

    async def _refresh_metadata(self) -> None:
        cluster = await self.admin.describe_cluster()
        self.history = f"kafka {cluster['cluster_id']} {self.config.prefix}"
        self._broker_ids = [broker["node_id"] for broker in cluster["brokers"]]
        described = await self.admin.describe_topics()
        topics = {t["topic"]: t["partitions"] for t in described if t["partitions"]}
        # Added to, since the broker that answered may not have heard of the newest topics.
        for topic, partitions in topics.items():
            self.partition_counts[topic] = len(partitions)
            self._replicas[topic] = min(len(partition["replicas"]) for partition in partitions)
        journal = self.partition_counts.get(self.topics.name("journal"))
        self.partitions = journal or self.config.partitions or DEFAULT_PARTITIONS

    async def _create_missing(self) -> list[TopicSpec]:
        specs = self.topics.specs(
            self.partitions, self.config.input_partitions, self.config.erasure_days
        )
        if missing := [spec for spec in specs if spec.name not in self.partition_counts]:
            replication = self.config.replication or await provision.default_replication(
                self.admin, self._broker_ids
            )
            await provision.create_topics(self.admin, missing, replication)
        for _ in range(300):
            if all(spec.name in self.partition_counts for spec in specs):
                return specs
            await asyncio.sleep(0.1)
            await self._refresh_metadata()
        raise Unavailable("the new topics did not appear")

    async def _check(self, specs: list[TopicSpec]) -> None:
        created = await self._partitions_at_creation()
        if self.config.partitions not in (None, created):
            raise InvalidSettings(
                f"`partitions` is {self.config.partitions}, but this fleet was created with "
                f"{created}; to resize, export the journal and import it under a new prefix"
            )
        configs = await provision.read_configs(self.admin, [spec.name for spec in specs])
        wanted = self.config.replication or min(SAFE_REPLICAS, len(self._broker_ids))
        for spec in self.topics.specs(
            created, self.config.input_partitions, self.config.erasure_days
        ):
            spec.check(self.partition_counts[spec.name], configs[spec.name])
            spec.check_replicas(self._replicas[spec.name], configs[spec.name], wanted)
        self._limits |= {name: int(found["max.message.bytes"]) for name, found in configs.items()}
        for topic in self.topics.inputs("intake"):
            if configs[topic]["message.timestamp.type"] != "LogAppendTime":
                log.warning("%s lacks LogAppendTime, so arrival times are the producers'", topic)

    async def _partitions_at_creation(self) -> int:
        """The journal's own count could have been raised since, so the first one seen is kept."""
        async with aclosing(self.read(self.ledger)) as records:
            async for record in records:
                if record.key == b"partitions":
                    return int(record.value)
        await self.append_to_ledger([("partitions", str(self.partitions).encode())])
        return self.partitions

    def partition_count(self, topic: str) -> int:
        """Unlike `counts`, this notices partitions that are added to a topic which is in use."""
        return max(
            self.partition_counts[topic],
            len(self._client.cluster.partitions_for_topic(topic) or ()),
        )

    def partitions_of(self, topics: Iterable[str]) -> list[TopicPartition]:
        return [TopicPartition(t, p) for t in topics for p in range(self.partition_counts[t])]

    def producer(self, name: str) -> Producer:
        """A producer on connections of its own, which a later one of the same name reuses."""
        codecs = self.topics.codecs()
        return Producer(self.brokers, name, self._limits, codecs, self.config.request_timeout)

    async def send(self, partition: TopicPartition, messages: Iterable[Message]) -> list[int]:
        """Write `messages` in order, each in pieces if need be. Gives the pieces' offsets."""
        return (await self._producer.send({partition: messages})).get(partition, [])

    async def start_offsets(
        self, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, int]:
        return dict(await self._offsets_consumer.beginning_offsets(list(partitions)))

    async def end_offsets(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """How far each can be read now, which is up to its first open transaction."""
        return dict(await self._offsets_consumer.end_offsets(list(partitions)))

    async def high_watermarks(
        self, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, int]:
        """Past all that was acknowledged, even what waits behind an open transaction."""
        async with self._connect_lock:
            if self._uncommitted_consumer is None:
                consumer = self.consumer(isolation_level="read_uncommitted")
                self._uncommitted_consumer = await self._exit_stack.enter_async_context(consumer)
        return dict(await self._uncommitted_consumer.end_offsets(list(partitions)))

    @asynccontextmanager
    async def consumer(self, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
        defaults = {"isolation_level": "read_committed", "fetch_max_wait_ms": 200}
        consumer = AIOKafkaConsumer(
            auto_offset_reset="earliest",
            **defaults | self.options | options,
        )
        try:
            await consumer.start()
            yield consumer
        finally:
            await consumer.stop()

    async def read(
        self, partition: TopicPartition, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[ConsumerRecord, None]:
        """The records that lie whole between two offsets of one of our own partitions.

        By default, all that it holds now.
        """
        start = max(start, (await self.start_offsets([partition]))[partition])
        if end is None:
            end = (await self.end_offsets([partition]))[partition]
        if start >= end:
            return
        assembler = ChunkAssembler()
        async with self.consumer() as consumer:
            consumer.assign([partition])
            consumer.seek(partition, start)
            while start < end:
                record = await asyncio.wait_for(consumer.getone(), _READ_STALL_S)
                start = record.offset + 1
                if whole := assembler.add(record):
                    yield whole

    async def read_last(
        self, partition: TopicPartition, count: int, counts: Callable[[ConsumerRecord], bool] = bool
    ) -> list[ConsumerRecord]:
        """At least the last `count` whole records that `counts`, or as many as there are."""
        end = (await self.end_offsets([partition]))[partition]
        return await self._read_back(
            partition, end, count, lambda found: sum(map(counts, found)) >= count
        )

    async def reassemble(self, records: Iterable[ConsumerRecord]) -> list[ConsumerRecord]:
        """The records that a fetch from one partition holds or completes."""
        assembler = ChunkAssembler()
        found = []
        for record in records:
            if whole := assembler.add(record):
                found.append(whole)
            elif (piece := chunk_header(record)) and piece.is_last:
                found.append(await self._complete(record, piece.total))
        return found

    async def _complete(self, last: ConsumerRecord, pieces: int) -> ConsumerRecord:
        def has_it(found: list[ConsumerRecord]) -> bool:
            return bool(found) and found[-1].offset == last.offset

        partition = TopicPartition(last.topic, last.partition)
        found = await self._read_back(partition, last.offset + 1, pieces, has_it)
        if not has_it(found):
            raise StageFailed(
                f"the record at offset {last.offset} of {last.topic} lacks its first pieces: "
                "records are missing, most likely through retention"
            )
        return found[-1]

    async def _read_back(
        self,
        partition: TopicPartition,
        end: int,
        span: int,
        is_enough: Callable[[list[ConsumerRecord]], bool],
    ) -> list[ConsumerRecord]:
        """The whole records in the `span` offsets before `end`, and further back until enough."""
        start = (await self.start_offsets([partition]))[partition]
        while True:
            found = [record async for record in self.read(partition, end - span, end)]
            if is_enough(found) or end - span <= start:
                return found
            span *= 2

    async def append_to_ledger(self, notes: Iterable[tuple[str, bytes]]) -> None:
        """Add to the ledger: small facts that must outlive Redis."""
        messages = ((key.encode(), value, NO_HEADERS) for key, value in notes)
        await self.send(self.ledger, messages)
