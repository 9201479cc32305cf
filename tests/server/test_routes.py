import json

import msgspec
import pytest

from daimon.cli import scenario
from daimon.client.tracing import tick_at
from daimon.dashboard.explanations import explain
from daimon.dashboard.timeline import read_timeline
from daimon.schemas.http import BODY_BYTES
from daimon.server.publishing import BATCH_EVENTS
from tests.server.serving import HOUR_MS, START_MS, outcome

CRASH = scenario.at(scenario.CRASH_HOUR + 6)


def plain(value):
    return json.loads(msgspec.json.encode(value))


def test_routes_answer_as_the_client_does(demo):
    daimon, golem = demo.daimon, "alpha/long"

    def get(path, **params):
        return demo.http.get(path, params={"golem": golem, **params}).json()

    assert get("/v1/advice", at=CRASH, asset="BTC") == plain(daimon.advise(golem, "BTC", at=CRASH))
    assert get("/v1/context", at=CRASH) == {"context": daimon.context(golem, at=CRASH)}
    assert get("/v1/cortical") == plain(daimon.cortical(golem))
    assert get("/v1/testament") == plain(daimon.testament(golem))
    assert get("/v1/playbook") == {"playbook": daimon.playbook(golem)}
    causes = get("/v1/why", at=CRASH, limit=3)
    assert [c["tick"] for c in causes] == [c.tick for c in daimon.why(golem, 3, at=CRASH)] != []
    ask = {"golem": scenario.HEIR, "situation": scenario.TRAP, "peek": True}
    assert demo.http.post("/v1/gut", json=ask).json()["verdict"] == "warning"


def test_an_empty_store_answers(site):
    assert site.http.get("/v1/advice?golem=new").json()["status"] == "warming"
    assert site.http.get("/v1/cortical?golem=new").status_code == 404
    assert site.http.get("/v1/explanation?golem=new").status_code == 404
    assert site.http.get("/v1/fleet").json()["golems"] == []


def test_a_memory_is_stored_recalled_judged_and_erased(site):
    def post(path, **fields):
        return site.http.post(path, json={"golem": "a/x", **fields}).json()

    id_ = post("/v1/remember", text="the bridge was drained", tags=["bridge"])["id"]
    post("/v1/remember", text="lunch was fine")

    assert [hit["id"] for hit in post("/v1/recall", text="bridge", k=1)["hits"]] == [id_]
    post("/v1/recall", request_id="once")
    retried = [post("/v1/feedback", id=id_, request_id="once") for _ in range(2)]
    assert [memory["validated"] for memory in retried] == [1, 1]
    assert post("/v1/forget", id=id_) == {"forgotten": 1}
    assert post("/v1/recall", tags=["bridge"])["hits"] == []


@pytest.mark.parametrize(
    ("encode", "count"),
    [
        (lambda events: json.dumps(events), 2),
        (lambda events: json.dumps(events[0], indent=2), 1),
        (lambda events: "\ufeff" + "\r\n\r\n".join(map(json.dumps, events)), 2),
    ],
)
def test_events_come_alone_in_an_array_or_as_lines(site, encode, count):
    body = encode([outcome("a/x"), outcome("a/x", hour=1)])
    response = site.http.post("/v1/events", content=body)
    assert (response.status_code, response.json()) == (200, {"accepted": count, "refused": []})
    assert site.daimon.cortical("a/x").tick == count


