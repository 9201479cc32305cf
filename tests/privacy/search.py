"""Looking for marker strings in everything that a store has, as bytes and decoded."""

import gzip
import sqlite3
from contextlib import closing, suppress
from typing import Any

import duckdb
from aiokafka.record.memory_records import MemoryRecords

from daimon.schemas.errors import StageFailed
from daimon.streams.journal import wire

_anything = wire.BodyDecoder(Any)


def _opened(value):
    """A value, and what it holds if it is one of our compressed records."""
    with suppress(StageFailed):
        return repr(value) + repr(_anything.read(wire.envelope(value, "")))
    return repr(value)


def contents_of_folder(folder):
    """Pairs of a place and its text."""
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        with suppress(FileNotFoundError, duckdb.IOException):  # A worker has just deleted it.
            name = str(path.relative_to(folder))
            yield name, path.read_bytes().decode("latin-1")
            if path.suffix == ".parquet":
                yield (
                    name,
                    repr(duckdb.connect().execute("FROM read_parquet(?)", [str(path)]).fetchall()),
                )
            elif path.suffix == ".gz":
                yield name, gzip.decompress(path.read_bytes()).decode()
            elif path.name == "daimon.sqlite":
                with closing(sqlite3.connect(path)) as store:
                    for (record,) in store.execute("SELECT record FROM journal"):
                        yield "the journal", _opened(record)


def contents_of_fleet(fleet):
    """With every segment that the broker still has on its disk, readable through Kafka or not."""
    yield from contents_of_folder(fleet.data)
    for path in fleet.stack.folder.glob(f"kafka-data/{fleet.prefix}.*/*.log*"):
        topic = path.parent.name.rpartition("-")[0].removeprefix(f"{fleet.prefix}.")
        with suppress(FileNotFoundError):
            segment = path.read_bytes()
            yield topic, segment.decode("latin-1")
            batches = MemoryRecords(segment)
            while batches.has_next():
                yield from ((topic, _opened(each.value)) for each in batches.next_batch())
    with fleet.stack.open_redis() as redis:
        for key in redis.scan_iter(f"{fleet.prefix}:*"):
            read = {b"hash": redis.hgetall, b"string": redis.get, b"set": redis.smembers}
            yield "Redis", repr(read.get(redis.type(key), redis.dump)(key))


def places_of(markers, contents):
    """By each marker that is found, where."""
    found = {}
    for place, text in contents:
        for marker in markers:
            if marker in text:
                found.setdefault(marker, set()).add(place)
    return found
