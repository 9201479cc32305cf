"""Identifiers, other scripts, long texts and periods; and what is on topic at all."""

import pytest

from benchmarks.recall_mood import IDLE_QUERIES, other_notes
from daimon.processors.retrieval.memory.search.periods import periods_in
from daimon.schemas.pad import NEUTRAL
from daimon.schemas.times import DAY_MS, to_ms
from tests.memory.driver import FEAR, JOY, START_MS, Driver

REVIEW = "The desk compared its fills with the statement and reviewed the margin. " * 60
#: Each query, and the memory that it is for.
WANTED = {
    "connection refused": "got ConnectionRefusedError from the gateway",
    "RateLimitExceeded": "the rate limit was exceeded at noon",
    "max retries": "MAX_RETRIES is 7",
    "http response": "parseHTTPResponse returns bytes",
    "getUserId": "renamed get_user_id",
    "SOLUSDC": "SOL/USDC has a wide spread",
    "doge": "DOGEUSDT has a wide spread",
    "avax-usd": "AVAXUSD has a wide spread",
    "zurich cafe": "Meet at the Café in Zürich",
    "ADA": "\uff21\uff24\uff21 is listed",
    "止损": "昨晚止损已触发",
    "止盈": "昨晚止盈已触发",
    "京都": "来週は京都で会議があります",
    "東京": "来週は東京都庁で会議があります",
    "ทองคำ": "ราคาทองคำลดลง",
    "วันจันทร์": "ประชุมทุกวันจันทร์",
    "ກາເຟ": "ລູກຄ້າມັກກາເຟດຳ",
    "កាហ្វេ": "អតិថិជនចូលចិត្តកាហ្វេខ្មៅ",
    "서울": "회의는 서울에서 열립니다",
    "किताब": "मेरी किताब मेज़ पर है",
    "кофе": "Клиент любит чёрный кофе",
    "Lisbon": f"{REVIEW} The offsite is in Lisbon.",
    "custodian Fireblocks": f"{REVIEW} The custodian is now Fireblocks.",
}
NEAR_MISSES = ("Flights to Porto and Madrid are booked", "Portugal is warm", "Встреча в среду")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(True, id="model", marks=pytest.mark.model),
        pytest.param(False, id="no model"),
    ],
)
def embedder(request):
    return request.getfixturevalue("model") if request.param else None


@pytest.fixture(scope="module")
def stocked(embedder):
    """What is wanted is a month older than the rest."""
    driver = Driver(embedder, contrarian_share=0)
    for query, text in WANTED.items():
        driver.remember(query, text)
    driver.now_ms += 30 * DAY_MS
    for text in (*NEAR_MISSES, *other_notes(60)):
        driver.remember(text, text)
    return driver


@pytest.mark.parametrize("query", WANTED)
def test_the_memory_with_the_words_comes_first_and_is_on_topic(stocked, query):
    assert stocked.recall(query, at_ms=stocked.now_ms)[0] == query
    assert stocked.recall(query, at_ms=stocked.now_ms, on_topic=True)[0] == query


@pytest.mark.parametrize("query", [*IDLE_QUERIES[:12], "", "แมว", "собака"])
@pytest.mark.parametrize("mood", [NEUTRAL, FEAR, JOY])
def test_weak_matches_are_left_out_only_on_request(stocked, query, mood):
    assert stocked.recall(query, mood, on_topic=True) == []
    assert len(stocked.recall(query, mood, k=3, at_ms=stocked.now_ms)) == 3


def test_a_paraphrase_is_on_topic_even_as_the_only_memory(model):
    driver = Driver(model)
    driver.remember("m", "The stablecoin lost its peg overnight")
    assert driver.recall("stable coins losing their dollar value", on_topic=True) == ["m"]
    assert driver.recall("Yes, go ahead", on_topic=True) == []


def test_a_long_error_finds_the_lesson_that_shares_a_few_of_its_words(embedder):
    driver = Driver(embedder)
    driver.remember("lesson", "On InsufficientFunds, cancel the open orders first")
    driver.remember("aside", "The file server is in Frankfurt")
    error = (
        'Traceback (most recent call last): File "bot.py", line 88, in place_order '
        "ccxt.InsufficientFunds: account has insufficient balance for requested action"
    )
    assert driver.recall(error, on_topic=True) == ["lesson"]


@pytest.mark.parametrize(
    ("phrase", "since", "until"),
    [
        ("today", "2024-01-10", "2024-01-11"),
        ("Yesterday's", "2024-01-09", "2024-01-10"),
        ("the day before yesterday", "2024-01-08", "2024-01-09"),
        ("two days ago", "2024-01-08", "2024-01-09"),
        ("12 days ago", "2023-12-29", "2023-12-30"),
        ("a few days ago", "2024-01-05", "2024-01-09"),
        ("last night", "2024-01-09T18:00Z", "2024-01-10T06:00Z"),
        ("an hour ago", "2024-01-10T10:30Z", "2024-01-10T11:30Z"),
        ("a week ago", "2023-12-31", "2024-01-07"),
        ("last Friday", "2024-01-05", "2024-01-06"),
        ("last Wednesday", "2024-01-03", "2024-01-04"),
        ("this week", "2024-01-08", "2024-01-11"),
        ("last week", "2024-01-01", "2024-01-08"),
        ("last month", "2023-12-01", "2024-01-01"),
        ("last year", "2023-01-01", "2024-01-01"),
        ("in the last 3 days", "2024-01-07T12:00Z", "2024-01-10T12:00:00.001Z"),
        ("the past week", "2024-01-03T12:00Z", "2024-01-10T12:00:00.001Z"),
    ],
)
def test_periods_count_back_from_now(phrase, since, until):
    periods, _ = periods_in(f"fills {phrase}?", to_ms("2024-01-10T12:00Z"))
    assert periods == {(to_ms(since), to_ms(until))}


@pytest.mark.parametrize("text", ["the last week of May", "my last trade", "deploys on Friday"])
def test_other_words_of_time_name_no_period(text):
    assert periods_in(text, START_MS) == (set(), text)


def test_a_period_chooses_among_matches_or_stands_alone(embedder):
    driver = Driver(embedder)
    notes = iter(other_notes(30))
    for day in range(10):
        driver.remember(f"decided {day}", f"We decided on plan {100 + day}, as discussed yesterday")
        for number in range(3):
            driver.remember(f"note {day} {number}", next(notes))
        driver.now_ms += DAY_MS

    assert driver.recall("what did we decide two days ago")[0] == "decided 8"
    assert driver.recall("what did we decide yesterday", FEAR)[0] == "decided 9"
    for query in ("what happened 5 days ago?", "what happened on 6 March?"):
        found = driver.recall(query, on_topic=True)
        assert sorted(found) == ["decided 5", "note 5 0", "note 5 1", "note 5 2"]
    assert driver.recall("what did we decide last year")[0].startswith("decided")
