"""The cases of `benchmarks.scaling`, by lines of Python run, which no busy machine changes."""

import sys

import pytest

from benchmarks.scaling import CASES, held_assets
from daimon.processors.mood.advice import holdings
from tests.driver import Driver


def lines_run(events, **settings):
    driver = Driver(**settings)
    entries = list(driver.entries(events))
    lines = 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        driver.fold(entries)
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("case", CASES)
def test_four_times_as_many_cost_at_most_five_times_as_much(case):
    assert lines_run(case(400)) < 5 * lines_run(case(100))


def test_one_pass_over_every_holding_would_fail_that(monkeypatch):
    monkeypatch.setattr(holdings, "_WIDTH", 10_000)
    small, large = (lines_run(held_assets(size)) for size in (25, 100))
    assert large > 5 * small