def test_the_caller_is_told_what_was_refused(site):
    events = [
        outcome("a/x", "abc"),
        {"type": "mortality.died", "golem": "a/x", "ts": START_MS},
        outcome("a/x", hour=1),
        outcome("a/y", float("nan")),
        outcome("a/y", ts="5000-01-01"),
    ]
    response = site.http.post("/v1/events", content="\n".join(map(json.dumps, events)))

    assert (response.status_code, response.json()["accepted"]) == (207, 1)
    reasons = {each["index"]: each["reason"] for each in response.json()["refused"]}
    expected = {0: "pnl_pct", 2: "is dead", 3: "not a finite number", 4: "future"}
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[index] for index, words in expected.items())
    assert site.daimon.sql("select count(*) from dead_letters").fetchone() == (4,)
    assert site.http.post("/v1/events", json=events[0]).status_code == 422


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/advice", None, 400, "golem"),
        ("/v1/advice?golem=a/b/c", None, 400, "clade/name"),
        ("/v1/advice?golem=a&at=soon", None, 400, "ISO 8601"),
        ("/v1/advice?golem=a&aset=BTC", None, 400, "aset"),
        ("/v1/advice?golem=a&golem=b", None, 400, "twice"),
        ("/v1/explanation?golem=a&tick=1&at=2024-01-01", None, 400, "not both"),
        ("/v1/stream?types=Mood", None, 400, "MoodUpdate"),
        ("/v1/sql", None, 404, "openapi.json"),
        ("/v1/recall", b'{"golem": "a", "k": 0}', 400, "`k`"),
        ("/v1/recall", b'{"golem": "\xff"}', 400, "not JSON"),
        ("/v1/recall?k=3", b'{"golem": "a"}', 400, "body"),
        ("/v1/events", b" ", 400, "empty"),
        ("/v1/events", b"[" * 100_000, 400, "not JSON"),
        ("/v1/events", b"{}\n" * (BATCH_EVENTS + 1), 413, "10,000 events"),
        ("/v1/events", b" " * (BODY_BYTES + 1), 413, "limit"),
        ("/rpc", [b" " * BODY_BYTES, b"{}"], 413, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_are_told_why(demo, path, body, status, words):
    response = demo.http.request("GET" if body is None else "POST", path, content=body)
    assert response.status_code == status
    assert words in response.json()["error"]


def test_sql_in_a_name_is_only_a_name(site):
    golem = "x' OR '1'='1/$golem {parts} ?"
    site.daimon.publish([outcome(golem), outcome("other"), outcome("other", hour=1)])
    assert site.http.get("/v1/timeline", params={"golem": golem}).json()["ticks"] == 1
    fleet = site.http.get("/v1/fleet", params={"clade": golem.partition("/")[0]}).json()
    assert [standing["golem"] for standing in fleet["golems"]] == [golem]


def test_the_fleet_is_listed_worst_first_and_the_dead_last(site):
    site.daimon.publish(
        [
            {"type": "mortality.died", "golem": "gone"},
            {"type": "mortality.born", "golem": "fine"},
            {"type": "mortality.vitals", "golem": "failing", "economic": 0.05, "epistemic": 0.5},
            {"type": "mortality.born", "golem": "silent", "ts": START_MS, "personality": "eros"},
        ]
    )
    fleet = site.http.get("/v1/fleet").json()

    assert [each["golem"] for each in fleet["golems"]] == ["failing", "fine", "silent", "gone"]
    for standing in fleet["golems"]:
        advice = plain(site.daimon.advise(standing["golem"]))
        assert standing["reason"] == advice["reasons"][0]
        assert all(standing[key] == advice[key] for key in standing.keys() & advice.keys())
    worst = site.http.get("/v1/fleet?limit=1").json()
    assert (worst["total"], len(worst["golems"])) == (4, 1)


def test_a_thinned_timeline_keeps_every_extreme(demo):
    line = demo.http.get("/v1/timeline?golem=alpha/long&stretches=5").json()

    assert len(line["as_of"]) < 80 < scenario.HOURS < line["ticks"]
    assert line["as_of"] == sorted(line["as_of"])
    for name in ("price", "pleasure", "arousal", "dominance", "risk_scale", "tier"):
        query = f"select min({name}), max({name}) from emotion_log where golem = 'alpha/long'"
        kept = [value for value in line[name] if value is not None]
        assert (min(kept), max(kept)) == demo.daimon.sql(query).fetchone()

    span = {"golem": "alpha/long", "since": CRASH, "until": CRASH + 9 * HOUR_MS}
    zoomed = demo.http.get("/v1/timeline", params=span).json()
    assert sorted(set(zoomed["as_of"])) == list(range(CRASH, span["until"] + 1, HOUR_MS))


@pytest.mark.parametrize("golem", ["alpha/analyst", scenario.FARMER])
def test_explanations_agree_with_why_and_advise(demo, golem):
    times = [scenario.at(100), CRASH - HOUR_MS, CRASH]
    with demo.views.log() as log:
        ticks = [tick_at(log, golem, at) for at in times]
        explanations = explain(log, golem, ticks, [], demo.views.half_life_ms(golem))
    for at, explanation in zip(times, explanations, strict=True):
        causes = demo.daimon.why(golem, 8, at=at)
        assert [each.event_id for each in explanation.influences] == [c.event_id for c in causes]
        shares = [each.share for each in explanation.influences]
        assert shares == pytest.approx([cause.share for cause in causes])
        assert explanation.advice.tick == demo.daimon.advise(golem, at=at).tick


def test_a_timeline_keeps_every_step_and_trade_or_says_that_it_does_not(demo):
    query = """
        select tick from emotion_log where golem = ?
        qualify trigger = 'strategy.outcome' or risk_scale <> lag(risk_scale) over (order by tick)
            or tier <> lag(tier) over (order by tick)"""
    for golem in ("alpha/long", scenario.FARMER):
        steps = {tick for (tick,) in demo.daimon.sql(query, [golem]).fetchall()}
        with demo.views.log() as log:
            whole = read_timeline(log, golem, stretches=1, steps=len(steps) + 10)
            cut = read_timeline(log, golem, stretches=1, steps=3, keep=[100])
        assert (whole.has_every_step, steps <= set(whole.tick)) == (True, True)
        assert (cut.has_every_step, steps <= set(cut.tick), 100 in cut.tick) == (False, False, True)


def test_an_explanation_ages_as_advice_does(demo):
    for at in ({}, {"at": "2024-06-01"}):
        params = {"golem": "alpha/long", **at}
        explained = demo.http.get("/v1/explanation", params=params).json()["advice"]
        assert explained == demo.http.get("/v1/advice", params=params).json()
        assert explained["status"] == "stale"


def test_an_asset_that_was_let_go_has_no_scale(site):
    position = {"type": "strategy.position", "golem": "g", "asset": "X", "ts": START_MS}
    let_go = position | {"exposure": 0, "watch": False, "ts": START_MS + HOUR_MS}
    site.daimon.publish([position | {"exposure": 1}, let_go, outcome("g", hour=2)])
    held = site.daimon.advise("g", "X", at=START_MS).risk_scale

    line = site.http.get("/v1/timeline?golem=g&asset=X").json()
    assert line["asset_risk_scale"] == [held, None, None]
    assert site.http.get("/v1/explanation?golem=g&asset=X").json()["assets"] == []
