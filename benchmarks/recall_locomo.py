"""Evidence recall@10 on LoCoMo: python benchmarks/recall_locomo.py locomo10.json

The data (Maharana et al. 2024, github.com/snap-research/LoCoMo) is CC BY-NC 4.0 and not shipped.
Each conversation is one golem, each turn one memory dated by its chat. Questions of categories
1 to 4 are asked in order on the same store, so access times and the contrarian schedule are live.
Everything goes through the public client, and a mood comes from events, as a user's would.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from uuid import uuid4

from daimon import Daimon

K = 10
#: Each event is repeated after the last turn, until the mood has settled.
MOODS: dict[str, dict[str, Any]] = {
    "joy": {"type": "strategy.outcome", "pnl_pct": 5},
    "fear": {"type": "strategy.outcome", "pnl_pct": -8},
    "sadness": {"type": "strategy.outcome", "pnl_pct": -5},
    "anger": {"type": "strategy.failure", "action": "deploy"},
}
REPEATS = 60


class Turn(NamedTuple):
    id: str
    text: str
    ts: datetime


class Conversation(NamedTuple):
    turns: list[Turn]
    #: Each with the ids of the turns that answer it.
    questions: list[tuple[str, set[str]]]


class Found(NamedTuple):
    #: The percentage of a question's evidence among its hits, averaged over questions.
    recall: float
    #: The percentage of questions whose first hit is evidence.
    first: float


def read(path: Path) -> list[Conversation]:
    conversations = []
    for sample in json.loads(path.read_bytes()):
        turns = list(_turns(sample["conversation"]))
        ids = {turn.id for turn in turns}
        questions = [
            (qa["question"], evidence)
            for qa in sample["qa"]
            if qa["category"] <= 4
            and (evidence := ids & set(re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))))
        ]
        conversations.append(Conversation(turns, questions))
    return conversations


def _turns(chats: dict[str, Any]) -> Iterator[Turn]:
    for number in count(1):
        if f"session_{number}" not in chats:
            return
        date = chats[f"session_{number}_date_time"]
        ts = datetime.strptime(date, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in chats[f"session_{number}"]:
            text = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}"
            yield Turn(turn["dia_id"], text.strip(), ts)


def evidence_recall(
    daimon: Daimon,
    conversations: list[Conversation],
    mood: str | None = None,
    *,
    model: bool = True,
) -> float:
    return measure(daimon, conversations, mood, model=model).recall


def measure(
    daimon: Daimon, conversations: list[Conversation], mood: str | None, *, model: bool
) -> Found:
    shares = []
    firsts = []
    for turns, questions in conversations:
        golem = uuid4().hex
        for turn in turns:
            daimon.remember(golem, turn.text, id=turn.id, ts=turn.ts)
        if mood:
            daimon.publish([{**MOODS[mood], "golem": golem, "ts": turns[-1].ts}] * REPEATS)
            assert abs(daimon.advise(golem).mood.pleasure) > 0.3, f"{mood} was not induced"
        for question, evidence in questions:
            hits = daimon.recall(golem, question, K)
            assert not (model and hits.notes), hits.notes  # Never measure BM25 by mistake.
            shares.append(len(evidence.intersection(hit.id for hit in hits)) / len(evidence))
            firsts.append(hits[0].id in evidence)
    return Found(100 * fmean(shares), 100 * fmean(firsts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    conversations = read(parser.parse_args().data)
    print(f"{sum(len(c.questions) for c in conversations)} questions, evidence recall@{K}")
    runs: list[tuple[str | None, dict[str, Any]]] = [
        *((mood, {}) for mood in (None, *MOODS)),
        (None, {"model": "none"}),
        (None, {"context_weight": 0}),
        ("fear", {"scoring": "literal"}),
    ]
    # One folder, so that each turn is embedded once.
    with tempfile.TemporaryDirectory() as folder:
        for mood, memory in runs:
            with Daimon.open(folder, settings={"memory": memory}) as daimon:
                found = measure(daimon, conversations, mood, model="model" not in memory)
            figures = f"{found.recall:5.1f}%, first hit {found.first:.1f}%"
            print(f"{memory or 'defaults'!s:26}{mood or 'neutral':10}{figures}", flush=True)


if __name__ == "__main__":
    main()
