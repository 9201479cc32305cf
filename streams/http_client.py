"""Requests to an operator's own services: the webhook, and the provider of Kafka's tokens."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_TIMEOUT_S = 10.0
#: `post` raises these when it gets no answer. Their text can quote the URL or a proxy's password.
NO_ANSWER = (aiohttp.ClientError, TimeoutError, ValueError)


@asynccontextmanager
async def post(
    url: URL, data: bytes | Mapping[str, str], headers: Mapping[str, str]
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Goes through the proxy that the environment names for `url`, and follows no redirect."""
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S)) as session,
        session.post(
            url, data=data, headers=headers, proxy=_proxy_for(url), allow_redirects=False
        ) as response,
    ):
        yield response


def _proxy_for(url: URL) -> str | None:
    # aiohttp's `trust_env` is unsuitable. It ignores an `https://` proxy, and takes a login from
    # ~/.netrc, which would go to the webhook and break a request with an Authorization header.
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
