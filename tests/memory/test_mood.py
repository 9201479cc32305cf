"""Mood decides among what is on topic, and nowhere else."""

import pytest

from benchmarks import recall_mood
from daimon.processors.valence.score import valence_of
from daimon.processors.valence.stance import stance_of
from daimon.schemas.pad import NEUTRAL, Pad
from daimon.schemas.times import DAY_MS
from tests.memory.driver import FEAR, JOY, Driver, feeling

CAUTION = "Never chase a breakout on thin volume"
OPPORTUNITY = "Adding on the retest of a breakout gives a better price"


def own_kind_first(driver, topics):
    return [
        sum(driver.hits(topic.query, mood, k=3)[0].text == topic[kind] for topic in topics)
        for kind, mood in ((1, FEAR), (2, JOY))
    ]


def taught(embedder, topics, way):
    driver = Driver(embedder)
    for number, item in enumerate(recall_mood.memories(topics, way, 1_000)):
        driver.now_ms = item.pop("ts")
        driver.remember(str(number), **item)
    return driver


@pytest.mark.parametrize(
    ("with_model", "way"), [(True, "plain"), (True, "valence"), (False, "valence")]
)
def test_each_mood_gets_its_own_kind_first_among_1000_notes(model, with_model, way):
    topics = recall_mood.read("held_out")
    assert min(own_kind_first(taught(model if with_model else None, topics, way), topics)) >= 34


@pytest.mark.parametrize("others", [0, 30, 3_000])
@pytest.mark.parametrize("headings", [("", ""), ("Warning: ", "Tip: ")])
def test_what_a_lesson_says_outweighs_its_age_and_the_mood_it_was_written_in(others, headings):
    driver = Driver()
    driver.remember("caution", headings[0] + CAUTION, feeling("joy", mood=JOY))
    driver.now_ms += 90 * DAY_MS
    for number in range(others):
        driver.remember(str(number), f"Invoice {number} was filed", valence=0)
    driver.remember("opportunity", headings[1] + OPPORTUNITY, feeling("fear", 0.4, FEAR))

    assert driver.recall("breakout retest", FEAR, k=2) == ["caution", "opportunity"]
    assert driver.recall("breakout volume", JOY, k=2) == ["opportunity", "caution"]
    assert driver.recall("breakout volume", FEAR, mode="cross")[0] == "opportunity"


def test_a_given_valence_wins_over_the_words(model):
    driver = Driver(model)
    driver.remember("good", CAUTION, valence=40)
    driver.remember("bad", OPPORTUNITY, valence=-40)
    assert [driver.recall("breakouts", mood)[0] for mood in (FEAR, JOY)] == ["bad", "good"]


@pytest.mark.parametrize(
    ("query", "mood"),
    [
        ("Which port does the database use?", FEAR),
        ("database port", NEUTRAL),
        ("database port", Pad(-0.01, 0.01, -0.01)),
    ],
)
def test_a_question_of_fact_or_a_faint_mood_gets_the_best_match(model, query, mood):
    driver = Driver(model)
    for text in ("The database listens on port 5432", "The database crashed and lost data"):
        driver.remember(text, text)
    for text in recall_mood.other_notes(60):
        driver.remember(text, text)
    assert driver.recall(query, mood)[0].endswith("5432")


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("Don\u2019t ignore failing health checks", -1),
        ("Make sure the order was cancelled before sending another", -1),
        ("Batching the writes halves the latency", 1),
        ("The node runs in Frankfurt", 0),
    ],
)
def test_advice_leans_by_its_wording(text, sign):
    assert round(stance_of(text, valence_of(text))) == sign
