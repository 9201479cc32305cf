"""Runs the `daimon` command, and kills it once part of the event `CUT` is in the log.

Slices and commits are made small, so that a fan-out to a few dozen golems spans several.
"""

import os
import signal
import sys

from daimon.cli import main
from daimon.processors.fold import stage
from daimon.state.warehouse.writer import Warehouse
from daimon.streams.embedded import writer
from daimon.streams.kafka.roles.affect import folds
from daimon.streams.kafka.roles.affect.log_writer import LogWriter
from daimon.streams.kafka.roles.affect.pipeline import Pipeline

CUT = "cut-short"


def _has_cut(items):
    return any(getattr(item, "event_id", None) == CUT for item in items)


def _install():
    stage._SLICE_SIZE = folds._SLICE_SIZE = 15
    LogWriter.has_request = property(lambda _: True, lambda *_: None)  # Each slice is written.
    add, add_items, send = Warehouse.add, LogWriter.add_items, Pipeline._send
    cut = []

    def add_and_die(warehouse, first, items):
        add(warehouse, first, items)
        if _has_cut(items):
            warehouse.commit({})
            os.kill(os.getpid(), signal.SIGKILL)

    def add_until_the_cut(log, items):
        if not cut:
            add_items(log, items)
            cut.extend([log] * _has_cut(items))

    async def send_and_die(pipeline, by_task):
        is_log = any(to.topic.endswith(".log") for routed in by_task.values() for to in routed)
        has_cut = is_log and cut and not cut[0]._items
        await send(pipeline, by_task)
        if has_cut:
            os.kill(os.getpid(), signal.SIGKILL)

    async def unless_cut(pipeline, writes, store=Pipeline._store_checkpoints):
        if not cut:
            await store(pipeline, writes)

    Warehouse.add, LogWriter.add_items = add_and_die, add_until_the_cut
    Pipeline._send, Pipeline._store_checkpoints = send_and_die, unless_cut
    writer.Writer.checkpoint = lambda _: None


if __name__ == "__main__":
    _install()
    sys.exit(main())
