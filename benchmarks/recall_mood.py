"""Does mood decide among what is on topic? python benchmarks/recall_mood.py

Each of 40 topics has a cautionary and an optimising lesson, stored among 1,000 other notes over
60 days. An anxious and a confident golem ask about each topic, and the count is how often the
lesson of their own kind comes first, and how often a briefing holds it.
Everything goes through the public client, and moods come
from outcomes. The second table is what `on_topic=True` lets through.
"""

import argparse
import tempfile
from collections.abc import Iterator
from html import unescape
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from daimon import Daimon
from daimon.schemas.times import DAY_MS, to_ms

LESSONS = Path(__file__).with_name("lessons")
START_MS = to_ms("2024-03-01")
SPAN_MS = 60 * DAY_MS
#: The outcome that, repeated, brings on each mood.
PNL_PCT = {"anxious": -8, "confident": 5}
REPEATS = 30

#: With no valence in calm; with one; or with none, each stretch in a mood of its own.
Way = Literal["plain", "valence", "moody"]
WAYS: tuple[Way, ...] = ("plain", "valence", "moody")

#: What an agent hears that is about nothing it has stored.
IDLE_QUERIES = (
    *("Yes, go ahead", "ok", "Thanks, that is all for now", "Please continue", "Sounds good"),
    *("No, try again", "What next?", "Hello there", "Can you do that for me?", "Good morning"),
    *("a recipe for lemon pancakes", "Who painted the ceiling of the chapel?"),
    *("How far away is the moon?", "my knee hurts when I run", "Translate this poem into French"),
    *("Which team won the cup final?", "names for a new kitten", "the history of the violin"),
    *("How long do I boil an egg?", "Tell me a joke about penguins"),
)

_PEOPLE = ("Ana", "Bao", "Chidi", "Dana", "Emil", "Farah", "Goran", "Hana")
_THINGS = (
    *("the order router", "the billing service", "the staging cluster", "the price feed"),
    *("the customer portal", "the reporting database", "the ETH wallet", "the weekly report"),
    *("the mobile app", "the risk dashboard", "the search page", "the payroll export"),
    *("the trading journal", "the support inbox", "the build server", "the supplier list"),
    *("the model registry", "the portfolio sheet", "the office printer", "the test account"),
)
_NOTES = (
    "{who} now owns {what}",
    "The notes on {what} are in folder {n}",
    "{who} will review {what} on the {n}th floor after lunch",
    "Ticket {n} asks for a new logo on {what}",
    "Moved {what} to rack {n} in Frankfurt",
    "{who} renamed two fields in {what}",
    "Version {n} of {what} is scheduled for next quarter",
    "Met {who} for {n} minutes to talk through {what}",
    "{who} reported that {what} crashed at startup",
    "An alert fired because {what} was slow for {n} seconds",
    "{who} praised the new layout of {what}",
    "The audit of {what} passed with {n} checks green",
)


class Topic(NamedTuple):
    query: str
    caution: str
    opportunity: str


def read(name: str) -> list[Topic]:
    lines = (LESSONS / f"{name}.txt").read_text().splitlines()
    return [Topic(*line.split(" | ")) for line in lines if not line.startswith("#")]


def other_notes(count: int) -> list[str]:
    """Office notes that share words with the topics. A third are good or bad news."""
    random = Random(0)
    notes = [
        form.format(who=who, what=what, n=random.randint(4, 20))
        for form, who, what in product(_NOTES, _PEOPLE, _THINGS)
    ]
    return random.sample(list(dict.fromkeys(notes)), count)


def memories(topics: list[Topic], way: Way, others: int) -> Iterator[dict[str, Any]]:
    """The arguments of `remember`, shuffled, so that either lesson may be weeks the fresher."""
    random = Random(1)
    items: list[dict[str, Any]] = [{"text": text} for text in other_notes(others)]
    for topic in topics:
        for text, sign in ((topic.caution, -1), (topic.opportunity, 1)):
            given = {"valence": sign * random.randint(30, 80)} if way == "valence" else {}
            items.append({"text": text, **given})
    random.shuffle(items)
    for number, item in enumerate(items):
        yield {**item, "ts": START_MS + number * SPAN_MS // len(items)}


def induce(daimon: Daimon, golem: str, mood: str, ts: int) -> None:
    outcome = {"type": "strategy.outcome", "golem": golem, "pnl_pct": PNL_PCT[mood], "ts": ts}
    daimon.publish([outcome] * REPEATS)


def taught(daimon: Daimon, topics: list[Topic], way: Way, others: int) -> str:
    """A new golem that has stored the lessons and the other notes."""
    golem = uuid4().hex
    random = Random(2)
    events = []
    for item in memories(topics, way, others):
        if way == "moody":
            pnl_pct = random.choice(list(PNL_PCT.values()))
            events.append({"type": "strategy.outcome", "pnl_pct": pnl_pct / 2, "ts": item["ts"]})
        events.append({"type": "memory.remember", **item})
    daimon.publish([{**event, "golem": golem} for event in events])
    return golem


def own_kind_first(daimon: Daimon, topics: list[Topic], way: Way, mood: str, others: int) -> int:
    golem = taught(daimon, topics, way, others)
    induce(daimon, golem, mood, START_MS + SPAN_MS)
    return sum(
        daimon.recall(golem, topic.query, 3)[0].text
        == (topic.caution if mood == "anxious" else topic.opportunity)
        for topic in topics
    )


def briefed(daimon: Daimon, topics: list[Topic], way: Way, mood: str, others: int) -> int:
    """How many 300-token briefings on a topic hold the lesson of the mood's own kind."""
    golem = taught(daimon, topics, way, others)
    induce(daimon, golem, mood, START_MS + SPAN_MS)
    return sum(
        (topic.caution if mood == "anxious" else topic.opportunity)
        in unescape(daimon.brief(golem, topic.query, tokens=300).text)
        for topic in topics
    )


def let_through(daimon: Daimon, topics: list[Topic], others: int) -> tuple[int, int, int]:
    """Lessons kept for their own query, other memories kept, and idle queries that get any."""
    golem = taught(daimon, topics, "plain", others)
    lessons = strays = 0
    for topic in topics:
        texts = [hit.text for hit in daimon.recall(golem, topic.query, on_topic=True)]
        lessons += sum(text in topic for text in texts)
        strays += sum(text not in topic for text in texts)
    answered = sum(bool(daimon.recall(golem, text, on_topic=True)) for text in IDLE_QUERIES)
    return lessons, strays, answered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=["tuning", "held_out"])
    parser.add_argument("--others", type=int, default=1_000)
    arguments = parser.parse_args()
    others = arguments.others
    # One folder, so that each text is embedded once.
    with tempfile.TemporaryDirectory() as folder:
        for name, memory in product(arguments.sets, ({}, {"model": "none"})):
            topics = read(name)
            settings = {"memory": memory}
            print(f"{name}, {'no model' if memory else 'default model'}: of {len(topics)} topics")
            with Daimon.open(folder, settings=settings) as daimon:
                for way in WAYS:
                    counts = (
                        f"{mood} {own_kind_first(daimon, topics, way, mood, others)} "
                        f"(briefed {briefed(daimon, topics, way, mood, others)})"
                        for mood in PNL_PCT
                    )
                    print(f"  {way:10}{', '.join(counts)}", flush=True)
                lessons, strays, answered = let_through(daimon, topics, others)
            print(
                f"  on topic: {lessons} of {2 * len(topics)} lessons, {strays} other hits; "
                f"{answered} of {len(IDLE_QUERIES)} idle queries get a hit"
            )


if __name__ == "__main__":
    main()
