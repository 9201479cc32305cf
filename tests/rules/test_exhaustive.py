"""A kind of event, record or request that has no rule does not pass the type check."""

import subprocess
import sys
from typing import get_args

import pytest

from daimon.schemas import events, requests
from tests.paths import ROOT

pytestmark = pytest.mark.slow

ADDITIONS = {
    "market event": (
        "events",
        "BuiltIn = (",
        'class New(MarketEvent, tag="market.new"): ...',
        "appraisal/stage.py",
    ),
    "golem's event": (
        "events",
        "BuiltIn = (",
        'class New(GolemEvent, tag="strategy.new"): ...',
        "appraisal/stage.py",
    ),
    "detail": ("records", "EventDetail = (", 'class New(Record, tag="New"): ...', "mood/stage.py"),
    "request": (
        "requests",
        "AnyAsk = (",
        'class New(Ask[int], frozen=True, tag="new"): ...',
        "retrieval/requests.py",
    ),
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy")


@pytest.mark.parametrize("addition", ADDITIONS)
def test_mypy_names_the_stage_that_lacks_a_rule(addition, tmp_path, cache):
    module, union, definition, stage = ADDITIONS[addition]
    source = f"daimon/schemas/{module}.py"
    changed = tmp_path / "changed.py"
    changed.write_text((ROOT / source).read_text().replace(union, f"{definition}\n{union} New |"))
    command = [
        "mypy",
        "--cache-dir",
        cache,
        "--shadow-file",
        source,
        changed,
        "-p",
        "daimon.processors",
    ]
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True
    )
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert errors
    assert all(stage in error and "New" in error for error in errors), errors


@pytest.mark.parametrize(
    ("module", "union"),
    [(events, events.BuiltIn), (requests, requests.AnyAsk)],
    ids=["events", "requests"],
)
def test_every_kind_that_is_defined_is_in_its_union(module, union):
    base = events.Event if module is events else requests.Ask
    kinds = {
        kind for kind in vars(module).values() if isinstance(kind, type) and issubclass(kind, base)
    }
    tagged = {kind for kind in kinds if str(kind.__struct_config__.tag) != kind.__name__}
    assert tagged - {events.OwnEvent} == set(get_args(union))
