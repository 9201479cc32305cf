"""The runs that each golem has open. They are bounded in number, and expire when abandoned."""

from collections import OrderedDict

from daimon.processors.fold.tables import Tables, before
from daimon.schemas.limits import OPEN_RUNS
from daimon.schemas.views import RunState, run_key


class Runs:
    def __init__(self, tables: Tables) -> None:
        self.states = tables.open("runs", RunState, before("\t"))
        #: By golem, with the run that has been idle longest first.
        self._open: dict[str, OrderedDict[str, RunState]] = {}
        for key, state in sorted(self.states.items(), key=lambda entry: entry[1].order):
            golem, _, run = key.partition("\t")
            self._open.setdefault(golem, OrderedDict())[run] = state

    def touch(self, golem: str, run: str, at_ms: int, expiry_ms: int) -> tuple[RunState, list[str]]:
        """Open or renew a run. Return it for editing, with the names of expired or evicted runs."""
        closed = []
        runs = self._open.get(golem, OrderedDict())
        if run in runs and runs[run].expires_ms <= at_ms:
            closed += self.close(golem, run)
        while runs:
            oldest, state = next(iter(runs.items()))
            if state.expires_ms > at_ms and (run in runs or len(runs) < OPEN_RUNS):
                break
            closed += self.close(golem, oldest)
        latest = next(reversed(runs.values()), None)
        state = runs.setdefault(run, RunState(started_ms=at_ms, expires_ms=at_ms))
        state.order = latest.order + 1 if latest else 0
        state.expires_ms = max(state.expires_ms, at_ms + expiry_ms)
        runs.move_to_end(run)
        self._open[golem] = runs
        return self.states.put(run_key(golem, run), state), closed

    def close(self, golem: str, run: str) -> list[str]:
        """Close a run. Return a list of its name, or an empty list if the run was not open."""
        runs = self._open.get(golem)
        if runs is None or runs.pop(run, None) is None:
            return []
        self.states.drop(run_key(golem, run))
        if not runs:
            del self._open[golem]
        return [run]

    def close_all(self, golem: str) -> None:
        for run in list(self._open.get(golem, ())):
            self.close(golem, run)
