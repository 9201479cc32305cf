"""What must hold with any allowed versions. `make compat` runs it with the extremes."""

import subprocess
import sys

import pytest

from tests.compat.requirements import USER_EXTRAS, lowest, requirements
from tests.stack import environment


def test_every_dependency_has_a_lower_bound():
    assert [each for each in requirements(USER_EXTRAS) if lowest(each) is None] == []


@pytest.mark.parametrize(
    ("requirement", "constraint"),
    [
        ("redis[hiredis]>=6", "redis==6"),
        ("mcp<3,>=2.4", "mcp==2.4"),
        ("aiokafka==0.14.0", "aiokafka==0.14.0"),
        ("pytz", None),
        ("numpy<=3", None),
        ("pytz; python_version >= '3.12'", None),
    ],
)
def test_a_lower_bound_is_told_from_other_clauses(requirement, constraint):
    assert lowest(requirement) == constraint


def test_only_what_must_be_is_pinned_exactly():
    pinned = {each.partition("==")[0] for each in requirements(USER_EXTRAS) if "==" in each}
    assert pinned == {"aiokafka", "faust-streaming", "mode-streaming", "vaderSentiment"}


def test_only_a_worker_needs_faust_and_it_says_how_to_get_it():
    program = """
import sys
sys.modules["faust"] = sys.modules["mode"] = None
import daimon.client.remote
from daimon.cli import main
sys.exit(main(["worker", "all"]))
"""
    servers = environment(DAIMON_KAFKA="127.0.0.1:1", DAIMON_REDIS="redis://127.0.0.1:1")
    done = subprocess.run([sys.executable, "-c", program], env=servers, capture_output=True)
    assert (done.returncode, b"golem-daimon[worker]" in done.stderr) == (2, True), done.stderr


def test_the_host_program_keeps_its_subnormal_floats(tmp_path):
    """A library that is built with -ffast-math sets flush-to-zero when it is loaded.

    onnxruntime clears that flag, so the first recall is one that needs no model.
    """
    program = """
import sys
from daimon import Daimon
with Daimon.open(sys.argv[1], settings={}) as d:
    for golem, vector in (("a/own", [1, 2]), ("a/model", None)):
        d.remember(golem, "the service is down", vector=vector)
        assert d.recall(golem, "outage", vector=vector)[0].cosine
        d.sql("select now()")
        print(sys.float_info.min / 4)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed.split() == ["5.562684646268003e-309"] * 2
