"""Starts Daimon's processes with traps in them. The product itself has no test hooks.

A trap is a file named `task.step` that holds a signal. The first process to reach that step
takes the file and sends the signal to itself.
"""

import inspect
import multiprocessing
import os
import resource
import sys
import threading
import time
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import GroupAuthorizationFailedError

from daimon.cli import main
from daimon.processors.fold.dedup import HighWaterMarks
from daimon.processors.fold.stage import Stage
from daimon.state import files
from daimon.state.redis import checkpoints
from daimon.state.redis.checkpoints import CheckpointStore
from daimon.state.sqlite import SqliteStore
from daimon.state.warehouse.parts import PartWriter
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.kafka.log import LogPartition
from daimon.streams.kafka.producer import Producer
from daimon.streams.kafka.roles.affect.folds import AffectTask
from daimon.streams.kafka.roles.affect.pipeline import Pipeline
from daimon.streams.kafka.roles.materializer import MaterializerTask
from daimon.streams.kafka.worker.runner import RoleRunner
from daimon.streams.kafka.worker.task import CheckpointedTask


def _always(*_):
    return True


def _has_views(_, by_task):
    return any(command[0] == "MSET" for own in by_task.values() for command in own)


def _has_first_views(_, by_task):
    return any(":ready:" in command[1] for own in by_task.values() for command in own)


def _has_log(_, writes):
    return any(own.log and own.checkpoint for own in writes.values())


def _has_news(task):
    return task.current_position() != task.position


#: A step's name, its function, whether the trap comes before or after that, and for which calls.
_STEPS = [
    ("shown", Pipeline, "_commit", "after", _has_views),
    ("folded", Pipeline, "_commit", "before", _has_views),
    ("offered", Pipeline, "_commit", "after", _has_first_views),
    ("checkpointing", Pipeline, "_store_checkpoints", "before", _has_log),
    ("committed", Pipeline, "_store_checkpoints", "after", _has_log),
    ("checkpointing", CheckpointedTask, "commit", "before", _has_news),
    ("committed", CheckpointedTask, "commit", "after", _has_news),
    ("snapshotted", AIOKafkaAdminClient, "delete_records", "before", _always),
    ("claimed", CheckpointStore, "claim", "after", _always),
    ("restored", CheckpointStore, "replace", "after", _always),
    ("part-written", PartWriter, "write", "after", _always),
    ("summed", PartWriter, "_roll_up", "after", _always),
    ("merged", PartWriter, "_merge", "after", _always),
    ("manifest-staged", files, "stage_file", "after", _always),
    ("manifest-replaced", Warehouse, "commit", "after", _always),
    ("journalled", SqliteStore, "append", "after", _always),
    ("checkpointed", SqliteStore, "commit", "after", _always),
]
#: By topic, the names of the steps before, half way through and after a send to it.
_SENDS = {
    "journal": ("journalling", "partly-journalled", "journalled"),
    "appraisals": ("announcing", "partly-announced", "announced"),
    "log": ("logging", "partly-logged", "logged"),
    "replies": ("replying", "partly-replied", "replied"),
}
_role = ContextVar("role", default="embedded")
# Forking from a server that has done the imports saves a second or two at each restart.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "daimon.streams.kafka.worker.process", "pytest"])


class Traps:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def set(self, name, value):
        (self.folder / f"{name}.sprung").unlink(missing_ok=True)
        staged = self.folder / "staged"
        staged.write_text(str(int(value)))
        staged.replace(self.folder / name)

    def clear(self, name):
        (self.folder / name).unlink()

    def sprung_by(self, name):
        """The id of the process that reached the trap, if one has."""
        with suppress(FileNotFoundError):
            return int(os.readlink(self.folder / f"{name}.sprung"))  # noqa: PTH115

    def value(self, name):
        with suppress(FileNotFoundError):
            return int((self.folder / name).read_text())

    def report(self, name):
        # A link appears whole, and can be made when no file may grow.
        with suppress(FileExistsError):
            (self.folder / f"{name}.sprung").symlink_to(str(os.getpid()))

    def reach(self, step):
        name = f"{_role.get()}.{step}"
        if signal := self.value(name):
            with suppress(FileNotFoundError):  # Another process was quicker.
                self.clear(name)
                self.report(name)
                os.kill(os.getpid(), signal)


def start(target, *args, env, log, traps, without=None):
    """Call `target` in a new process, `without` one of the product's `SAFEGUARDS`."""
    log.touch()
    process = _forks.Process(target=_run, args=(target, args, env, log, traps, without))
    process.start()
    process.log = log
    return process


