"""Credentials: who may touch which clades, and how often.

Every caller needs one. Keys are stored as hashes in the keys file. Until that file exists, the
server accepts its token instead: a key to the whole fleet, whose secret is kept in the data folder
so that every start can print it.
"""

import hashlib
import os
import re
import secrets
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from daimon.client.verb import Access
from daimon.schemas.errors import InvalidInput, InvalidSettings, Unavailable
from daimon.schemas.events import CladeName, clade_of
from daimon.schemas.parsing import explain
from daimon.state import files

FILE_NAME = "keys.json"
TOKEN_FILE_NAME = "token"

_SECRET = re.compile(rb"dmn_[\w-]{43}")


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


def _new_secret() -> str:
    return f"dmn_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Exclude other writers of `path`. An `OSError` in the block becomes `InvalidSettings`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = files.lock(path.with_name(f"{path.name}.lock"), wait_s=5)
        if lock is None:
            raise Unavailable(f"another process is changing {path}")
        with lock:
            yield
    except OSError as error:
        raise InvalidSettings(f"cannot write {path}: {error.strerror}") from None


def _write(path: Path, content: bytes) -> None:
    """Replace `path` atomically, keeping its mode. A new file is 0600 from its first byte."""
    descriptor, name = tempfile.mkstemp(suffix=".tmp", dir=path.parent)
    staged = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        files.sync(staged)
        if path.exists():
            staged.chmod(path.stat().st_mode)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def _read_token(path: Path) -> str:
    try:
        mode, content = stat.S_IMODE(path.stat().st_mode), path.read_bytes().strip()
    except OSError as error:
        raise InvalidSettings(f"cannot read the token in {path}: {error.strerror}") from None
    remedy = "delete it to get a new token, or make a key with `daimon keys add`"
    if not _SECRET.fullmatch(content):
        raise InvalidSettings(f"{path} is empty or damaged; {remedy}")
    if mode & 0o077:
        raise InvalidSettings(
            f"{path} has mode {mode:04o}, not 0600, so other users may know the token; {remedy}"
        )
    return content.decode()


class Keyring:
    """The keys in one file, read again whenever it changes, or else the server's token."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_file = False
        self._token: dict[str, Key] = {}
        self._cached: tuple[bytes, dict[str, Key]] = (b"[]", {})

    @property
    def has_file(self) -> bool:
        """Stays true once the file has been seen, so deleting it does not revive the token."""
        self._has_file = self._has_file or self.path.exists()
        return self._has_file

    def load_token(self, folder: Path) -> str | None:
        """Accept the token in `folder`, creating it if need be. None if there is a keys file.

        Servers that start together get the same token. Raises `InvalidSettings` if its file is
        damaged or open to other users.
        """
        if self.has_file:
            return None
        path = folder / TOKEN_FILE_NAME
        with _locked(path):
            if not path.exists():
                _write(path, f"{_new_secret()}\n".encode())
        secret = _read_token(path)
        # Stream groups and request ids are stored under the key's name, so it must not change.
        key = Key("local", None, "read-write", None, _digest(secret))
        self._token = {key.sha256: key}
        return secret

    def all(self) -> list[Key]:
        return list(self._read().values())

    def find(self, secret: str) -> Key | None:
        return (self._read() if self.has_file else self._token).get(_digest(secret))

    def add(self, name: str, clades: list[str] | None, access: Access, quota: int) -> str:
        """Returns the secret, which is kept nowhere."""
        secret = _new_secret()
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
        with _locked(self.path):
            keys = {key.name: key for key in self.all()}
            yield keys
            content = msgspec.json.format(msgspec.json.encode(list(keys.values())))
            _write(self.path, content + b"\n")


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
