"""Dropping old rows, when the operator has bounded how long they are kept.

A row expires by whichever of two clocks comes first:

- *Event time.* Its golem has an event that much later, and no subscriber group has yet to read the
  row. Only events that name the golem count, so no sender's clock ages another's rows.
- *Storage time.* It was stored that long ago. This bounds the rest: golems whose time stands still,
  rows of no golem, dead letters, and rows that wait for an abandoned group.

Rows do not record when they were stored. The manifest's time index does, by `seq`.
"""

from collections.abc import Iterable, Sequence
from math import inf
from time import time
from typing import NamedTuple

from daimon.schemas.log import TABLES, AcceptedEvent, CallRow, DeadLetter, Row, RunEnd
from daimon.schemas.times import DAY_MS
from daimon.state.warehouse.manifest import IndexEntry

#: These tables expire by event time, which is in the given column.
EVENT_TIME_COLUMNS = {
    TABLES[Row]: "as_of",
    TABLES[AcceptedEvent]: "ts",
    TABLES[CallRow]: "ts",
    TABLES[RunEnd]: "ts",
}
#: These tables expire by storage time.
EXPIRING = (*EVENT_TIME_COLUMNS, TABLES[DeadLetter])
#: This table keeps the id and reason of each expired dead letter that refused an event. The journal
#: still has the event, and an upgrade, an import or a move would otherwise accept it.
REFUSALS = "refusals"
#: Rows may outstay their time by this fraction of it, so that parts are seldom rewritten.
_SLACK = 1 / 8


class Cutoffs(NamedTuple):
    """Says which rows expire. Each golem keeps its last expired row of `emotion_log`."""

    #: Rows numbered below this expire by storage time.
    stored_end: int
    #: Rows from before their golem's time here expire too, if numbered below `consumed_end`.
    by_golem: dict[str, int]
    consumed_end: int


class GolemTimeRange(NamedTuple):
    golem: str
    oldest_ms: int
    #: Only the table `events` gives this.
    latest_event_ms: int | None


