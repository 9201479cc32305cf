"""Keeping out other machines, and web pages open on this one."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address

from daimon.schemas.errors import InvalidSettings
from daimon.server.keys import Keyring
from daimon.server.routing import Refusal

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


class Guard:
    """For a server bound to `host` and also reached by `names`, as through a proxy."""

    def __init__(self, host: str, names: Sequence[str], keyring: Keyring) -> None:
        self._names = {name.lower() for name in (host, *names)}
        self._exposed = not _is_loopback(host.lower())
        outside = sorted(name for name in self._names if not _is_loopback(name))
        # `required` comes first so that it is latched before anything is served.
        has_keys = keyring.required and keyring.all()
        if outside and not has_keys:
            raise InvalidSettings(
                f"{outside[0]!r} can be reached from other machines, and there are no keys in "
                f"{keyring.path}; make one with `daimon keys add`"
            )

    def check(self, host: str, origin: str | None) -> None:
        """Takes the Host and Origin headers."""
        host = host.lower()
        match = _HOST.fullmatch(host)
        if not match or not self._answers_to(match[1] or match[2]):
            raise Refusal(421, f"Host is {host!r:.100}; to answer to it, use --allow-host")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, f"Origin is {origin!r:.100}; no other site's page may call this")

    def _answers_to(self, name: str) -> bool:
        # DNS rebinding needs a name, so a bare address is safe wherever it can get through.
        return _is_loopback(name) or name in self._names or (self._exposed and bool(_address(name)))
