"""The plain form: a record for each run, with its `steps` already paired with their results."""

from typing import Any

from daimon.importers.traces.events import Location, Malformed
from daimon.importers.traces.runs import LoggedCall, LoggedRun, Record, model_of, time_of
from daimon.importers.traces.tool_results import error_text, parsed


def has_steps(record: Record) -> bool:
    steps = record.get("steps")
    if not isinstance(steps, list):
        return False
    keys = {key for step in steps if isinstance(step, dict) for key in step}
    if not keys:
        return "ok" in record
    return "role" not in keys and not keys.isdisjoint(("tool", "arg", "out", "err"))


def read_steps(record: Record, location: Location) -> LoggedRun:
    locations = (location.within(f"steps[{n}]") for n in range(len(record["steps"])))
    return LoggedRun(location, record, list(map(_step, record["steps"], locations)))


def _step(step: Any, location: Location) -> LoggedCall:
    if not isinstance(step, dict):
        return LoggedCall(location, None, Malformed("tool", "it is not an object"))
    # `strategy.call`'s own names are taken too, so that `ok: false` is never read as a success.
    error = step.get("err", step.get("error"))
    if not isinstance(error, int | str | dict | None) or step.get("ok") not in (None, True, False):
        return LoggedCall(location, None, Malformed("ok", "`err` or `ok` is not true or false"))
    failed = bool(error) or step.get("ok") in (False,)
    fields = {
        "tool": step.get("tool"),
        "ok": not failed,
        "args": parsed(step.get("arg", step.get("args"))),
        "output": parsed(step.get("out", step.get("output"))),
        "error": error_text(step.get("msg") or error) if failed else None,
        "model": model_of(step),
        **{key: step.get(key) for key in ("tokens", "cost", "duration_ms")},
    }
    return LoggedCall(location, time_of(step), fields)
