"""The three stages that turn a journal into the log, embedded and on Kafka alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from daimon.processors.appraisal.stage import AppraisalStage
from daimon.processors.contagion.stage import ContagionStage
from daimon.processors.fold.tables import Tables
from daimon.processors.mood.stage import MoodStage
from daimon.schemas.records import JournalItem, LogItem
from daimon.schemas.views import View, owning_stage
from daimon.streams.stage_support import load_tables


class Chain:
    """`saved` and `quarantined` give a stage's checkpoint and the records it skips, by its name."""

    def __init__(
        self,
        saved: Callable[[str], Mapping[str, bytes]] = lambda stage: {},
        quarantined: Callable[[str], set[str]] = lambda stage: set(),
    ) -> None:
        def state_of(stage: str) -> tuple[Tables, set[str]]:
            return load_tables(saved(stage)), quarantined(stage)

        self.appraisal = AppraisalStage(*state_of(AppraisalStage.name))
        self.contagion = ContagionStage(*state_of(ContagionStage.name))
        self.mood = MoodStage(*state_of(MoodStage.name))
        self.stages = (self.appraisal, self.contagion, self.mood)

    def run(self, items: Iterable[JournalItem]) -> Iterator[list[LogItem]]:
        """Slices of the log. `items` must be free of repeats."""
        appraised = chain.from_iterable(self.appraisal.run(items))
        felt = chain.from_iterable(self.contagion.run(appraised))
        return self.mood.run(felt)

    def run_record(self, offset: int, items: list[JournalItem]) -> Iterator[list[LogItem]]:
        """As `run`, for the journal's record at `offset`, where an upgrade may hand over."""
        return self.run(self.appraisal.upgrades.with_cutover(offset, items))

    def view(self, name: str) -> View | None:
        stage = self.mood if owning_stage(name) == MoodStage.name else self.appraisal
        return stage.view(name)
