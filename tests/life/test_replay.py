"""One seeded history of every event and request: however it is run, the same comes out."""

import random
from functools import partial

import pytest

from daimon import Daimon, InvalidInput
from daimon.schemas.times import MINUTE_MS
from tests.life.story import START_MS, call

pytestmark = pytest.mark.slow

SETTINGS = """
[memory]
model = "none"
max_episodes = 8
[markers]
max_markers = 100
[mood]
wandering_ticks = 5
"""
TRAITS = ["red", "hot", "deep", "new", "thin", "fast", "loud"]
ANGER = '<daimon>{"pad":[-0.4,0.6,0.1],"label":"anger","trigger":"it"}</daimon>'


class History:
    """Steps that each take a client and return its answer."""

    def __init__(self, seed):
        self.rng, self.ts, self.step = random.Random(seed), START_MS, 0
        self.living = ["a/0", "a/1", "a/2", "b/0"]
        self.everyone = [*self.living]
        self.event_ids = {}
        self.memory_ids = {}

    def steps(self, count):
        for self.step in range(count):
            yield [self.event() for _ in range(self.rng.randint(1, 9))], self.request()

    def traits(self):
        return self.rng.sample(TRAITS, self.rng.randint(1, 3))

    def event(self):
        rng, golem = self.rng, self.rng.choice(self.living)
        self.ts += rng.randint(1, 9) * MINUTE_MS
        head = {"golem": golem, "ts": self.ts, "id": f"e{self.ts}"}
        if rng.random() < 0.015 and golem in self.event_ids:
            self.everyone.append(heir := f"{golem[:2]}{len(self.everyone)}")
            self.living[self.living.index(golem)] = heir
            born = {"type": "mortality.born", "golem": heir, "parent": golem}
            return [{**head, "type": "mortality.died"}, head | born]
        params = {"size": rng.uniform(1, 9), "hedged": rng.random() < 0.5}
        outcome = {"pnl_pct": rng.gauss(0, 8), "situation": self.traits(), "params": params}
        effects = {rng.choice(["harm", "benefit"]): rng.random()}
        kind, fields = rng.choice(
            [
                *[("strategy.outcome", outcome)] * 6,
                ("strategy.interaction", {"object": "x", "traits": TRAITS, "effects": effects}),
                ("strategy.failure", {"action": "swap", "situation": self.traits()}),
                ("strategy.prediction", {"correct": rng.random() < 0.5, "source": "owner"}),
                ("strategy.knowledge", {"valence": rng.uniform(-1, 1), "situation": self.traits()}),
                (
                    "strategy.knowledge",
                    {"text": "avoid it", "situation": self.traits(), "source": "owner"},
                ),
                ("strategy.reflection", {"reply": ANGER}),
                ("strategy.decision", {"with_advice": 1, "without_advice": rng.randint(0, 1)}),
                ("mortality.vitals", {"economic": rng.random(), "epistemic": rng.random()}),
                ("memory.dream", {"kind": "threat", "tier": 1}),
                *[("memory.remember", {"text": f"it failed: {self.traits()}"})] * 2,
            ]
        )
        self.event_ids[golem] = head["id"]
        if kind == "memory.remember":
            self.memory_ids[golem] = head["id"]
        return [{"type": kind, **head, **fields}]

    def request(self):
        rng, golem = self.rng, self.rng.choice(self.living)
        traits, memory = self.traits(), self.memory_ids.get(golem, "none")
        belief = {"text": traits[0], "traits": traits[:1], "bias": rng.uniform(-0.2, 0.2)}
        proposal = {
            "beliefs": [{**belief, "evidence_event_ids": [self.event_ids.get(golem, "none")]}],
            "valence_changes": [{"target": f"trait:{traits[0]}", "valence_delta": 0.1}],
            "memory_append": f"step {self.step}",
        }
        cue = [call("propagate_activation", concept=traits[0]), call("get_activations")]
        verb, options = rng.choice(
            [
                ("gut", {"situation": traits, "params": {"size": rng.uniform(1, 9)}}),
                ("recall", {"text": traits[0], "k": 3, "widen": True, "clade": rng.random() < 0.3}),
                ("propose", {"proposal": proposal, "ts": self.ts}),
                ("feedback", {"id": memory, "good": rng.random() < 0.5}),
                ("forget", {"id": memory}),
                ("rpc", {"calls": cue}),
                ("dream", {}),
            ]
        )
        return partial(ask, verb=verb, golem=golem, **options)


def ask(daimon, verb, golem, **options):
    try:
        return getattr(daimon, verb)(golem, **options)
    except InvalidInput as error:
        return str(error)


def run(seed, count, client_for):
    """Every answer on the way, and all that can be asked at the end."""
    history, answers = History(seed), []
    for step, (events, request) in enumerate(history.steps(count)):
        daimon = client_for(step)
        daimon.publish([event for some in events for event in some])
        answers.append(request(daimon))
    daimon = client_for(count)
    daimon.flush()
    for golem in history.everyone:
        verbs = ("cortical", "learned", "memories", "mood_summaries", "dream_plan", "testament")
        answers += [ask(daimon, verb, golem) for verb in verbs]
    for table in ("emotion_log", "proposals"):
        answers += daimon.sql(f"select to_json(t) from {table} t order by all").fetchall()
    assert len(history.everyone) > 4, "nobody died"
    assert not daimon.sql("select reason from dead_letters").fetchall()
    return answers


@pytest.fixture
def settings(tmp_path):
    (path := tmp_path / "daimon.toml").write_text(SETTINGS)
    return path


def unbroken(seed, count, settings):
    with Daimon.open(settings.parent / "unbroken", settings=settings) as daimon:
        return run(seed, count, lambda step: daimon)


@pytest.mark.parametrize(("seed", "count", "every"), [(4, 30, 1), (2, 200, 10)])
def test_a_store_that_is_reopened_again_and_again_ends_the_same(settings, seed, count, every):
    clients = []

    def reopened(step):
        if step % every == 0:
            if clients:
                clients.pop().close()
            clients.append(Daimon.open(settings.parent / "reopened", settings=settings))
        return clients[0]

    try:
        assert run(seed, count, reopened) == unbroken(seed, count, settings)
    finally:
        clients.pop().close()


def test_kafka_answers_as_the_embedded_engine_does(fleet, settings):
    (fleet.folder / "daimon.toml").write_text(SETTINGS)
    fleet.start("all")
    with fleet.connect(settings=settings) as daimon:
        assert run(3, 60, lambda step: daimon) == unbroken(3, 60, settings)
