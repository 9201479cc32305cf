"""Runs of tool calls, and how reliable each tool is. These need the log with its views."""

from typing import TYPE_CHECKING

from daimon.dashboard.responses import RunCall, RunList, RunPage, RunSummary, ToolList, ToolStats

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PAGE_STEPS = 25
_LISTED_RUNS = 200
_LISTED_TOOLS = 200

_SUMMARY = """
run, epoch_ms(started), epoch_ms(ended), ok, task, reason, calls, failures, tokens, cost, stuck,
stuck_at_step
"""
_LATEST_FIRST = "ORDER BY started DESC, run"
_RUNS = f"""
SELECT count(*) OVER (), count(stuck) OVER (), {_SUMMARY} FROM runs WHERE golem = $golem
QUALIFY row_number() OVER ({_LATEST_FIRST}) <= $limit OR (
    stuck IS NOT NULL AND row_number() OVER (PARTITION BY stuck IS NULL {_LATEST_FIRST}) <= $limit
)
{_LATEST_FIRST}
"""
_OF_RUN = """
golem = $golem AND run IS NOT DISTINCT FROM $run::VARCHAR
AND ($started::BIGINT IS NULL OR epoch_ms(started) = $started)
"""
_RUN = f"SELECT {_SUMMARY} FROM runs WHERE {_OF_RUN} {_LATEST_FIRST} LIMIT 1"
_STEPS = f"""
SELECT step, tick, epoch_ms(ts), tool, ok, args, output, error, model, duration_ms, failure_chance,
       tier, stuck
FROM calls WHERE {_OF_RUN} ORDER BY step, tick LIMIT {PAGE_STEPS} OFFSET $skipped
"""
# Rows may have expired from the start of a run, so a step's number is not always its place.
_STEPS_BEFORE = f"SELECT count(*) FROM calls WHERE {_OF_RUN} AND step < $step"
_TOOLS = f"""
SELECT count(*) OVER (), tool, calls, failures, failure_rate, last_error, epoch_ms(last_call),
       median_duration_ms, cost
FROM tools WHERE clade IS NOT DISTINCT FROM $clade::VARCHAR
AND golem IS NOT DISTINCT FROM $golem::VARCHAR
ORDER BY failure_rate DESC, calls DESC, tool LIMIT {_LISTED_TOOLS}
"""


def read_runs(log: "DuckDBPyConnection", golem: str) -> RunList:
    rows = log.execute(_RUNS, {"golem": golem, "limit": _LISTED_RUNS}).fetchall()
    total, total_stuck = rows[0][:2] if rows else (0, 0)
    return RunList(total, total_stuck, _LISTED_RUNS, [RunSummary(*row[2:]) for row in rows])


def read_run(
    log: "DuckDBPyConnection",
    golem: str,
    run: str | None,
    started_ms: int | None = None,
    page: int | None = None,
) -> RunPage | None:
    """By default the latest run of that name, at the page where it got stuck or else the last."""
    which = {"golem": golem, "run": run, "started": started_ms}
    found = log.execute(_RUN, which).fetchone()
    if found is None:
        return None
    summary = RunSummary(*found)
    which["started"] = summary.started
    pages = max(1, -(-summary.calls // PAGE_STEPS))
    if page is None and summary.stuck_at_step is not None:
        [(before,)] = log.execute(_STEPS_BEFORE, which | {"step": summary.stuck_at_step}).fetchall()
        page = before // PAGE_STEPS + 1
    page = min(page or pages, pages)
    rows = log.execute(_STEPS, which | {"skipped": (page - 1) * PAGE_STEPS}).fetchall()
    return RunPage(summary, page, pages, [RunCall(*row) for row in rows])


def read_tools(log: "DuckDBPyConnection", clade: str | None, lone: str | None = None) -> ToolList:
    """A clade's, or those of a `lone` golem, which is in none."""
    rows = log.execute(_TOOLS, {"clade": clade, "golem": None if clade else lone}).fetchall()
    return ToolList(rows[0][0] if rows else 0, [ToolStats(*row[1:]) for row in rows])
