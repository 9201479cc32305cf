"""A stage's checkpoint for one partition in Redis, behind a fence.

Every write is one script that first compares a stamp: the owner's random token and its count of
commits. Another token means that the partition has moved on; an older count, that Redis went
back in time and a delta on top would hide the hole.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from struct import Struct
from uuid import uuid4

import msgspec
from redis.asyncio import Redis

from daimon.schemas.checkpoint import Checkpoint, StreamPosition
from daimon.schemas.errors import Fenced
from daimon.state.redis.keys import Keys
from daimon.state.together import Together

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
#: Commits share a script up to this size. Redis does nothing else while it runs one.
_SHARED_BYTES = 1024 * 1024
#: Lua's `unpack` fails at about 8,000 values.
_CHUNK = 1_000

#: An owner checks its fence before it folds or sends, if it has not done so for this long.
VERIFY_EVERY_S = 1.0

Command = tuple[str | bytes, ...]
_Arguments = tuple[str | memoryview, ...]
_header = Struct(">BI").pack
_ARRAY = 0xDD
_STRING = 0xDB


async def check_versions(
    redis: Redis, keys: Keys, stages: Iterable[str], partition: int = 0
) -> None:
    """Refuse a fleet that a later release has run. Its workers mark each checkpoint they claim."""
    for stage in stages:
        if stored := await redis.hget(keys.task(stage, partition), "position"):
            position = msgspec.json.decode(stored, type=StreamPosition)
            position.check_versions(f"the checkpoint of {stage} partition {partition} in Redis")


async def stopped_at(redis: Redis, keys: Keys, stage: str, partition: int) -> str | None:
    """The record that the stage failed at, unless it has committed since."""
    origin = await redis.hget(keys.task(stage, partition), "stopped_at")
    return origin.decode() if isinstance(origin, bytes) else None


async def make_owners_reload(redis: Redis, keys: Iterable[str]) -> None:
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
    while chunk := list(islice(rest, _CHUNK)):
        if pairs := [part for key, value in chunk if value is not None for part in (key, value)]:
            yield (*put, *pairs)
        if dropped := [key for key, value in chunk if value is None]:
            yield (*drop, *dropped)


class Committer:
    """Runs a worker's commits. Those that come together share a script, but not a fence."""

    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self._script = redis.register_script(_COMMIT)
        self._together = Together(self._run_all, _SHARED_BYTES)

    async def run(self, key: str, before: str, after: str, commands: Sequence[Command]) -> bool:
        """False, with nothing written, unless the stamp at `key` is `before`."""
        packed = [_pack(command) for command in commands]
        arguments: _Arguments = (before, after, str(len(packed)), *packed)
        return bool(await self._together.ask((key, arguments), sum(map(len, packed))))

    async def _run_all(self, commits: list[tuple[str, _Arguments]]) -> list[int]:
        keys = [key for key, _ in commits]
        return list(await self._script(keys, [each for _, own in commits for each in own]))


class CheckpointStore:
    def __init__(self, committer: Committer, keys: Keys, stage: str, partition: int) -> None:
        self._committer = committer
        self._redis = committer.redis
        self._keys = keys
        self._partition = partition
        self._stage = stage
        self._task = keys.task(stage, partition)
        self._tables = keys.tables(stage, partition)
        self._token = uuid4().hex
        self._commits = 0

    @property
    def _stamp(self) -> str:
        return f"{self._token}:{self._commits}"

    async def claim(self) -> Checkpoint | None:
        """Fence off every earlier owner, and load what the last one committed."""
        await check_versions(self._redis, self._keys, [self._stage], self._partition)
        # On one connection: after a failover the pool can hold some to the old primary too, and
        # state that was read there would pass for what this claim has fenced.
        async with self._redis.client() as redis:
            await redis.hset(self._task, "stamp", self._stamp)
            position = await redis.hget(self._task, "position")
            if position is None:
                return None
            scan = redis.hscan_iter(self._tables, count=_CHUNK)
            tables = {key.decode(): value async for key, value in scan}
            await self._check_stamp(redis)  # Or the scan may have seen two owners' states.
        return Checkpoint(msgspec.json.decode(position, type=StreamPosition), tables)

    async def verify(self) -> None:
        await self._check_stamp(self._redis)

    async def _check_stamp(self, redis: Redis) -> None:
        if await redis.hget(self._task, "stamp") != self._stamp.encode():
            raise self._fenced()

    async def commit(
        self,
        position: StreamPosition,
        changes: Mapping[str, bytes | None],
        views: Mapping[str, bytes | None] | None = None,
    ) -> None:
        await self._run(
            *_writes(changes, ("HSET", self._tables), ("HDEL", self._tables)),
            *self._view_writes(views or {}),
            ("HSET", self._task, "position", msgspec.json.encode(position)),
            ("HDEL", self._task, "stopped_at"),
        )

    async def note_failure(self, origin: str) -> None:
        await self._run(("HSET", self._task, "stopped_at", origin))

    async def replace(self, checkpoint: Checkpoint) -> None:
        """Store a whole state in steps. With no position meanwhile, a part is never loaded."""
        await self._run(("HDEL", self._task, "position"), ("UNLINK", self._tables))
        for command in _writes(checkpoint.tables, ("HSET", self._tables), ()):
            await self._run(command)
        await self.commit(checkpoint.position, {})

    async def withdraw(self, names: Iterable[str]) -> None:
        """Take views away from readers, since they are known to be old."""
        await self._run(("HDEL", self._keys.ready(self._stage), str(self._partition)))
        for command in self._view_writes(dict.fromkeys(names)):
            await self._run(command)

    async def offer(self, views: Mapping[str, bytes | None], partitions: int) -> None:
        """Give readers all of this partition's views."""
        for command in self._view_writes(views):
            await self._run(command)
        ready = self._keys.ready(self._stage)
        await self._run(("HSET", ready, str(self._partition), str(partitions)))

    def _view_writes(self, views: Mapping[str, bytes | None]) -> Iterator[Command]:
        keyed = {self._keys.view(name): value for name, value in views.items()}
        return _writes(keyed, ("MSET",), ("UNLINK",))

    async def _run(self, *commands: Command) -> None:
        before = self._stamp
        self._commits += 1
        if not await self._committer.run(self._task, before, self._stamp, commands):
            raise self._fenced()

    def _fenced(self) -> Fenced:
        return Fenced(f"{self._task} has another owner, or Redis lost writes")
