"""Reading what a release was frozen with."""

import lzma
import math
import shutil
from functools import cache
from pathlib import Path

from msgspec import msgpack

from daimon.streams.journal import wire

V1 = Path(__file__).with_name("v1")
V2 = Path(__file__).with_name("v2")

#: A fleet knows its own stores by these two, so a frozen one is restored under them.
CLUSTER_ID = "DaimonFrozenFleetTestA"
PREFIX = "frozen"
#: The subscriber group of each frozen store.
GROUP = "auditors"


@cache
def fleet():
    """`topics` has each topic's keys and values, and `redis` each key's, without the prefix."""
    return msgpack.decode(lzma.decompress((V1 / "fleet.msgpack.xz").read_bytes()))


def values(topic):
    return [value for _, value in fleet()["topics"][topic]]


def batches(topic, kind):
    reader = wire.Reader(list[kind])
    return [reader.read(wire.envelope(record, "a fixture")) for record in values(topic)]


def items(topic, kind):
    return [item for batch in batches(topic, kind) for item in batch]


def unpack(name, folder):
    shutil.unpack_archive(V1 / f"{name}.tar.xz", folder, filter="data")
    return folder


def difference(pinned, found, path=""):
    """Where `found` first departs from `pinned`, or None. A mapping may have gained keys.

    Floats may differ in their last digits, as `exp` and `log` do between platforms.
    """
    if isinstance(pinned, dict) and isinstance(found, dict):
        pairs = ((key, value, found.get(key, "<missing>")) for key, value in pinned.items())
    elif isinstance(pinned, list | tuple) and isinstance(found, list | tuple):
        pairs = zip(range(len(pinned) + 1), [*pinned, "<end>"], [*found, "<end>"], strict=False)
    elif isinstance(pinned, float) and isinstance(found, float):
        is_close = math.isclose(pinned, found, rel_tol=1e-9, abs_tol=1e-12)
        return None if is_close else f"{path}: {pinned!r} is now {found!r}"
    else:
        return None if pinned == found else f"{path}: {pinned!r:.300} is now {found!r:.300}"
    differences = (difference(was, now, f"{path}/{key}") for key, was, now in pairs)
    return next(filter(None, differences), None)
