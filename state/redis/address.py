"""Parses a `redis` setting that names Sentinels, which know the current primary."""

from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

_SENTINEL_PORT = 26379


class SentinelAddress(NamedTuple):
    sentinels: list[tuple[str, int]]
    #: The name under which the Sentinels know the primary.
    service: str
    #: Arguments of redis-py, for the Sentinels and for the primary.
    sentinel_options: dict[str, Any]
    primary_options: dict[str, Any]


def sentinel_address(url: str) -> SentinelAddress | None:
    """Return None if `url` names a single server. Raises `ValueError` if it is malformed.

    The form is `redis[s]+sentinel://[user:password@]host[:port],.../name[/db][?options]`.
    """
    scheme, is_sentinel, rest = url.partition("+sentinel://")
    if not is_sentinel:
        return None
    location, _, query = rest.partition("?")
    authority, _, path = location.partition("/")
    credentials, at, hosts = authority.rpartition("@")
    service, _, database = path.partition("/")
    servers = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinels = [(s.hostname, s.port or _SENTINEL_PORT) for s in servers if s.hostname]
    if not service or len(sentinels) < len(servers) or scheme not in ("redis", "rediss"):
        raise ValueError("not a Sentinel URL")

    primary = parse_url(f"redis://{credentials}{at}/{database}?{query}")  # type: ignore[no-untyped-call]
    primary["ssl"] = scheme == "rediss"
    sentinel = {name: value for name, value in primary.items() if name.startswith("ssl")}
    sentinel["username"] = primary.pop("sentinel_username", None)
    sentinel["password"] = primary.pop("sentinel_password", None)
    return SentinelAddress(sentinels, unquote(service), sentinel, primary)
