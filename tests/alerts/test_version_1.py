from daimon.processors.fold.tables import Tables
from daimon.processors.mood.alerts.v1 import OncePerCause
from daimon.schemas.scoped import Scoped
from daimon.schemas.settings import Settings
from daimon.schemas.times import DAY_MS


def test_a_cause_is_raised_again_only_after_a_quiet_day():
    alerts, out = OncePerCause(Tables()), []
    for golem, day in (("a/x", 0), ("a/y", 0.9), ("a", 0.9), ("a/x", 1.8), ("a/y", 3)):
        out += alerts.see("stuck_mood", golem, round(day * DAY_MS), "stuck")
    assert [(alert.golem, alert.clade) for alert in out] == [
        ("a/x", "a"),
        ("a", None),
        ("a/y", "a"),
    ]


def test_a_stale_clade_is_raised_again_only_after_all_of_it_recovered():
    alerts, out = OncePerCause(Tables()), []
    for now_ms, stale in enumerate((["a/y", "a/x"], ["a/y"], ["a/x"], [], ["a/y"])):
        out += alerts.check_feeds(stale, now_ms, Scoped(Settings()))
    assert [(alert.ts, alert.golem) for alert in out] == [(0, "a/x"), (4, "a/y")]
