"""Agents that call tools, through the client, embedded and on Kafka."""

from itertools import count

import pytest

from daimon import Call, Daimon, Run
from daimon.schemas import limits
from tests.driver import HOUR, T0, Driver, event
from tests.stack import invoke, invoke_json

STEP = 10_000


class Agent:
    """A golem with a clock, whose events are sent when it next asks something."""

    def __init__(self, daimon, golem):
        self.daimon, self.golem, self.unsent = daimon, golem, []
        self.now, self._numbers = T0, count()

    def send(self, kind, times=1, /, **fields):
        for _ in range(times):
            self.now += STEP
            self.unsent.append({"type": kind, "golem": self.golem, "ts": self.now, **fields})
        return self

    def call(self, ok=True, times=1, tool="bash", **fields):
        """Each with new arguments and a new result, unless they are given."""
        for _ in range(times):
            number = next(self._numbers)
            new = {"args": number, "output": number, "error": None if ok else f"error {number}"}
            self.send("strategy.call", tool=tool, ok=ok, **new | fields)
        return self

    def ok(self, times=1):
        return self.send("strategy.interaction", times, object="bash", effects={"success": 1})

    def bad(self, times=1):
        return self.send("strategy.failure", times, action="bash")

    def flush(self):
        if self.unsent:
            self.daimon.publish(self.unsent)
            self.daimon.flush()
            self.unsent = []
        return self.daimon

    def advise(self, **options):
        return self.flush().advise(self.golem, **{"at": self.now} | options)

    def vet(self, tool="bash", *args, **options):
        return self.flush().vet(self.golem, tool, *args, **options)

    def gut(self):
        return self.flush().gut(self.golem, object="bash", peek=True)


@pytest.fixture
def agent(in_each_mode, request):
    """Makes members of a clade that is this test's own."""
    return lambda name="g": Agent(in_each_mode, f"{request.node.name}/{name}")


@pytest.fixture
def local(embedded):
    return Agent(embedded, "a/g")


def test_a_loop_is_stuck_in_its_own_run_alone(agent):
    g = agent().call(times=4, run="loop", args="ls", output="a.txt")
    stuck = g.advise(run="loop")
    assert (stuck.stuck, stuck.reason_codes[0]) == (g.advise().stuck, "stuck")
    assert stuck.stuck in stuck.reasons[0]
    assert "the same call of bash" in stuck.stuck
    fresh = g.advise(run="new")
    assert (stuck.tier, fresh.tier, fresh.stuck, fresh.attention) == (2, 0, None, 0)
    assert stuck.temperature > fresh.temperature + 0.2

    then = g.now
    assert g.call(run="other").advise(run="loop").stuck == stuck.stuck
    assert g.advise(run="other").stuck is None
    assert g.send("strategy.run", run="loop", ok=False).advise(run="loop").stuck is None
    assert g.advise(run="loop", at=then).stuck == stuck.stuck
    assert g.advise(run="new", at=then).tier == 0


def test_a_broken_tool_is_distrusted_by_the_clade_and_trusted_again(agent, in_each_mode):
    worker, sibling = agent().call(times=50), agent("sibling")
    worker.flush()
    assert sibling.vet().verdict == "confident"
    worker.call(ok=False, times=4, error="503").flush()
    vetted = sibling.vet()
    assert (vetted.verdict, vetted.calls, vetted.failures) == ("warning", 54, 4)
    assert (vetted.last_error, sibling.gut().verdict) == ("503", "warning")
    assert in_each_mode.vet("another/clade", "bash").verdict == "unknown"
    worker.call(ok=False, times=100).call(times=5).flush()
    assert sibling.vet().failure_chance < 0.15


def test_a_call_that_has_failed_is_likelier_to_fail_however_it_is_written(agent):
    g = agent().call(times=30, run="old").call(ok=False, run="r", args={"a": 1, "b": [2]})
    again = g.vet("bash", '{"b": [2], "a": 1}', "r")
    others = (g.vet("bash", {"a": 1, "b": [2]}, "new"), g.vet("bash", "x", "r"), g.vet())
    chances = [vetted.failure_chance for vetted in (again, *others)]
    assert chances == sorted(set(chances), reverse=True)
    assert "failed_in_run" in again.reason_codes


