"""Memory through the front doors. tests/memory has its rules."""

import pytest

from benchmarks import recall_locomo
from daimon import Daimon, InvalidInput
from daimon.schemas.times import DAY_MS
from tests.life.story import TRAP, Golem, ids, refusals
from tests.paths import DATA, needs_data
from tests.stack import invoke, invoke_json


@needs_data
@pytest.mark.usefixtures("model_files")
def test_locomo_evidence_is_found_in_any_mood(embedded):
    # One conversation keeps this quick; benchmarks/recall_locomo.py runs them all.
    conversations = recall_locomo.read(DATA / "locomo" / "conversations_0_4.json")[:1]
    calm = recall_locomo.evidence_recall(embedded, conversations)
    assert calm >= 74
    assert recall_locomo.evidence_recall(embedded, conversations, "fear") >= calm - 1


@pytest.mark.usefixtures("model_files")
def test_the_model_finds_a_memory_that_shares_no_word_with_the_query(embedded):
    for text in ("USDC fell far below one dollar", "The report is due on Friday", "Lunch is late"):
        embedded.remember("g", text)
    hits = embedded.recall("g", "stablecoin lost its peg")
    assert (hits[0].text[:4], hits[0].bm25, hits.notes) == ("USDC", 0, ())


def test_without_a_model_recall_uses_words_and_says_so(store, tmp_path):
    golem = Golem(store(memory={"model": str(tmp_path / "missing")}))
    golem.note("the bridge was drained", "bridge")
    golem.note("lunch is late")
    hits = golem.recall("draining bridges")
    assert (hits[0].id, hits[0].cosine) == ("bridge", None)
    assert "BM25" in hits.notes[0]


@pytest.mark.parametrize(("weight", "expected"), [(0.2, ["bad", "good"]), (0, ["good", "good"])])
def test_a_fearful_and_a_confident_golem_recall_differently(store, weight, expected):
    daimon, recalled = store(memory={"emotional_weight": weight}), []
    for name, pnl in (("fearful", -8), ("confident", 5)):
        golem = Golem(daimon, name)
        golem.note("The leveraged ETH trade ended in a terrible loss", "bad")
        golem.note("The leveraged ETH trade ended in a wonderful profit", "good")
        golem.note("The report is due on Friday")
        recalled += ids(golem.trade([pnl] * 20).recall("leveraged ETH trade", 1))
    assert recalled == expected


def test_a_memory_is_tagged_and_an_intense_event_is_one_by_itself(golem):
    golem.note("a quiet start")
    golem.trade([-1]).trade([-18], TRAP).note("closing everything")
    golem.send("market.anomaly", kind="exploit")

    calm, episode, shaken, *_ = golem.memories()
    assert calm.tag is None
    assert (episode.origin, episode.tag.trigger) == ("episode", "strategy.outcome")
    assert (episode.tags, shaken.tag.emotion) == (tuple(sorted(TRAP)), "fear")


def test_a_crash_is_one_pinned_episode(golem):
    (episode,) = golem.send("market.anomaly", 20, kind="exploit").memories()
    assert episode.pinned


def test_filters_and_the_past(golem):
    golem.note("the deploy failed", "early", tags=["ci"], kind="log")
    then, golem.now_ms = golem.now_ms, golem.now_ms + DAY_MS
    golem.note("the deploy succeeded", "late", importance=0.9)

    for early in ({"at": then}, {"until": then}, {"max_valence": -10}, {"tags": ["ci"]}):
        assert ids(golem.recall("deploy", **early)) == ["early"]
    assert ids(golem.recall("deploy", min_importance=0.8)) == ["late"]
    with pytest.raises(InvalidInput, match="colour"):
        golem.recall("deploy", colour="red")


def test_the_clade_is_searched_only_on_request(golem, daimon):
    golem.note("the pool is shallow", "ours")
    daimon.remember("other/one", "the pool is deep")
    assert daimon.recall("c/newcomer", "pool") == []
    hits = daimon.recall("c/newcomer", "pool", clade=True)
    assert ([hit.golem for hit in hits], hits.weights.emotional) == ([golem.name], 0.15)


