import pytest

from daimon import InvalidInput, vitals_from
from daimon.schemas.times import DAY_MS
from tests.life.story import Golem


def test_each_phase_tightens_advice_and_the_last_brings_acceptance(golem):
    for funds in (1.0, 0.35, 0.28, 0.18, 0.02):
        golem.vitals(funds)
    assert golem.log("phase, risk_scale") == [
        ("thriving", 1), ("stable", 1), ("conservation", 0.5), ("declining", 0.25), ("terminal", 0),
    ]  # fmt: skip
    assert golem.log("primary_emotion, goal")[-1] == ("anticipation", "legacy")


def test_acceptance_lays_fear_to_rest(golem):
    assert golem.trade([-30]).advice.emotion == "fear"
    assert golem.vitals(0.01).advice.emotion == "anticipation"


def test_a_phase_is_left_upward_only_with_a_margin(golem):
    for funds in (0.29, 0.315, 0.34):
        golem.vitals(funds)
    _, (vitality, phase), (_, last) = golem.log("vitality, phase")
    assert vitality > 0.5
    assert (phase, last) == ("conservation", "stable")


@pytest.mark.parametrize(
    ("economic", "epistemic", "hazard", "emotion", "cause"),
    [
        (1.0, 0.9, None, "trust", "fitness"),
        (0.4, 0.9, None, "anticipation", "funds"),
        (1.0, 0.45, None, "fear", "falling"),
        (1.0, 0.18, None, "disgust", "fitness"),
        (1.0, 0.9, 0.0004, "anticipation", "hazard"),
    ],
)
def test_the_strongest_clock_names_the_emotion(golem, economic, epistemic, hazard, emotion, cause):
    golem.vitals(1.0).vitals(economic, epistemic, hazard=hazard)
    felt = golem.log("primary_emotion, cause")[-1]
    assert felt[0] == emotion
    assert cause in felt[1]


@pytest.mark.parametrize(("drag", "phase"), [(0.3, "declining"), (0, "thriving")])
def test_age_drags_on_vitality_unless_switched_off(store, drag, phase):
    golem = Golem(store(mortality={"age_drag": drag}), gap_ms=250 * DAY_MS).vitals(1).vitals(1)
    assert golem.cortical().phase == phase


def test_a_death_saddens_the_clade_alone_and_makes_it_share_more(golem, daimon):
    sibling, stranger = (Golem(daimon, name).vitals(1) for name in ("c/sibling", "other/one"))
    before = sibling.advice

    golem.vitals(1).die()

    assert sibling.log("primary_emotion, caught_from")[-1] == ("sadness", golem.name)
    assert sibling.advice.mood.pleasure < before.mood.pleasure
    assert sibling.advice.sharing_threshold == pytest.approx(before.sharing_threshold - 0.15)
    assert stranger.advice.tick == 1
    assert sibling.vitals(1, times=101).advice.sharing_threshold == before.sharing_threshold


def test_the_nearer_death_the_lower_the_bar_to_share(golem):
    golem.vitals(1).vitals(1, hazard=0.0005).vitals(0.01, hazard=0.0005)
    assert [bar for (bar,) in golem.log("sharing_threshold")] == pytest.approx([0.6, 0.45, 0.2])


def test_helplessness_is_announced_once_and_small_wins_lead_out(golem, daimon):
    golem.trade([-3] * 260)

    assert [(e.situation, e.valence, e.source) for e in golem.fired()] == [
        ("learned_helplessness_detected", -0.8, "helplessness_detector")
    ]
    assert ("helplessness",) in daimon.sql("select cause from alerts").fetchall()
    assert "recall siblings' successes" in " ".join(golem.advice.reasons)

    usual = Golem(daimon, "content").trade([0.5]).log("intensity, felt_arousal, felt_dominance")[-1]
    heartened = golem.trade([0.5]).log("intensity, felt_arousal, felt_dominance")[-1]
    assert all(more > less for more, less in zip(heartened, usual, strict=True))
    assert "helpless" not in " ".join(golem.trade([0.5] * 160).advice.reasons)


def test_vitals_come_from_the_scarcer_of_drawdown_and_budget(daimon):
    def funds(**known):
        return vitals_from("g", **known).economic

    assert funds() == 1
    assert funds(drawdown=-5, drawdown_limit=20) == 0.75
    assert funds(drawdown=5, drawdown_limit=20, budget_left=30, budget=100) == 0.3
    assert funds(drawdown=25, drawdown_limit=20) == funds(budget_left=-1, budget=9) == 0
    daimon.publish(vitals_from("g", drawdown=19.5, drawdown_limit=20))
    assert daimon.cortical("g").phase == "terminal"


def test_a_hit_rate_counts_as_far_as_there_are_predictions():
    def fitness(hits, predictions):
        return vitals_from("g", hits=hits, predictions=predictions).epistemic

    assert fitness(0, 100) < 0.1 < 0.7 < fitness(0, 1) < fitness(0, 0) < fitness(75, 100)
    assert fitness(5_000, 10_000) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("known", "named"),
    [
        ({"drawdown": 5}, "drawdown_limit"),
        ({"drawdown": float("nan"), "drawdown_limit": 5}, "is nan"),
        ({"budget_left": 1, "budget": 0}, "`budget` is 0"),
        ({"hits": 3, "predictions": 2}, "hits"),
        ({"chance": 50}, "chance"),
    ],
)
def test_vitals_that_make_no_sense_are_refused(known, named):
    with pytest.raises(InvalidInput, match=named):
        vitals_from("g", **known)
