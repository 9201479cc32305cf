"""Tokens for signing in to Kafka with OAUTHBEARER: from a file, or from an identity provider."""

import asyncio
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from yarl import URL

from daimon.schemas.config import Config
from daimon.streams import http_client


class TokenUnavailable(KafkaConnectionError):  # type: ignore[misc]
    """This is a connection error, since any other error would end aiokafka's background tasks."""


class TokenRefused(TokenUnavailable):
    """The token cannot be had with these settings, so retrying will not help."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 0.0


class OAuthTokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka asks for a token at each new connection."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._token = ""
        self._renew_at_s = 0.0

    async def token(self) -> str:
        if path := self._config.kafka_token_file:
            return await _read(Path(path))
        if time.monotonic() >= self._renew_at_s:
            grant = await self._request()
            self._token = grant.access_token
            # Renew early, so that no connection starts with a token that is about to expire.
            self._renew_at_s = time.monotonic() + grant.expires_in / 2
        return self._token

    def extensions(self) -> dict[str, str]:
        pairs = self._config.kafka_token_extensions
        return dict(pair.split("=", 1) for pair in pairs.split(",")) if pairs else {}

    async def _request(self) -> _Grant:
        """The client credentials grant of RFC 6749, section 4.4."""
        config = self._config
        assert config.kafka_token_url and config.kafka_username and config.kafka_password
        form = {"grant_type": "client_credentials"}
        if config.kafka_token_scope:
            form["scope"] = config.kafka_token_scope
        client = f"{quote_plus(config.kafka_username)}:{quote_plus(config.kafka_password)}"
        headers = {"Authorization": f"Basic {b64encode(client.encode()).decode()}"}
        try:
            async with http_client.post(URL(config.kafka_token_url), form, headers) as response:
                body = await response.read()
        except http_client.NO_ANSWER as error:
            raise TokenUnavailable(
                f"`kafka_token_url` cannot be reached ({type(error).__name__})"
            ) from None
        if response.status >= 500 or response.status in (408, 429):
            raise TokenUnavailable(f"`kafka_token_url` answered {response.status}")
        try:
            return msgspec.json.decode(body, type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise TokenRefused(
                f"`kafka_token_url` answered {response.status} with no token; check it, "
                "`kafka_username`, `kafka_password` and `kafka_token_scope`"
            ) from None


async def _read(path: Path) -> str:
    """Read the file at every call, since its writer replaces the token before it expires."""
    try:
        return (await asyncio.to_thread(path.read_text)).strip()
    except (OSError, UnicodeDecodeError) as error:
        raise TokenRefused(f"cannot read `kafka_token_file`: {error}") from None