def worker(*roles):
    _role.set("affect")  # Its pipeline works outside any one task.
    sys.exit(main(["worker", *roles]))


def _run(target, args, env, log, traps, without):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(log.parent)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for step, owner, name, when, applies in _STEPS:
        _hook(owner, name, applies=applies, **{when: lambda *_, step=step: traps.reach(step)})
    _trap_sends(traps)
    _hook(RoleRunner, "_supervise", before=lambda _, task_id, __: _role.set(task_id[0]))
    _hook(MaterializerTask, "_commit", before=lambda _: _role.set("materializer"))
    for stage in Stage.__subclasses__():
        _hook(stage, "apply", before=_choke_on_poison)
    _fill_disk_on_request(traps)
    _refuse_heartbeat_on_request(traps)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if without:
        SAFEGUARDS[without]()
    target(*args)


def _nothing(*_):
    pass


def _hook(owner, name, before=_nothing, after=_nothing, applies=_always):
    original = getattr(owner, name)

    def call(*args, **options):
        if not applies(*args):
            return original(*args, **options)
        before(*args)
        result = original(*args, **options)
        after(*args)
        return result

    async def call_async(*args, **options):
        if not applies(*args):
            return await original(*args, **options)
        before(*args)
        result = await original(*args, **options)
        after(*args)
        return result

    hooked = call_async if inspect.iscoroutinefunction(original) else call
    setattr(owner, name, wraps(original)(hooked))


def _trap_sends(traps):
    deliver = Producer.deliver

    async def trapped(producer, routed, **options):
        kinds = (partition.topic.partition(".")[2] for partition in routed)
        if not (steps := next(filter(None, map(_SENDS.get, kinds)), None)):
            return await deliver(producer, routed, **options)
        traps.reach(steps[0])
        if len(routed) > 1 and traps.value(f"{_role.get()}.{steps[1]}"):
            # As if each partition had a broker of its own, and only the first had been reached.
            first, *rest = ({partition: messages} for partition, messages in routed.items())
            delivery = await deliver(producer, first, **options)
            traps.reach(steps[1])
            for part in rest:
                for merged, more in zip(delivery, await deliver(producer, part), strict=True):
                    merged |= more
            return delivery
        delivery = await deliver(producer, routed, **options)
        traps.reach(steps[2])
        return delivery

    Producer.deliver = trapped


def _choke_on_poison(stage, item):
    """A bug of our own, met by any event whose id starts with `poison-` and the stage's name."""
    known_as = [getattr(item, field, "") for field in ("payload", "event_id", "id")]
    if hasattr(item, "origin") and f"poison-{stage.name}" in str(known_as):
        raise ZeroDivisionError("an injected bug")


def limit_files(size):
    hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard if size is None else size, hard))


def _fill_disk_on_request(traps):
    """While the trap `disk` is set, no file grows beyond that many bytes."""

    def follow(*_):
        limit_files(limit := traps.value("disk"))
        if limit is not None:
            traps.report("disk")

    for owner, name in ((Warehouse, "__init__"), (Warehouse, "commit"), (SqliteStore, "append")):
        _hook(owner, name, before=follow)


def _refuse_heartbeat_on_request(traps):
    def refuse(coordinator):
        if "affect" in coordinator.group_id and traps.value("heartbeat"):
            traps.clear("heartbeat")
            traps.report("heartbeat")
            raise GroupAuthorizationFailedError(coordinator.group_id)

    _hook(GroupCoordinator, "_do_heartbeat", before=refuse)


def _die_with_parent():
    while multiprocessing.parent_process().is_alive():
        time.sleep(1)
    os._exit(1)


async def _do_nothing(*_):
    pass


def _no_fencing():
    check = "if found ~= ARGV[at] then return 0 end"
    assert check in checkpoints._COMMIT
    checkpoints._COMMIT = checkpoints._COMMIT.replace(check, "")


#: Each turns one off, to show that the suite would notice.
SAFEGUARDS = {
    "fencing": _no_fencing,
    "repeat-dropping": lambda: setattr(
        HighWaterMarks, "drop_duplicates", lambda _, record: list(record)
    ),
    "handing-over": lambda: setattr(AffectTask, "accept_journal_record", _nothing),
    "quiet-rebuilds": lambda: setattr(LogPartition, "next_number", 0),
    "withholding": lambda: setattr(AffectTask, "_is_withholding", False),
}
