"""The plain form: a record for each run, with its `steps` already paired with their results."""

from typing import Any

from daimon.importers.traces.lines import Malformed, Place
from daimon.importers.traces.results import error_text, parsed
from daimon.importers.traces.runs import LoggedRun, Record, Step, model_of, time_of


def has_steps(record: Record) -> bool:
    steps = record.get("steps")
    if not isinstance(steps, list):
        return False
    keys = {key for step in steps if isinstance(step, dict) for key in step}
    if not keys:
        return "ok" in record
    return "role" not in keys and not keys.isdisjoint(("tool", "arg", "out", "err"))


def read_steps(record: Record, place: Place) -> LoggedRun:
    places = (Place(place.number, f"{place.text}, steps[{n}]") for n in range(len(record["steps"])))
    return LoggedRun(place, record, list(map(_step, record["steps"], places)))


def _step(step: Any, place: Place) -> Step:
    if not isinstance(step, dict):
        return Step(place, None, Malformed("tool", "it is not an object"))
    # `strategy.call`'s own names are taken too, so that `ok: false` is never read as a success.
    error = step.get("err", step.get("error"))
    if not isinstance(error, int | str | dict | None) or step.get("ok") not in (None, True, False):
        return Step(place, None, Malformed("ok", "`err` or `ok` is not true or false"))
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
    return Step(place, time_of(step), fields)