def test_feedback_reorders_and_a_retry_counts_once(golem):
    for name in ("first", "second"):
        golem.note("restart the node", name)
    assert ids(golem.recall("node")) == ["second", "first"]
    for _ in range(2):
        assert golem.feedback("first", request_id="once").validated == 1
    assert ids(golem.recall("node")) == ["first", "second"]
    with pytest.raises(InvalidInput, match="no memory 'third'"):
        golem.feedback("third")


def test_a_forgotten_memory_is_in_no_answer_and_no_table(golem, daimon):
    golem.note("the password is swordfish", "secret")
    golem.recall("password", request_id="asked")

    assert (golem.forget("secret"), golem.forget("secret")) == (1, 0)

    assert golem.memories() == golem.recall("password") == []
    assert golem.recall("password", at=golem.now_ms) == []
    with pytest.raises(InvalidInput, match="reply is gone"):
        golem.recall("password", request_id="asked")
    assert "swordfish" not in str(daimon.sql("select to_json(l) from emotion_log l").fetchall())


def test_a_list_is_whole_and_in_order_across_pages(golem, daimon):
    names = [str(number) for number in range(250)]
    daimon.publish([golem.event("memory.remember", id=name, text=name) for name in names])
    assert ids(golem.memories()) == names
    assert ids(golem.memories(after="9", limit=120)) == names[10:130]
    with pytest.raises(InvalidInput, match="limit"):
        golem.memories(limit=-1)


def test_own_vectors_are_searched_and_every_misfit_is_explained(tmp_path):
    settings = {"memory": {"model": "none"}}
    with Daimon.open(tmp_path, settings=settings) as daimon:
        daimon.remember("g", "one", id="east", vector=[1, 0])
        daimon.remember("g", "two", id="north", vector=[0, 1])
    with Daimon.open(tmp_path, settings=settings) as daimon:
        golem = Golem(daimon)
        assert ids(golem.recall(vector=[0.9, 0.1])) == ["east", "north"]
        for vector, words in ((None, "reembed"), ([1, 0, 0], "3 dimensions"), ([0, 0], "zeros")):
            with pytest.raises(InvalidInput, match=words):
                golem.remember("three", vector=vector)
        with pytest.raises(InvalidInput, match="dimension 3"):
            golem.recall(vector=[1, 0, 0])
        golem.send("memory.remember", text="three", vector=[1, 0, 0])
        assert "3 dimensions" in refusals(daimon)[0]

        assert golem.reembed() == 2
        golem.remember("three")
        assert [memory.vector for memory in golem.memories()] == [None] * 3


def test_the_commands(tmp_path):
    (tmp_path / "daimon.toml").write_text('[memory]\nmodel = "none"\n')
    with Daimon.open(tmp_path / "data", settings=tmp_path / "daimon.toml") as daimon:
        Golem(daimon).trade([-2] * 3, TRAP, params={"leverage": 5, "hedged": False})
        Golem(daimon, "gone").trade([2] * 10 + [-9] * 10).die()

    def run(*args, runner=invoke_json, **options):
        return runner(*args, "--data", "data", cwd=tmp_path, **options)

    run("remember", "g", "the bridge was drained", "--id", "m", "--tag", "defi")
    recalled = run("recall", "g", "bridge", "--tag", "defi", runner=invoke)
    assert "the bridge was drained" in recalled.stdout
    assert "BM25" in recalled.stderr
    assert run("feedback", "g", "m", "good")[0]["validated"] == 1
    assert [memory["id"] for memory in run("memories", "g")] == ["m"]
    assert run("forget", "g", "m") == [{"forgotten": 1}]
    (gut,) = run("gut", "g", "--param", "leverage=5.2", "--param", "hedged=false")
    assert gut["verdict"] == "warning"
    assert "A tragic life" in run("testament", "gone", runner=invoke).stdout
    refused = run("remember", "gone", "too late", runner=invoke, check=False)
    assert refused.returncode
    assert "is dead" in refused.stderr
