"""Keeping out other machines, and web pages open on this one."""

import re
from collections.abc import Mapping, Sequence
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
        # `has_file` comes first so that it is latched before anything is served.
        has_keys = keyring.has_file and keyring.all()
        if outside and not has_keys:
            raise InvalidSettings(
                f"{outside[0]!r} can be reached from other machines, and there are no keys in "
                f"{keyring.path}; make one with `daimon keys add`"
            )

    def check(self, headers: Mapping[str, str], *, is_public: bool = False) -> None:
        """Refuse a request for an unknown host, or one that a page of another origin caused.

        `headers` has lower-case names. A link may be followed from anywhere to a path that
        `is_public`, meaning that it reveals and changes nothing.
        """
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        match = _HOST.fullmatch(host)
        if not match or not self._answers_to(match[1] or match[2]):
            raise Refusal(421, f"Host is {host!r:.100}; to answer to it, use --allow-host")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, f"Origin is {origin!r:.100}; no other site's page may call this")
        # Images, scripts and links send no Origin. "same-site" includes other ports of this host,
        # "none" is the user's own navigation, and clients other than browsers send no such header.
        site = headers.get("sec-fetch-site", "none")
        is_link = headers.get("sec-fetch-dest") == "document"
        if site not in ("same-origin", "none") and not (is_public and is_link):
            raise Refusal(
                403, f"Sec-Fetch-Site is {site!r:.100}; no other site's page may call this"
            )

    def _answers_to(self, name: str) -> bool:
        # DNS rebinding needs a name, so a bare address is safe wherever it can get through.
        return _is_loopback(name) or name in self._names or (self._exposed and bool(_address(name)))
