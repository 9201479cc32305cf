"""Creates a fleet's topics as safely as the cluster allows, and reads their settings back."""

import logging
from collections.abc import Mapping, Sequence

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from daimon.schemas.errors import InvalidSettings, Unavailable
from daimon.streams.kafka.access_errors import SEE_ACLS
from daimon.streams.kafka.topics import SAFE_REPLICAS, TopicSpec, preferred_configs

log = logging.getLogger(__name__)

_REFUSED_SETTING = (errors.PolicyViolationError, errors.InvalidConfigurationError)
_OFFSETS_REPLICAS = "offsets.topic.replication.factor"


async def default_replication(admin: AIOKafkaAdminClient, broker_ids: Sequence[int]) -> int:
    """Return three, unless the cluster is known to be smaller.

    More brokers may still be starting, so the size is taken from the replication factor of Kafka's
    own offsets topic, or as three if that setting cannot be read.
    """
    if len(broker_ids) >= SAFE_REPLICAS:
        return SAFE_REPLICAS
    broker = ConfigResource(ConfigResourceType.BROKER, str(broker_ids[0]))
    (response,) = await admin.describe_configs([broker])
    configs = {key: value for *_, entries in response.resources for key, value, *_ in entries}
    intended = int(configs.get(_OFFSETS_REPLICAS) or SAFE_REPLICAS)
    return min(SAFE_REPLICAS, max(intended, len(broker_ids)))


async def create_topics(
    admin: AIOKafkaAdminClient, specs: Sequence[TopicSpec], replication: int
) -> None:
    """Create topics, without settings that the cluster refuses. Raises if any topic fails."""
    preferred = {spec: preferred_configs(replication) | spec.erasure_configs() for spec in specs}
    failures = await _create(admin, preferred, replication)
    if refused := [spec for spec, error in failures if isinstance(error, _REFUSED_SETTING)]:
        # Hosted clusters fix some settings and cap others. Each is tried alone, since their
        # errors have no common form. A worker then checks what the cluster chose instead.
        settings = {pair for spec, _ in failures for pair in preferred[spec].items()}
        accepted = set()
        for key, value in sorted(settings):
            if await _create(admin, {refused[0]: {key: value}}, replication, validate_only=True):
                log.info("the cluster refuses %s=%s, so its own value is used", key, value)
            else:
                accepted.add((key, value))
        allowed = {spec: dict(preferred[spec].items() & accepted) for spec, _ in failures}
        failures = await _create(admin, allowed, replication)
    for spec, error in failures:
        if isinstance(error, errors.TopicAuthorizationFailedError):
            raise errors.TopicAuthorizationFailedError(spec.name)
        if isinstance(error, errors.InvalidReplicationFactorError):
            raise Unavailable(
                f"cannot create {spec.name} with {replication} replicas yet: {error}. Start the "
                "other brokers, or set `replication` if the cluster has no more"
            )
        if error.retriable:
            raise Unavailable(f"cannot create {spec.name} yet: {error}")
        raise InvalidSettings(f"cannot create {spec.name}: {error}")


async def _create(
    admin: AIOKafkaAdminClient,
    topics: Mapping[TopicSpec, dict[str, str]],
    replication: int,
    *,
    validate_only: bool = False,
) -> list[tuple[TopicSpec, errors.KafkaError]]:
    """Create topics with their extra settings, and return the failures. A topic may exist."""
    by_name = {spec.name: spec for spec in topics}
    new = [
        NewTopic(spec.name, spec.partitions, replication, None, spec.configs() | extra)
        for spec, extra in topics.items()
    ]
    response = await admin.create_topics(new, validate_only=validate_only)
    return [
        (by_name[name], errors.for_code(code)(*detail))
        for name, code, *detail in response.topic_errors
        if code and code != errors.TopicAlreadyExistsError.errno
    ]


async def read_configs(
    admin: AIOKafkaAdminClient, topics: Sequence[str]
) -> dict[str, dict[str, str]]:
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
    configs = {}
    for response in await admin.describe_configs(resources):
        for code, _, _, name, entries in response.resources:
            if code == errors.TopicAuthorizationFailedError.errno:
                raise InvalidSettings(f"this user lacks DescribeConfigs on {name}; {SEE_ACLS}")
            if code:
                raise errors.for_code(code)(name)
            configs[name] = {key: value for key, value, *_ in entries}
    return configs