class Retention:
    """Decides when one partition's rows expire. It stores nothing, and rescans after a restart."""

    def __init__(self, keep_days: float) -> None:
        self._keep_ms = round(keep_days * DAY_MS)
        self._slack_ms = max(1, round(self._keep_ms * _SLACK))
        #: Rows numbered below this have been passed to `cutoffs`.
        self.seen_end = 0
        #: Rows numbered below this have expired by storage time.
        self._expired_end = 0
        #: These map each golem to the times of its latest event and of its oldest expirable row.
        self._latest_ms: dict[str, int] = {}
        self._oldest_ms: dict[str, int] = {}
        #: More rows expire by storage time at this Unix time.
        self._due_s = 0.0

    @property
    def is_due(self) -> bool:
        """Whether a commit is wanted even if there are no new rows."""
        return time() >= self._due_s

    def extend_index(self, index: Sequence[IndexEntry], end: int) -> list[IndexEntry]:
        """Record that the rows below `end` are stored by now, keeping about ten entries.

        The index can already reach past `end` while the warehouse is being rebuilt.
        """
        # Of the entries that have expired, the last covers the others.
        entries = list(index[max(0, len(self._expired(index)) - 1) :])
        last = entries[-1] if entries else IndexEntry(0, 0)
        if end <= last.end:
            return entries
        # A clock that is set back must not make the rows seem old once it is right again.
        at_ms = max(round(time() * 1_000), last.at_ms)
        if at_ms // self._slack_ms == last.at_ms // self._slack_ms:
            del entries[-1:]
        return [*entries, IndexEntry(end, at_ms)]

    def cutoffs(
        self,
        index: Sequence[IndexEntry],
        end: int,
        time_ranges: Iterable[GolemTimeRange],
        consumed_end: int,
    ) -> Cutoffs | None:
        """Return what the caller must drop now, if anything, from the rows numbered below `end`.

        `time_ranges` must cover the rows numbered from `seen_end` up to `consumed_end`.
        """
        expired = self._expired(index)
        stored_end = min(end, expired[-1].end) if expired else 0
        left = index[len(expired) :]
        self._due_s = (left[0].at_ms + self._keep_ms) / 1_000 if left else inf
        self.seen_end = max(self.seen_end, consumed_end)
        by_golem = self._event_time_cutoffs(time_ranges)
        if stored_end > self._expired_end:
            self._expired_end = stored_end
            return Cutoffs(stored_end, by_golem, consumed_end)
        return Cutoffs(0, by_golem, consumed_end) if by_golem else None

    def _expired(self, index: Sequence[IndexEntry]) -> list[IndexEntry]:
        cutoff_ms = time() * 1_000 - self._keep_ms
        return [entry for entry in index if entry.at_ms <= cutoff_ms]

    def _event_time_cutoffs(self, time_ranges: Iterable[GolemTimeRange]) -> dict[str, int]:
        latest, oldest = self._latest_ms, self._oldest_ms
        changed = set()
        for golem, oldest_ms, event_ms in time_ranges:
            changed.add(golem)
            oldest[golem] = min(oldest_ms, oldest.get(golem, oldest_ms))
            if event_ms is not None:
                latest[golem] = max(event_ms, latest.get(golem, event_ms))
        overdue = [
            latest[golem] - self._keep_ms
            for golem in changed & latest.keys()
            if latest[golem] - oldest[golem] >= self._keep_ms + self._slack_ms
        ]
        if not overdue:
            return {}
        # All golems are trimmed together, or each would cause its own rewrite. None is trimmed past
        # the latest overdue time, so that a fast backtest never rewrites live golems' parts.
        horizon_ms = max(overdue)
        # Round down, so that a stream of late events rewrites only its own new parts.
        step_ms = max(1, self._slack_ms // 4)
        cutoffs = {
            golem: min(at_ms - self._keep_ms, horizon_ms) // step_ms * step_ms
            for golem, at_ms in latest.items()
        }
        cutoffs = {golem: at_ms for golem, at_ms in cutoffs.items() if at_ms > oldest[golem]}
        oldest.update(cutoffs)
        return cutoffs


def time_ranges(table: str, rows: str, numbers: range) -> str:
    """Return a query for each golem's `GolemTimeRange` over the rows with these numbers."""
    # A memory is stamped with today's time even in a backtest, and moves no golem's clock.
    latest_event = "epoch_ms(max(ts) FILTER (type NOT LIKE 'memory.%'))"
    latest = latest_event if table == TABLES[AcceptedEvent] else "NULL"
    return f"""
        SELECT golem, epoch_ms(min({EVENT_TIME_COLUMNS[table]})), {latest}
        FROM {rows} WHERE golem IS NOT NULL AND seq >= {numbers.start} AND seq < {numbers.stop}
        GROUP BY golem
    """


def select_rows(columns: str, table: str, rows: str, cutoffs: Cutoffs, where: str) -> str:
    """Return a query over `rows` whose `where` can use `is_old`, which is true of expired rows.

    The connection must have `cutoffs.by_golem` as the table `cutoffs(name, cutoff)`.
    """
    tests = [f"seq < {cutoffs.stored_end}"] if cutoffs.stored_end else []
    joined = ""
    if cutoffs.by_golem and table in EVENT_TIME_COLUMNS:
        at = EVENT_TIME_COLUMNS[table]
        # The constant lets DuckDB skip whole parts by their statistics.
        horizon = f"epoch_ms({max(cutoffs.by_golem.values())}::BIGINT)"
        tests.append(f"({at} < {horizon} AND {at} < cutoff AND seq < {cutoffs.consumed_end})")
        joined = "LEFT JOIN cutoffs ON name = golem"
    marked = f"SELECT own.*, {' OR '.join(tests) or 'false'} AS is_old FROM {rows} AS own {joined}"
    return f"SELECT {columns} FROM ({marked}) WHERE {where}"
