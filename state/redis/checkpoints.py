"""A task's checkpoint, views and lease in Redis, behind a fence.

A task's hash holds a stamp: its owner's random token and a count of that owner's commits. `claim`
overwrites the stamp. Every later write is a Lua script that first compares the stamp, and writes
nothing if it differs. Another token means that the partition has a new owner. An older count means
that Redis has lost writes, so a delta would corrupt the checkpoint. Both raise `Fenced`.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import inf
from struct import Struct
from uuid import uuid4

import msgspec
from redis.asyncio import Redis

from daimon.schemas.checkpoint import Checkpoint, PartitionCounts, StreamPosition
from daimon.schemas.errors import Fenced
from daimon.state.redis.keys import Keys

# The script is never left half done: Redis refuses a script for lack of memory only before its
# first write. A retry finds the new stamp and writes nothing. For each key, ARGV has the old stamp,
# the new stamp, the number of commands, and the packed commands.
_COMMIT = """
local function commit(key, at)
    local found = redis.call('HGET', key, 'stamp')
    if found == ARGV[at + 1] then return 1 end
    if found ~= ARGV[at] then return 0 end
    redis.call('HSET', key, 'stamp', ARGV[at + 1])
    for n = 1, ARGV[at + 2] do redis.call(unpack(cmsgpack.unpack(ARGV[at + 2 + n]))) end
    return 1
end
local results, at = {}, 1
for n, key in ipairs(KEYS) do
    results[n] = commit(key, at)
    at = at + 3 + ARGV[at + 2]
end
return results
"""
#: Lua's `unpack` fails at about 8,000 values.
_COMMAND_KEYS = 1_000

#: An owner checks its fence before it sends to Kafka, unless it has done so this recently.
VERIFY_EVERY_S = 1.0

Command = tuple[str | bytes, ...]
_header = Struct(">BI").pack
_ARRAY = 0xDD
_STRING = 0xDB
#: A field in the task's hash while its position may be ahead of the views that readers see.
WITHHELD = "withheld"


async def read_position(redis: Redis, key: str) -> StreamPosition | None:
    stored = await redis.hget(key, "position")
    return msgspec.json.decode(stored, type=StreamPosition) if stored else None


async def _read_tables(redis: Redis, key: str) -> dict[str, bytes]:
    return {field.decode(): row async for field, row in redis.hscan_iter(key, count=_COMMAND_KEYS)}


async def check_versions(
    redis: Redis, keys: Keys, tasks: Iterable[str], partition: int = 0
) -> None:
    """Raise if a later release has written any of these tasks' checkpoints."""
    for task in tasks:
        if position := await read_position(redis, keys.task(task, partition)):
            position.check_versions(f"the checkpoint of {task} partition {partition} in Redis")


async def stopped_at(redis: Redis, key: str, stage: str) -> str | None:
    """Return the origin of the record that `stage` failed at, unless the task committed since."""
    value = await redis.hget(key, "stopped_at")
    failed, _, origin = value.decode().partition(" ") if isinstance(value, bytes) else ("", "", "")
    return origin if failed == stage else None


async def fence_owners(redis: Redis, keys: Iterable[str]) -> None:
    """Fence the owners of these tasks, and wait until each must check its fence before sending."""
    for key in keys:
        await redis.hdel(key, "stamp")
    await asyncio.sleep(VERIFY_EVERY_S)


def _pack(command: Command) -> memoryview:
    """Encode a command as one argument, since redis-py spends microseconds on each argument.

    redis-py does not copy a memoryview. The MessagePack is written by hand because libraries encode
    bytes as `bin`, and Lua's decoder knows only `str`.
    """
    packed = bytearray(_header(_ARRAY, len(command)))
    for part in command:
        raw = part.encode() if isinstance(part, str) else part
        packed += _header(_STRING, len(raw))
        packed += raw
    return memoryview(packed)


def _batched_commands(
    values: Mapping[str, bytes | None], put: Command, drop: Command
) -> Iterator[Command]:
    items = iter(values.items())
    while chunk := list(islice(items, _COMMAND_KEYS)):
        if pairs := [part for key, value in chunk if value is not None for part in (key, value)]:
            yield (*put, *pairs)
        if dropped := [key for key, value in chunk if value is None]:
            yield (*drop, *dropped)


class Committer:
    """Runs commit scripts one at a time, since each expects the stamps that the last one left."""

    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self._script = redis.register_script(_COMMIT)
        self._lock = asyncio.Lock()

    async def run(
        self, writes: "Mapping[CheckpointStore, Sequence[Command]]"
    ) -> "dict[CheckpointStore, Fenced]":
        """Run each store's commands behind its own fence, all in one script.

        Returns an error for each store that was fenced. The commands of those stores did not run.
        """
        if not writes:
            return {}
        async with self._lock:
            arguments: list[str | int | memoryview] = []
            for store, commands in writes.items():
                before = store.stamp
                store.commits += 1
                arguments += (before, store.stamp, len(commands), *map(_pack, commands))
            sent_s = time.monotonic()
            results = await self._script([store.key for store in writes], arguments)
        fenced = {}
        for store, has_run in zip(writes, results, strict=True):
            if has_run:
                store.verified_s = sent_s
            else:
                fenced[store] = store.fenced()
        return fenced


