"""A task's checkpoint and views in Redis, behind a fence.

Every write is one script that first compares a stamp: the owner's random token and its count of
commits. Another token means that the partition has moved on; an older count, that Redis went
back in time and a delta on top would hide the hole.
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

# Only stamp checks come before the first write, and Redis refuses a script for want of memory
# only before its first write, so it is never left half done. Run twice, it writes once.
# For each key, ARGV has the stamps before and after, the number of commands, and those.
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

#: An owner checks its fence before it sends, if it has not done so for this long.
VERIFY_EVERY_S = 1.0

Command = tuple[str | bytes, ...]
_header = Struct(">BI").pack
_ARRAY = 0xDD
_STRING = 0xDB
#: A field that a task has while its position may be ahead of the views that readers see.
WITHHELD = "withheld"


async def check_versions(
    redis: Redis, keys: Keys, tasks: Iterable[str], partition: int = 0
) -> None:
    """Refuse a fleet that a later release has run. Its workers mark each checkpoint they claim."""
    for task in tasks:
        if stored := await redis.hget(keys.task(task, partition), "position"):
            position = msgspec.json.decode(stored, type=StreamPosition)
            position.check_versions(f"the checkpoint of {task} partition {partition} in Redis")


async def stopped_at(redis: Redis, key: str, stage: str) -> str | None:
    """The record that a stage of this task failed at, unless the task has committed since."""
    noted = await redis.hget(key, "stopped_at")
    failed, _, origin = noted.decode().partition(" ") if isinstance(noted, bytes) else ("", "", "")
    return origin if failed == stage else None


async def fence_owners(redis: Redis, keys: Iterable[str]) -> None:
    """Fence the owners of these tasks, and wait until none can go on without noticing."""
    for key in keys:
        await redis.hdel(key, "stamp")
    await asyncio.sleep(VERIFY_EVERY_S)


def _pack(command: Command) -> memoryview:
    """As one argument, since the client spends microseconds on each; and as a view, which it
    does not copy. It is MessagePack by hand, because Lua's reader knows strings and not the binary
    type that libraries give to bytes."""
    packed = bytearray(_header(_ARRAY, len(command)))
    for part in command:
        raw = part.encode() if isinstance(part, str) else part
        packed += _header(_STRING, len(raw))
        packed += raw
    return memoryview(packed)


def _writes(values: Mapping[str, bytes | None], put: Command, drop: Command) -> Iterator[Command]:
    rest = iter(values.items())
    while chunk := list(islice(rest, _COMMAND_KEYS)):
        if pairs := [part for key, value in chunk if value is not None for part in (key, value)]:
            yield (*put, *pairs)
        if dropped := [key for key, value in chunk if value is None]:
            yield (*drop, *dropped)


class Committer:
    """Runs scripts one at a time, since each must find the stamps that the last one left."""

    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self._script = redis.register_script(_COMMIT)
        self._lock = asyncio.Lock()

    async def run(
        self, writes: "Mapping[CheckpointStore, Sequence[Command]]"
    ) -> "dict[CheckpointStore, Fenced]":
        """Run each store's commands behind its own fence, all in one script.

        Gives the stores that were fenced, whose commands did not run.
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
    """One claim on one task's keys. The `*_commands` methods only build commands for `run`."""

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
        """Fence off every earlier owner, set the fields `flags`, and load the last commit."""
        await check_versions(self._redis, self._keys, [self._task], self._partition)
        # On one connection: after a failover the pool can hold some to the old primary too, and
        # state that was read there would pass for what this claim has fenced.
        async with self._redis.client() as redis:
            await redis.hset(self.key, "stamp", self.stamp, dict.fromkeys(flags, 1))
            position = await redis.hget(self.key, "position")
            if position is None:
                return None
            scan = redis.hscan_iter(self._tables, count=_COMMAND_KEYS)
            tables = {key.decode(): value async for key, value in scan}
            if await redis.hget(self.key, "stamp") != self.stamp.encode():
                raise self.fenced()  # The scan may have seen two owners' states.
        return Checkpoint(msgspec.json.decode(position, type=StreamPosition), tables)

    async def run(self, *commands: Command) -> None:
        """Raises `Fenced`. With no commands, it only checks the fence."""
        for error in (await self._committer.run({self: commands})).values():
            raise error

    async def replace(self, checkpoint: Checkpoint) -> None:
        """Store a whole state in steps. With no position meanwhile, a part is never loaded."""
        await self.run(("HDEL", self.key, "position"), ("UNLINK", self._tables))
        for command in _writes(checkpoint.tables, ("HSET", self._tables), ()):
            await self.run(command)
        await self.run(*self.checkpoint_commands(checkpoint.position, {}))

    async def record_failure(self, stage: str, origin: str) -> None:
        await self.run(("HSET", self.key, "stopped_at", f"{stage} {origin}"))

    def checkpoint_commands(
        self, position: StreamPosition, changes: Mapping[str, bytes | None]
    ) -> list[Command]:
        return [
            *_writes(changes, ("HSET", self._tables), ("HDEL", self._tables)),
            ("HSET", self.key, "position", msgspec.json.encode(position)),
            ("HDEL", self.key, "stopped_at"),
        ]

    def view_commands(self, views: Mapping[str, bytes | None]) -> list[Command]:
        keyed = {self._keys.view(name): value for name, value in views.items()}
        return list(_writes(keyed, ("MSET",), ("UNLINK",)))

    def lease_commands(self, valid_s: float, layout: PartitionCounts) -> list[Command]:
        """Tell readers that the task counts as up to date for `valid_s` more, if that is any."""
        key = self._keys.lease(self._task, self._partition)
        if valid_s < 0.001:
            return []
        return [("PSETEX", key, str(int(valid_s * 1_000)), msgspec.json.encode(layout))]

    def fenced(self) -> Fenced:
        return Fenced(f"{self.key} has another owner, or Redis lost writes")


async def read_checkpoint(redis: Redis, keys: Keys, task: str, partition: int) -> Checkpoint | None:
    """A task's checkpoint, without fencing its owner. None if that commits during the read."""
    key = keys.task(task, partition)
    position = await redis.hget(key, "position")
    scan = redis.hscan_iter(keys.tables(task, partition), count=_COMMAND_KEYS)
    tables = {field.decode(): value async for field, value in scan}
    if position is None or position != await redis.hget(key, "position"):
        return None
    return Checkpoint(msgspec.json.decode(position, type=StreamPosition), tables)


async def retire_stage_checkpoint(
    redis: Redis, keys: Keys, stage: str, partition: int, history: str
) -> bool:
    """Drop the checkpoint that a release before 0.3 kept for one stage, if there is one.

    An empty position of this format stays, which makes that release's workers stop. Returns
    whether there was one, in which case its owner may still be running.
    """
    key = keys.task(stage, partition)
    if had_owner := await redis.hexists(key, "stamp"):
        transaction = redis.pipeline()
        transaction.hset(key, "position", msgspec.json.encode(StreamPosition(history)))
        transaction.hdel(key, "stamp")
        transaction.unlink(keys.tables(stage, partition))
        await transaction.execute()
    return bool(had_owner)
