"""Telling a broker that refuses us from one that is away: aiokafka raises the same for both."""

import ssl
from contextlib import suppress
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from daimon.schemas.errors import InvalidSettings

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
    for host, port, _ in collect_hosts(options["bootstrap_servers"]):
        with suppress(errors.KafkaError, OSError):
            try:
                (await create_conn(host, port, request_timeout_ms=5_000, **settings)).close()
            except _REFUSALS as error:
                raise InvalidSettings(
                    f"cannot sign in to Kafka at {host}:{port}: {error}"
                ) from None
