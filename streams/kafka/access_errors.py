"""Saying why Kafka refuses us. aiokafka's errors do not tell that from a broker that is away."""

import ssl
from contextlib import suppress
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from daimon.schemas.errors import InvalidSettings
from daimon.streams.kafka.oauth import TokenRefused

SEE_ACLS = "docs/operations.md lists the ACLs that each kind of process needs"

_REFUSALS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    ssl.SSLCertVerificationError,
)


async def check_access(options: dict[str, Any]) -> None:
    """Raises `InvalidSettings` if waiting would not help, as with a wrong password."""
    settings = {name: value for name, value in options.items() if name != "bootstrap_servers"}
    if settings["security_protocol"] == "PLAINTEXT":
        return
    if tokens := settings.get("sasl_oauth_token_provider"):
        try:
            await tokens.token()
        except TokenRefused as error:
            raise InvalidSettings(f"cannot sign in to Kafka: {error.args[0]}") from None
    for host, port, _ in collect_hosts(options["bootstrap_servers"]):
        with suppress(errors.KafkaError, OSError):
            try:
                connection = await create_conn(host, port, request_timeout_ms=5_000, **settings)
                try:
                    if tokens:
                        await _confirm_token(connection)
                finally:
                    connection.close()
            except _REFUSALS as error:
                raise InvalidSettings(
                    f"cannot sign in to Kafka at {host}:{port}: {error}"
                ) from None


async def _confirm_token(connection: AIOKafkaConnection) -> None:
    """A broker answers a bad token with a challenge, which aiokafka takes for success. It shows
    only in the next request, which the broker answers with no brokers and then hangs up."""
    if not (await connection.send(MetadataRequest([]))).brokers:
        raise errors.SaslAuthenticationFailed(
            "the token was refused; check its expiry, issuer, audience and scope"
        )


def explain(error: errors.KafkaError) -> str:
    """What a client tells its caller."""
    if isinstance(error, errors.TopicAuthorizationFailedError):
        return f"this user is denied access to a topic ({error}); {SEE_ACLS}"
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return f"this user is denied access to a consumer group ({error}); {SEE_ACLS}"
    if isinstance(error, errors.ClusterAuthorizationFailedError):
        return f"this user may not write to any topic; {SEE_ACLS}"
    return str(error)