class CheckpointStore:
    """One owner's claim on a task's keys. The `*_commands` methods only build input for `run`."""

    def __init__(self, committer: Committer, keys: Keys, task: str, partition: int) -> None:
        self._committer = committer
        self._redis = committer.redis
        self._keys = keys
        self._partition = partition
        self._task = task
        self.key = keys.task(task, partition)
        self._tables = keys.tables(task, partition)
        self._token = uuid4().hex
        self.commits = 0
        #: When the fence was last known to hold.
        self.verified_s = -inf

    @property
    def stamp(self) -> str:
        return f"{self._token}:{self.commits}"

    @property
    def needs_verifying(self) -> bool:
        return time.monotonic() - self.verified_s >= VERIFY_EVERY_S

    async def claim(self, *flags: str) -> Checkpoint | None:
        """Fence every earlier owner, set the hash fields `flags`, and load the last checkpoint."""
        await check_versions(self._redis, self._keys, [self._task], self._partition)
        # Use one connection. After a failover the pool can also hold connections to the old
        # primary, and state read from there would not be covered by this claim.
        async with self._redis.client() as redis:
            await redis.hset(self.key, "stamp", self.stamp, dict.fromkeys(flags, 1))
            position = await read_position(redis, self.key)
            if position is None:
                return None
            tables = await _read_tables(redis, self._tables)
            if await redis.hget(self.key, "stamp") != self.stamp.encode():
                raise self.fenced()  # The scan may have seen two owners' states.
        return Checkpoint(position, tables)

    async def run(self, *commands: Command) -> None:
        """Run `commands` or raise `Fenced`. With no commands, this only checks the fence."""
        for error in (await self._committer.run({self: commands})).values():
            raise error

    async def replace(self, checkpoint: Checkpoint) -> None:
        """Store a whole state in steps. The position goes last, so no partial state is loaded."""
        await self.run(("HDEL", self.key, "position"), ("UNLINK", self._tables))
        for command in _batched_commands(checkpoint.tables, ("HSET", self._tables), ()):
            await self.run(command)
        await self.run(*self.checkpoint_commands(checkpoint.position, {}))

    async def record_failure(self, stage: str, origin: str) -> None:
        await self.run(("HSET", self.key, "stopped_at", f"{stage} {origin}"))

    def checkpoint_commands(
        self, position: StreamPosition, changes: Mapping[str, bytes | None]
    ) -> list[Command]:
        return [
            *_batched_commands(changes, ("HSET", self._tables), ("HDEL", self._tables)),
            ("HSET", self.key, "position", msgspec.json.encode(position)),
            ("HDEL", self.key, "stopped_at"),
        ]

    def view_commands(self, views: Mapping[str, bytes | None]) -> list[Command]:
        keyed = {self._keys.view(name): value for name, value in views.items()}
        return list(_batched_commands(keyed, ("MSET",), ("UNLINK",)))

    def lease_commands(self, valid_s: float, counts: PartitionCounts) -> list[Command]:
        """Tell readers that the task is up to date for `valid_s` more, if that is 1 ms or more."""
        key = self._keys.lease(self._task, self._partition)
        if valid_s < 0.001:
            return []
        return [("PSETEX", key, str(int(valid_s * 1_000)), msgspec.json.encode(counts))]

    def fenced(self) -> Fenced:
        return Fenced(f"{self.key} has another owner, or Redis lost writes")


async def read_checkpoint(redis: Redis, keys: Keys, task: str, partition: int) -> Checkpoint | None:
    """Read a checkpoint without fencing its owner. Returns None if the owner commits meanwhile."""
    key = keys.task(task, partition)
    position = await read_position(redis, key)
    tables = await _read_tables(redis, keys.tables(task, partition))
    if position is None or position != await read_position(redis, key):
        return None
    return Checkpoint(position, tables)


async def retire_stage_checkpoints(
    redis: Redis, keys: Keys, stages: Iterable[str], partition: int, history: str
) -> None:
    """Drop the checkpoint that releases before 0.3 kept for each stage, and stop its owner.

    An empty position in the current format stays, which those releases refuse to load.
    """
    owned = [stage for stage in stages if await redis.hexists(keys.task(stage, partition), "stamp")]
    transaction = redis.pipeline()
    for stage in owned:
        key = keys.task(stage, partition)
        transaction.hset(key, "position", msgspec.json.encode(StreamPosition(history)))
        transaction.hdel(key, "stamp")
        transaction.unlink(keys.tables(stage, partition))
    if await transaction.execute():
        await asyncio.sleep(VERIFY_EVERY_S)  # A running owner must notice before the log is read.
