"""API keys: who may touch which clades, and how often. Only their hashes are stored."""

import hashlib
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from daimon.schemas.errors import InvalidInput, InvalidSettings, Unavailable
from daimon.schemas.events import CladeName, clade_of
from daimon.schemas.parsing import explain
from daimon.state import files

FILE_NAME = "keys.json"

Access = Literal["read", "write", "read-write"]


class Key(Struct, frozen=True, forbid_unknown_fields=True):
    """`clades` is None for the whole fleet. `quota` is in requests a minute, or None for any."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]{0,63}$(?!\n)")]
    clades: Annotated[tuple[CladeName, ...], Meta(min_length=1)] | None
    access: Access
    quota: Annotated[int, Meta(ge=1, le=10**9)] | None
    sha256: str

    def may(self, access: Access) -> bool:
        return self.access in (access, "read-write")

    def covers_clade(self, clade: str | None) -> bool:
        """None stands for all that is in no clade: lone golems, and the fleet as a whole."""
        return self.clades is None or clade in self.clades

    def covers(self, golem: str) -> bool:
        return self.covers_clade(clade_of(golem))


#: Every caller of a server that has no keys.
ANYONE = Key("local", None, "read-write", None, "")


def _digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class Keyring:
    """The keys in one file, read again whenever it changes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._required = False
        self._cached: tuple[bytes, dict[str, Key]] = (b"[]", {})

    @property
    def required(self) -> bool:
        """Once the file has been seen, neither emptying nor deleting it opens the server."""
        self._required = self._required or self.path.exists()
        return self._required

    def all(self) -> list[Key]:
        return list(self._read().values())

    def find(self, secret: str) -> Key | None:
        return self._read().get(_digest(secret)) if self.required else ANYONE

    def add(self, name: str, clades: list[str] | None, access: Access, quota: int) -> str:
        """Returns the secret, which is kept nowhere."""
        secret = f"dmn_{secrets.token_urlsafe(32)}"
        fields = {"name": name, "clades": clades, "access": access, "quota": quota}
        try:
            key = msgspec.convert(fields | {"sha256": _digest(secret)}, Key)
        except msgspec.ValidationError as error:
            raise InvalidInput(explain(str(error))) from None
        with self._editing() as keys:
            if keys.setdefault(name, key) is not key:
                raise InvalidInput(f"there is already a key named {name!r}; revoke it first")
        return secret

    def revoke(self, name: str) -> None:
        with self._editing() as keys:
            if keys.pop(name, None) is None:
                raise InvalidInput(f"there is no key named {name!r} in {self.path}")

    def _read(self) -> dict[str, Key]:
        try:
            content = self.path.read_bytes()
            cached = self._cached
            if content != cached[0]:
                keys = msgspec.json.decode(content, type=list[Key])
                cached = self._cached = (content, {key.sha256: key for key in keys})
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError, UnicodeError) as error:
            raise InvalidSettings(f"cannot read the keys in {self.path}: {error}") from None
        return cached[1]

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Key]]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = files.lock(self.path.with_name(f"{self.path.name}.lock"), wait_s=5)
            if lock is None:
                raise Unavailable(f"another process is changing {self.path}")
            with lock:
                keys = {key.name: key for key in self.all()}
                yield keys
                content = msgspec.json.format(msgspec.json.encode(list(keys.values())))
                staged = files.stage_file(self.path, content + b"\n")
                staged.chmod(self.path.stat().st_mode if self.path.exists() else 0o600)
                staged.replace(self.path)
        except OSError as error:
            raise InvalidSettings(f"cannot write {self.path}: {error.strerror}") from None


class Quotas:
    """A token bucket for each key: it holds one minute's quota and refills steadily."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}
        self._mutex = threading.Lock()

    def spend(self, key: Key, cost: int, now_s: float) -> float:
        """Returns 0 if it was spent, or else the seconds until it could be."""
        if key.quota is None:
            return 0.0
        per_second = key.quota / 60
        with self._mutex:
            left, then_s = self._buckets.get(key.sha256, (key.quota, now_s))
            left = min(key.quota, left + max(0.0, now_s - then_s) * per_second)
            if left < cost:
                return (cost - left) / per_second
            self._buckets[key.sha256] = (left - cost, now_s)
            return 0.0
