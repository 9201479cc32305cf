import pytest

from daimon import InvalidInput
from daimon.schemas.times import HOUR_MS
from tests.life.story import TRAP, Golem, ids


def shaken(daimon, name="g"):
    golem = Golem(daimon, name)
    for number in range(4):
        golem.trade([-15], [*TRAP, f"day:{number}"])
    return golem


def test_a_dream_calms_episodes_and_keeps_their_tag_and_lesson(daimon):
    golem = shaken(daimon)
    plan, gut, mood = golem.dream_plan(), golem.gut(TRAP, peek=True), golem.advice.mood
    assert plan.urgent

    report = golem.dream()

    assert ids(report.replays) == ids(plan.episodes)
    assert report.load_after == pytest.approx(0.7 * plan.load)
    assert not golem.dream_plan().urgent
    dreamt = {memory.id: memory for memory in golem.memories()}
    for episode in plan.episodes:
        after = dreamt[episode.id]
        assert (after.text, after.tag) == (episode.text, episode.tag)
        assert after.dreamt_pad.arousal == pytest.approx(0.7 * episode.tag.pad.arousal)
        assert after.dreamt_pad.pleasure == episode.tag.pad.pleasure
    assert golem.gut(TRAP, peek=True) == gut
    assert golem.advice.mood.arousal < mood.arousal
    assert golem.mood_summaries() == [report.consolidated.summary]


@pytest.mark.parametrize(("pnl", "emotion"), [(-4, "fear"), (4, "joy")])
def test_the_mood_chooses_what_is_dreamt(store, pnl, emotion):
    golem = Golem(store(memory={"dream_episodes": 1})).trade([-15, 9]).trade([pnl] * 30)
    assert [episode.tag.emotion for episode in golem.dream_plan().episodes] == [emotion]


def test_an_outside_engine_dreams_what_it_likes_and_reports_back(daimon):
    golem = shaken(daimon)
    first, second, *_ = ids(golem.dream_plan().episodes)

    golem.dream([first, second], validated=[first])
    for kind in ("validated", "refuted", "insight"):
        golem.send("memory.dream", kind=kind)
    golem.now_ms += 2 * HOUR_MS
    golem.send("memory.dream", kind="threat", tier=1, text="the oracle can be moved")

    dreamt = {m.id: m.strength for m in golem.memories() if m.dream_cycles}
    assert dreamt == {first: 1.5, second: 1.0}
    felt = golem.log("primary_emotion", "trigger = 'memory.dream'")
    assert felt == [("joy",), ("surprise",), ("anticipation",), ("fear",)]
    assert "oracle" in golem.recall("oracle", 1)[0].text


def test_a_refused_or_retried_dream_calms_nothing(daimon):
    golem = shaken(daimon)
    before = golem.advice
    with pytest.raises(InvalidInput, match="validated but was not dreamt"):
        golem.dream(["episode:1"], validated=["episode:2"])
    assert golem.advice == before

    report, calmed = golem.dream(request_id="night"), golem.advice
    for _ in range(5):
        golem.gut(TRAP, peek=True)
    assert (golem.dream(request_id="night"), golem.advice) == (report, calmed)


def test_a_mind_wanders_to_an_episode_until_it_is_calmed_or_forgotten(daimon):
    haunted, rested, amnesic = (Golem(daimon, name).trade([-15]) for name in "abc")
    rested.dream()
    amnesic.forget("episode:1")
    for golem in (haunted, rested, amnesic):
        golem.trade([0] * 1_200)

    visits = haunted.log("tick, wandered_to", "wandered_to is not null")
    assert visits == [(tick, "episode:1") for tick in (200, 400, 600, 800)]
    (before,), (after,) = haunted.log("arousal", "tick in (199, 200)")
    assert after > before
    assert rested.log("tick", "wandered_to is not null") == []
    assert amnesic.log("tick", "wandered_to is not null") == []
