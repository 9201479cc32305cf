"""Connections that follow the primary when Redis fails over.

A failover moves a host name, or what the Sentinels answer, but an open connection stays with the
old primary if that lives on as a replica. It then refuses writes, and its reads may be ever older.
So these clients drop their connections when a write is refused, and, since a reader is never
refused, when the server says that it is a replica. New connections find the new primary.
"""

import asyncio
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from daimon.schemas.errors import InvalidSettings
from daimon.state.redis.address import sentinel_address

_ASK_ROLE_EVERY_S = 1.0
_COMMAND_S = 30.0

_Options = dict[str, Any]
C = TypeVar("C", "_AsyncClient", "_SyncClient")


class _RoleCheck:
    """Limits how often a client asks for the server's role.

    Clients ask with HELLO, which needs no permission, but which old servers and some proxies lack.
    """

    _due_s = 0.0

    def _role_is_due(self) -> bool:
        now_s = time.monotonic()
        if now_s < self._due_s:
            return False
        self._due_s = now_s + _ASK_ROLE_EVERY_S
        return True


class _AsyncClient(_RoleCheck, redis.asyncio.Redis):  # type: ignore[misc]
    sentinels: Sequence[redis.asyncio.Redis] = ()

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        execute: Any = super().execute_command
        try:
            # This replaces `socket_timeout`, for which redis-py starts a task at each command.
            async with asyncio.timeout(_COMMAND_S):
                if self._role_is_due():
                    with suppress(redis.ResponseError):
                        if b"replica" in await execute("HELLO", 2):
                            await self.connection_pool.disconnect(inuse_connections=False)
                return await execute(*args, **options)
        except TimeoutError:
            raise redis.TimeoutError(f"no answer in {_COMMAND_S:g} s") from None

    async def parse_response(self, connection: Any, command_name: Any, **options: Any) -> Any:
        try:
            return await super().parse_response(connection, command_name, **options)
        except redis.ReadOnlyError as error:
            await self.connection_pool.disconnect(inuse_connections=False)
            # On this error redis-py drops the connection in use too, and tries once more.
            raise redis.ConnectionError(
                "the server is a replica; `redis` must name the primary, or its Sentinels"
            ) from error

    async def aclose(self, close_connection_pool: bool | None = None) -> None:
        await super().aclose(close_connection_pool)
        for sentinel in self.sentinels:
            await sentinel.aclose()


class _SyncClient(_RoleCheck, redis.Redis):
    sentinels: Sequence[redis.Redis] = ()

    def execute_command(self, *args: Any, **options: Any) -> Any:
        execute: Any = super().execute_command
        if self._role_is_due():
            with suppress(redis.ResponseError):
                if b"replica" in execute("HELLO", 2):
                    self.connection_pool.disconnect(inuse_connections=False)
        return execute(*args, **options)

    def close(self) -> None:
        super().close()
        for sentinel in self.sentinels:
            sentinel.close()


def connect_redis(url: str) -> redis.asyncio.Redis:
    """Make a client for workers and commands, which can afford to wait and retry once."""
    options = _options(connect_s=5, read_s=None, retry=AsyncRetry(NoBackoff(), 1))
    for_sentinels = _options(connect_s=2, read_s=2, retry=AsyncRetry(NoBackoff(), 0))
    return _connect(url, _AsyncClient, redis.asyncio.Sentinel, options, for_sentinels)


def connect_reader(url: str, timeout_s: float) -> redis.Redis:
    """Make a client for reading advice, whose calls give up after about `timeout_s`."""
    # A call may have to connect and then read, so each step gets half of the time.
    half_s = timeout_s / 2
    options = _options(connect_s=half_s, read_s=half_s, retry=Retry(NoBackoff(), 0))
    # The Sentinels are asked in turn, so they share the time for connecting.
    share_s = half_s / (url.count(",") + 1)
    for_sentinels = _options(connect_s=share_s, read_s=share_s, retry=Retry(NoBackoff(), 0))
    return _connect(url, _SyncClient, redis.Sentinel, options, for_sentinels)


def _options(*, connect_s: float, read_s: float | None, retry: Retry | AsyncRetry) -> _Options:
    return {
        "socket_connect_timeout": connect_s,
        "socket_timeout": read_s,
        "retry": retry,
        "protocol": 2,
        # Callers bound their own concurrency. A full pool would be taken for an outage.
        "max_connections": sys.maxsize,
    }


def _connect(
    url: str, client_type: type[C], sentinel_type: Any, options: _Options, for_sentinels: _Options
) -> C:
    """Build a sync or an async client. redis-py builds them alike, but they share no type."""
    try:
        address = sentinel_address(url)
        if address is None:
            return cast(C, client_type.from_url(url, **options))
    except ValueError:
        raise InvalidSettings(  # The URL is not quoted, since it can hold a password.
            "`redis` must be a URL such as redis://127.0.0.1:6379, or "
            "redis+sentinel://host1:26379,host2:26379/name"
        ) from None
    finder = sentinel_type(
        address.sentinels, sentinel_kwargs=for_sentinels | address.sentinel_options
    )
    client = finder.master_for(address.service, client_type, **options | address.primary_options)
    client.sentinels = list(finder.sentinels)
    return cast(C, client)
