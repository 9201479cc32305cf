from uuid import uuid4

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic

from daimon.schemas.config import Config
from daimon.streams.kafka.cluster import Cluster
from daimon.streams.kafka.topics import MIN_MESSAGE_BYTES


@pytest.fixture
async def cluster(stack):
    cluster = Cluster(Config(kafka=stack.kafka, prefix=f"t{uuid4().hex[:8]}"))
    await cluster.start()
    yield cluster
    await cluster.stop()


@pytest.fixture
async def partition(cluster):
    limit = {"max.message.bytes": str(MIN_MESSAGE_BYTES)}
    topic = NewTopic(f"t{uuid4().hex[:8]}", 1, 1, None, limit)
    await cluster.admin.create_topics([topic])
    return TopicPartition(topic.name, 0)
