"""All four stages with or without a spill, and histories in which most golems are dead."""

import gc
import json
import tracemalloc
from itertools import islice

from daimon import configuration
from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.contagion.stage import ContagionStage
from daimon.processors.fold.tables import Tables
from daimon.processors.intake.admit import admit
from daimon.processors.mood.stage import MoodStage
from daimon.schemas.parsing import parser_for
from daimon.schemas.records import InputRecord, SettingsChanged
from daimon.state.spill import SpillFile
from daimon.streams.stage_support import encode_views, new_retrieval_stage
from daimon.streams.topology import TASK_OF_STAGE
from tests.driver import NOW, event, outcome


def settings_with(**changes):
    return configuration.load({"memory": {"model": "none"}, **changes})[1]


class Stages:
    """Without a `spill` the dead stay in memory, which gives the results to compare with."""

    def __init__(self, *, spill=True, **settings):
        self._spill = spill
        self._offset = 0
        self.saved = {name: {} for name in TASK_OF_STAGE}
        self.restore()
        self.configure(**settings)

    def configure(self, **settings):
        self._parser = parser_for(settings_with(**settings))
        return self.fold([SettingsChanged(settings_with(**settings))])

    def restore(self):
        def tables(name):
            return Tables(self.saved[name], SpillFile() if self._spill else None)

        self.stages = [
            kind(tables(kind.name)) for kind in (AppraisalStage, ContagionStage, MoodStage)
        ]
        self.stages.append(new_retrieval_stage(tables("retrieval"), set(), "unused"))
        self.appraisal, self.contagion, self.mood, self.retrieval = self.stages

    def checkpoint(self):
        for stage in self.stages:
            rows = self.saved[stage.name] | stage.tables.take_changes()
            self.saved[stage.name] = {key: row for key, row in rows.items() if row is not None}

    def fold(self, items):
        """The log, and then what retrieval made of it."""
        for stage in self.stages:
            log = items
            items = [item for some in stage.run(items) for item in some]
        return log + items

    def send(self, events):
        entries = []
        for each in events:
            self._offset += 1
            arrival = InputRecord("test", self._offset, NOW, json.dumps(each).encode())
            entries.append(admit(arrival, self._parser).entry)
        return self.fold(entries)

    def corticals(self):
        return encode_views(self.mood.view, self.mood.view_names(changed_only=False))


def short_lives(count):
    """Golems that do one task and die."""
    for number in range(count):
        golem = f"c{number % 10}/g{number}"
        at = number * 1_000
        yield outcome(-6 if number % 2 else 2, at, golem, situation=["a", "b"], id=f"t{number}")
        yield event("mortality.died", at, golem=golem)


def generations(count, memories=2_048):
    """One golem's memories, handed down. Only the last of the line is alive."""
    for number in range(memories):
        yield event("memory.remember", golem="c/g0", text=f"note {number} on what once happened")
    for number in range(1, count):
        yield event("mortality.died", number, golem=f"c/g{number - 1}")
        yield event("mortality.born", number, golem=f"c/g{number}", parent=f"c/g{number - 1}")


def held_bytes(events, *, spill=True):
    """What the stages hold in Python's memory once `events` are folded and checkpointed."""
    stages = Stages(spill=spill)
    events = iter(events)
    tracemalloc.start()
    try:
        while batch := list(islice(events, 100)):
            stages.send(batch)
            for stage in stages.stages:
                stage.tables.take_changes()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
