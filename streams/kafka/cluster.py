"""A process's connection to Kafka: topic metadata, producers, and reads outside any group."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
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
from daimon.streams.kafka.brokers import Brokers, Offsets
from daimon.streams.kafka.chunking import NO_HEADERS, ChunkAssembler, Message, chunk_header
from daimon.streams.kafka.fetcher import Fetcher, FetchResult
from daimon.streams.kafka.oauth import OAuthTokenProvider
from daimon.streams.kafka.producer import Producer
from daimon.streams.kafka.topics import SAFE_REPLICAS, Topics, TopicSpec

log = logging.getLogger(__name__)

_READ_STALL_S = 30.0


def client_options(config: Config) -> dict[str, Any]:
    """Return the address, TLS and SASL arguments that every aiokafka client needs."""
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
        options["sasl_oauth_token_provider"] = OAuthTokenProvider(config)
    elif config.kafka_sasl:
        options["sasl_plain_username"] = config.kafka_username
        options["sasl_plain_password"] = config.kafka_password
    if config.kafka_sasl:
        options["sasl_mechanism"] = config.kafka_sasl
    transport = "SSL" if config.kafka_tls else "PLAINTEXT"
    options["security_protocol"] = f"SASL_{transport}" if config.kafka_sasl else transport
    return options


@lru_cache(maxsize=100_000)
def key_hash(key: bytes) -> int:
    """Hash a key as Java's default partitioner does. Uncached, this costs more than a send."""
    return int(murmur2(key) & 0x7FFFFFFF)


