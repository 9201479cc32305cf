"""Evidence recall@10 on LoCoMo: python benchmarks/recall_locomo.py locomo10.json

The data (Maharana et al. 2024, github.com/snap-research/LoCoMo) is CC BY-NC 4.0 and not shipped.
Each conversation is one golem, each turn one memory dated by its chat. Questions of categories
1 to 4 are asked in order on the same store, so access times and the contrarian schedule are live.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from daimon.processors.memory.library import Library
from daimon.processors.tables import Tables
from daimon.schemas.emotions import PROTOTYPES
from daimon.schemas.events import Remember
from daimon.schemas.memory import Embedder, MemorySettings, Query
from daimon.schemas.pad import NEUTRAL, Pad
from daimon.schemas.times import to_ms
from daimon.state.embedder import open_embedder

K = 10
MOODS = {"off": NEUTRAL} | {name: PROTOTYPES[name] for name in ("joy", "fear", "sadness", "anger")}


class Turn(NamedTuple):
    id: str
    text: str
    at_ms: int


class Conversation(NamedTuple):
    turns: list[Turn]
    #: Each with the ids of the turns that answer it.
    questions: list[tuple[str, set[str]]]


class Subject(Protocol):
    """A fresh golem in a fixed mood."""

    def remember(self, turn: Turn) -> None: ...

    def recall(self, question: str) -> list[str]: ...


class LibrarySubject:
    def __init__(self, embedder: Embedder, mood: Pad, settings: MemorySettings) -> None:
        self._library = Library(Tables(), embedder)
        self._library.settings = settings
        self._mood = mood
        self._now_ms = 0

    def remember(self, turn: Turn) -> None:
        self._now_ms = max(self._now_ms, turn.at_ms)
        self._library.remember("g", turn.id, turn.at_ms, Remember(golem="g", text=turn.text), None)

    def recall(self, question: str) -> list[str]:
        recalled = self._library.recall("g", Query(text=question, k=K), self._mood, self._now_ms)
        return [hit.id for hit in recalled.hits]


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
        at_ms = to_ms(datetime.strptime(date, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC))
        for turn in chats[f"session_{number}"]:
            text = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}"
            yield Turn(turn["dia_id"], text.strip(), at_ms)


def evidence_recall(conversations: list[Conversation], new_subject: Callable[[], Subject]) -> float:
    """The percentage of a question's evidence among its hits, averaged over questions."""
    shares = []
    for turns, questions in conversations:
        subject = new_subject()
        for turn in turns:
            subject.remember(turn)
        for question, evidence in questions:
            shares.append(len(evidence.intersection(subject.recall(question))) / len(evidence))
    return 100 * fmean(shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "daimon-benchmarks")
    arguments = parser.parse_args()
    conversations = read(arguments.data)
    default = MemorySettings()
    model = open_embedder(default.model, arguments.cache)
    model.embed(["Fail here rather than measure BM25 by mistake."], keep=False)

    def report(name: str, embedder: Embedder, mood: Pad, settings: MemorySettings) -> None:
        found = evidence_recall(conversations, lambda: LibrarySubject(embedder, mood, settings))
        print(f"{name:<34}{found:5.1f}%", flush=True)

    print(f"{sum(len(c.questions) for c in conversations)} questions, evidence recall@{K}")
    for name, mood in MOODS.items():
        report(f"defaults, mood {name}", model, mood, default)
    report("no model, mood off", open_embedder("none", None), NEUTRAL, default)
    report("context_weight = 0, mood off", model, NEUTRAL, MemorySettings(context_weight=0))
    report(
        'scoring = "literal", mood fear', model, MOODS["fear"], MemorySettings(scoring="literal")
    )


if __name__ == "__main__":
    main()