def test_calls_runs_and_tools_are_tables_that_hold_no_secret(agent, in_each_mode):
    g = agent().call(run="r", args="s3cret", output={"key": "s3cret"}, cost=0.5, tokens=7)
    g.call(ok=False, run="r", error="no\n" + "x" * 999, cost=0.25)
    g.send("strategy.run", run="r", ok=True, task="t").call(run="r").call().flush()

    def rows(query):
        return in_each_mode.sql(query, [g.golem.partition("/")[0]]).fetchall()

    assert rows(
        "SELECT run, ok, task, calls, failures, cost FROM runs WHERE clade = ? ORDER BY started"
    ) == [
        ("r", True, "t", 2, 1, 0.75),
        ("r", None, None, 1, 0, None),
        (None, None, None, 1, 0, None),
    ]
    assert rows("SELECT tool, calls, failure_rate, len(last_error) FROM tools WHERE clade = ?") == [
        ("bash", 4, 0.25, limits.ERROR_LENGTH)
    ]
    journal = [
        item
        for part in getattr(in_each_mode, "behind", in_each_mode)._backend.journal()
        for _, items in part
        for item in items
    ]
    assert "s3cret" not in repr(journal) + repr(rows("FROM calls WHERE clade = ?"))

    g.vet("bash", "x", "r"), g.advise(run="r")
    after = [
        item
        for part in getattr(in_each_mode, "behind", in_each_mode)._backend.journal()
        for _, items in part
        for item in items
    ]
    assert [i for i in after if hasattr(i, "payload")] == [
        i for i in journal if hasattr(i, "payload")
    ]


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([{"ok": False, "error": "denied"}] * 3, "the same error again and again: denied"),
        ([{"ok": False, "args": "x"}] * 3, "the same call of bash fails"),
        ([{"tool": t, "args": 0, "output": 0} for t in "ababab"], "alternates between a and b"),
        ([{"args": "status", "output": f"{n // 3}0%"} for n in range(30)], None),
        ([{"args": "status", "output": None}] * 10, None),
        ([{"tool": t, "args": 0} for t in "ab" * 10], None),
        ([{"ok": False, "error": "busy"}, {}] * 6, None),
    ],
)
def test_what_is_stuck_and_what_is_progress(local, calls, reason):
    found = [local.call(**fields).advise().stuck for fields in calls]
    assert found[:-1] == [None] * (len(calls) - 1)
    assert reason in found[-1] if reason else found[-1] is None
    alerts = local.daimon.sql("SELECT cause FROM alerts").fetchall()
    assert alerts == ([("stuck_run",)] if reason else [])


def test_errors_frustrate_a_recovery_relieves_and_repetition_bores(local):
    before = local.call().advise()
    after = local.call(ok=False).call().call(times=100, args="ls", output="").advise()
    log = local.daimon.sql("SELECT primary_emotion FROM emotion_log ORDER BY tick").fetchall()
    assert [log[n][0] for n in (0, 1, 2, -1)] == ["neutral", "anger", "trust", "disgust"]
    assert (after.mood_label, bool(after.stuck)) == ("bored", True)
    assert after.temperature > before.temperature


def test_a_tool_that_mostly_fails_gets_a_warning(local):
    for _ in range(20):
        local.ok().bad(3)
    assert local.gut().verdict == local.ok().gut().verdict == "warning"


def test_gut_turns_within_five_failures_and_turns_back(local):
    assert local.ok(50).gut().verdict == "confident"
    assert local.bad(5).gut().verdict == "warning"
    assert local.bad(22).ok(10).gut().verdict == "confident"


def test_a_failure_as_an_effect_is_felt_as_a_failure(embedded):
    effect = {"object": "bash", "effects": {"failure": 1}}
    one, other = Agent(embedded, "a/g").bad(8), Agent(embedded, "b/g")
    other.send("strategy.interaction", 8, **effect)
    assert one.advise().tier == other.advise().tier > 0
    assert one.advise().attention == pytest.approx(other.advise().attention)
    assert other.advise().reason_codes[-1] == "emotion"
    assert "bash" in other.advise().reasons[-1]