class Cluster:
    #: Identifies this fleet's journal, so that a checkpoint of another fleet is refused.
    history: str
    #: The journal's partition count.
    partitions: int

    def __init__(self, config: Config) -> None:
        self.config = config
        self.topics = Topics(config.prefix)
        self.ledger = self.tp("ledger", 0)
        self.options = client_options(config)
        #: For each topic that this user may see: its partition count and lowest replica count.
        self.partition_counts: dict[str, int] = {}
        self._replicas: dict[str, int] = {}
        self._broker_ids: list[int] = []
        #: `max.message.bytes` by topic, where it is known. Only a worker may read it.
        self._limits: dict[str, int] = {}
        self._exit_stack = AsyncExitStack()
        self._connect_lock = asyncio.Lock()
        self._uncommitted_consumer: AIOKafkaConsumer | None = None

    async def start(self, *, check: bool = False) -> None:
        """Connect. A worker passes `check` to create missing topics and refuse unsafe ones."""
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
                await self.ensure_topics()
                await self._check_topics()
        except BaseException as error:
            await self.stop()
            if isinstance(error, KafkaConnectionError | NodeNotReadyError):
                await check_access(self.options)
            raise

    async def stop(self) -> None:
        await self._exit_stack.aclose()

    async def require(self, topics: Sequence[str]) -> None:
        """Create missing topics if a client cannot see all of `topics`, or raise `Unavailable`."""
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

    async def ensure_topics(self) -> None:
        await self._refresh_metadata()
        try:
            await self._create_missing()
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

    async def _refresh_metadata(self) -> None:
        cluster = await self.admin.describe_cluster()
        self.history = f"kafka {cluster['cluster_id']} {self.config.prefix}"
        self._broker_ids = [broker["node_id"] for broker in cluster["brokers"]]
        described = await self.admin.describe_topics()
        topics = {t["topic"]: t["partitions"] for t in described if t["partitions"]}
        # Keep earlier entries, since the broker that answered may not know the newest topics yet.
        for topic, partitions in topics.items():
            self.partition_counts[topic] = len(partitions)
            self._replicas[topic] = min(len(partition["replicas"]) for partition in partitions)
        journal = self.partition_counts.get(self.topics.name("journal"))
        self.partitions = journal or self.config.partitions or DEFAULT_PARTITIONS

    def _specs(self, partitions: int) -> list[TopicSpec]:
        return self.topics.specs(partitions, self.config.input_partitions, self.config.erasure_days)

    async def _create_missing(self) -> None:
        specs = self._specs(self.partitions)
        if missing := [spec for spec in specs if spec.name not in self.partition_counts]:
            replication = self.config.replication or await provision.default_replication(
                self.admin, self._broker_ids
            )
            await provision.create_topics(self.admin, missing, replication)
        for _ in range(300):
            if all(spec.name in self.partition_counts for spec in specs):
                return
            await asyncio.sleep(0.1)
            await self._refresh_metadata()
        raise Unavailable("the new topics did not appear")

    async def _check_topics(self) -> None:
        created = await self._partitions_at_creation()
        if self.config.partitions not in (None, created):
            raise InvalidSettings(
                f"`partitions` is {self.config.partitions}, but this fleet was created with "
                f"{created}; to resize, export the journal and import it under a new prefix"
            )
        specs = self._specs(created)
        configs = await provision.read_configs(self.admin, [spec.name for spec in specs])
        wanted = self.config.replication or min(SAFE_REPLICAS, len(self._broker_ids))
        for spec in specs:
            spec.check(self.partition_counts[spec.name], configs[spec.name])
            spec.check_replicas(self._replicas[spec.name], configs[spec.name], wanted)
        self._limits |= {name: int(found["max.message.bytes"]) for name, found in configs.items()}
        for topic in self.topics.inputs("intake"):
            if configs[topic]["message.timestamp.type"] != "LogAppendTime":
                log.warning("%s lacks LogAppendTime, so arrival times are the producers'", topic)

    async def _partitions_at_creation(self) -> int:
        """Return the first count in the ledger, since an operator may have added partitions."""
        async with aclosing(self.read(self.ledger)) as records:
            async for record in records:
                if record.key == b"partitions":
                    return int(record.value)
        await self.append_to_ledger([("partitions", str(self.partitions).encode())])
        return self.partitions

    def live_partition_count(self, topic: str) -> int:
        """Unlike `partition_counts`, this notices partitions added to a topic that is in use."""
        known = self._client.cluster.partitions_for_topic(topic) or ()
        return max(self.partition_counts[topic], len(known))

    def tp(self, short_name: str, partition: int) -> TopicPartition:
        return TopicPartition(self.topics.name(short_name), partition)

    def partitions_of(self, topics: Iterable[str]) -> list[TopicPartition]:
        return [TopicPartition(t, p) for t in topics for p in range(self.partition_counts[t])]

    def producer(self, name: str) -> Producer:
        """Make a producer with its own connections, which later producers of that name reuse."""
        codecs = self.topics.codecs()
        return Producer(self.brokers, name, self._limits, codecs, self.config.request_timeout)

    async def send(self, partition: TopicPartition, messages: Iterable[Message]) -> list[int]:
        """Write `messages` in order, in chunks if needed, and return the offset of every record."""
        return (await self._producer.send({partition: messages})).get(partition, [])

    async def start_offsets(self, partitions: Iterable[TopicPartition]) -> Offsets:
        return dict(await self._offsets_consumer.beginning_offsets(list(partitions)))

    async def end_offsets(self, partitions: Iterable[TopicPartition]) -> Offsets:
        """Return the last stable offsets, which stop at the first open transaction."""
        return dict(await self._offsets_consumer.end_offsets(list(partitions)))

    async def high_watermarks(self, partitions: Iterable[TopicPartition]) -> Offsets:
        """Return the offsets after all acknowledged records, even those in open transactions."""
        async with self._connect_lock:
            if self._uncommitted_consumer is None:
                consumer = self.consumer(isolation_level="read_uncommitted")
                self._uncommitted_consumer = await self._exit_stack.enter_async_context(consumer)
        return dict(await self._uncommitted_consumer.end_offsets(list(partitions)))

    @asynccontextmanager
    async def consumer(self, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
        defaults = {"isolation_level": "read_committed", "fetch_max_wait_ms": 200}
        consumer = AIOKafkaConsumer(
            auto_offset_reset="earliest", **defaults | self.options | options
        )
        try:
            await consumer.start()
            yield consumer
        finally:
            await consumer.stop()

    async def read(
        self, partition: TopicPartition, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[ConsumerRecord, None]:
        """Yield the reassembled records from `start` to `end`, by default the current end.

        This waits for a record at offset `end - 1`, so the topic must have no transaction markers.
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

    async def fetch_range(
        self, name: str, tp: TopicPartition, start: int, end: int | None
    ) -> AsyncIterator[FetchResult]:
        """Unlike `read`, yield raw fetches on the connection `name`, and start no consumer."""
        with closing(Fetcher(self.brokers, name, 0.0)) as fetcher:
            while end is None or start < end:
                async with asyncio.timeout(self.config.request_timeout):
                    while not (polled := await fetcher.poll({tp: start}, 1.0)):
                        pass
                if not isinstance(fetched := polled[tp], FetchResult):
                    raise fetched
                yield fetched
                start = fetched.next_offset
                end = fetched.stable_end if end is None else min(end, fetched.stable_end)

    async def read_last(
        self, tp: TopicPartition, count: int, accept: Callable[[ConsumerRecord], bool] = bool
    ) -> list[ConsumerRecord]:
        """Return a tail of the partition with at least `count` accepted records, if it has them."""
        end = (await self.end_offsets([tp]))[tp]
        return await self._read_back(tp, end, count, lambda found: sum(map(accept, found)) >= count)

    async def reassemble(self, records: Iterable[ConsumerRecord]) -> list[ConsumerRecord]:
        """Join the chunks in one partition's fetch, reading back for any that precede the fetch."""
        assembler = ChunkAssembler()
        found = []
        for record in records:
            if whole := assembler.add(record):
                found.append(whole)
            elif (chunk := chunk_header(record)) and chunk.is_last:
                found.append(await self._read_chunks_before(record, chunk.total))
        return found

    async def _read_chunks_before(self, last: ConsumerRecord, chunks: int) -> ConsumerRecord:
        def is_complete(found: list[ConsumerRecord]) -> bool:
            return bool(found) and found[-1].offset == last.offset

        tp = TopicPartition(last.topic, last.partition)
        found = await self._read_back(tp, last.offset + 1, chunks, is_complete)
        if not is_complete(found):
            raise StageFailed(
                f"the record at offset {last.offset} of {last.topic} lacks its first chunks: "
                "records are missing, most likely through retention"
            )
        return found[-1]

    async def _read_back(
        self,
        tp: TopicPartition,
        end: int,
        span: int,
        is_enough: Callable[[list[ConsumerRecord]], bool],
    ) -> list[ConsumerRecord]:
        """Read the `span` offsets before `end`, doubling `span` until the result is enough."""
        start = (await self.start_offsets([tp]))[tp]
        while True:
            found = [record async for record in self.read(tp, end - span, end)]
            if is_enough(found) or end - span <= start:
                return found
            span *= 2

    async def append_to_ledger(self, ledger_entries: Iterable[tuple[str, bytes]]) -> None:
        """Append (key, value) pairs to the ledger, which holds small facts that outlive Redis."""
        messages = ((key.encode(), value, NO_HEADERS) for key, value in ledger_entries)
        await self.send(self.ledger, messages)
