"""Explains why Kafka refuses a client, which aiokafka reports as if the broker were down."""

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
    """Raise `InvalidSettings` if retrying cannot help, as with a wrong password."""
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
    """Detect a refused token, since aiokafka takes the broker's error challenge for success.

    The broker then answers the next request with an empty list of brokers, and disconnects.
    """
    if not (await connection.send(MetadataRequest([]))).brokers:
        raise errors.SaslAuthenticationFailed(
            "the token was refused; check its expiry, issuer, audience and scope"
        )


def explain(error: errors.KafkaError) -> str:
    if isinstance(error, errors.TopicAuthorizationFailedError):
        return f"this user is denied access to a topic ({error}); {SEE_ACLS}"
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return f"this user is denied access to a consumer group ({error}); {SEE_ACLS}"
    if isinstance(error, errors.ClusterAuthorizationFailedError):
        return f"this user may not write to any topic; {SEE_ACLS}"
    return str(error)