def test_the_tier_falls_back_once_things_go_well(embedded):
    old, new = Agent(embedded, "a/g").bad(7), Agent(embedded, "b/g").call(ok=False, times=7)
    assert old.advise().tier > 0 < new.advise().tier
    assert old.ok(20).advise().tier == 0 == new.call(times=6).advise().tier


def test_the_budget_is_a_share_of_calls_however_they_are_timed(local):
    for _ in range(500):
        local.call(ok=False, ts=T0).send("memory.dream", kind="insight")
    (spent,) = local.flush().sql("SELECT count(*) FROM calls WHERE tier > 0").fetchone()
    assert 40 <= spent <= 50


def test_the_budget_is_money_if_that_is_set(tmp_path):
    advice = {"tier_budget_cost": 5, "tier_window_days": 1}
    with Daimon.open(tmp_path, settings={"advice": advice}) as daimon:
        g = Agent(daimon, "g")
        for _ in range(3):
            g.call(ok=False, times=50, cost=0.4)
            g.now += 26 * HOUR
        query = "SELECT sum(cost) FROM calls WHERE tier > 0 GROUP BY started"
        assert g.flush().sql(query).fetchall() == [(pytest.approx(4.8),)] * 3


def test_runs_are_bounded_and_expire_and_end_with_their_golem():
    driver = Driver()

    def open_runs():
        stages = (driver.chain.appraisal, driver.chain.mood)
        views = (name for stage in stages for name in stage.view_names(changed_only=False))
        return sum(name.startswith(("run:", "effort:")) for name in views) / 2

    def call(run, at):
        return event("strategy.call", at, golem="g", tool="t", ok=False, run=run)

    driver.send(*(call(f"r{n}", n) for n in range(limits.OPEN_RUNS + 50)))
    assert open_runs() == limits.OPEN_RUNS
    driver.send(call("r999", 20 * HOUR), call("late", 25 * HOUR))
    assert open_runs() == 2
    driver.send(event("mortality.died", 26 * HOUR, golem="g"))
    assert open_runs() == 0


def test_content_is_kept_if_asked_for_and_an_own_kind_wins(tmp_path):
    call = Call(golem="g", tool="t", ok=True, args="plain")
    rule = {"type": "strategy.call", "when": 'args == "plain"', "emotion": "joy"}
    with Daimon.open(tmp_path / "own", settings={"rules": [rule]}) as daimon:
        daimon.publish(call)
        assert daimon.advise("g").emotion == "joy"
    with Daimon.open(tmp_path / "kept", settings={}, keep_call_content=True) as daimon:
        daimon.publish([call, Run(golem="g", run="r", ok=True)])
        assert "plain" in repr([list(part) for part in daimon._backend.journal()])
        assert daimon.sql("SELECT args LIKE 'blake2b:%' FROM calls").fetchall() == [(True,)]


def test_the_commands(tmp_path):
    line = '{"type":"strategy.call","golem":"g","run":"r","tool":"t","ok":false,"args":"s3cret"}\n'
    (tmp_path / "calls.jsonl").write_text(line * 3)
    data = ("--data", tmp_path / "data")
    assert "s3cret" not in invoke("convert", tmp_path / "calls.jsonl").stdout
    invoke("run", tmp_path / "calls.jsonl", *data)
    assert (
        "this very call" in invoke("vet", "g", "t", "--args", "s3cret", "--run", "r", *data).stdout
    )
    assert invoke_json("advise", "g", "--run", "r", *data)[0]["stuck"]


def test_vet_survives_an_outage(tmp_path):
    with Daimon.connect("127.0.0.1:1", f"unix://{tmp_path}/none.sock", settings={}) as daimon:
        vetted = daimon.vet("g", "bash")
    assert vetted.verdict == "unknown"
    assert vetted.reason_codes == ["outage"]
    assert "Redis" in vetted.reasons[0]
