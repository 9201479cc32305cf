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
from daimon.streams.kafka.agents.mood import MoodTask

CUT = "cut-short"


def _has_cut(items):
    return any(getattr(item, "event_id", None) == CUT for item in items)


def _install():
    stage._SLICE_SIZE = 15
    add, publish = Warehouse.add, MoodTask.publish

    def add_and_die(warehouse, first, items):
        add(warehouse, first, items)
        if _has_cut(items):
            warehouse.commit({})
            os.kill(os.getpid(), signal.SIGKILL)

    async def publish_and_die(task, items, first):
        await publish(task, items, first)
        if _has_cut(items):
            os.kill(os.getpid(), signal.SIGKILL)

    Warehouse.add, MoodTask.publish = add_and_die, publish_and_die
    writer.Writer.checkpoint = lambda _: None


if __name__ == "__main__":
    _install()
    sys.exit(main())
