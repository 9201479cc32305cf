"""A seeded stream that touches every kind of state, and says what each event must leave behind."""

import json
import math
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

#: With two partitions, `alpha` and `delta` are in different ones.
CLADES = ("alpha", "delta")
#: They never die and always watch BTC, so every fleet-wide price must reach each of them.
ELDERS = (*(f"{clade}/{name}" for clade in CLADES for name in ("ann", "bob", "cy")), "loner")

#: In all text that is erased again, and at the start of the ids of the requests that erase it.
ERASED, ERASING = "ERASABLE", "erasing-"

_START_MS = 1_577_836_800_000
_BATCH_MS = 600_000
_YEARS_MS = 5 * 365 * 86_400_000
_LIFE_BATCHES = 10
_GENERATIONS = 3
_EVENTS = 8
_ERASE_EVERY = 3
_WORDS = ("peg", "breakout", "gas", "oracle", "pool", "crash", "rally", "bridge", "fee", "whale")


class Batch(NamedTuple):
    records: list[bytes]
    #: Each must be in the log once: (golem, event id), ("refused", bytes) or ("proposed", text).
    marks: list[tuple[str, str]]


def question_of(request_id):
    """The journal keeps no question, so an audit that asks again must know it from the id."""
    return request_id.partition(":")[2]


def batch(seed, number, *, erases=True):
    """Depends on nothing but its arguments, so a process that was killed can take it up again.

    Without `erases`, it is the load that the frozen releases were given, on one clock.
    """
    writer = _Writer(seed, number)
    if number == 0:
        writer.found()
    else:
        writer.quote()
        writer.live()
        for _ in range(_EVENTS):
            writer.random.choice(_KINDS)(writer, writer.random.choice(ELDERS))
        if erases and number % _ERASE_EVERY == 0:
            writer.erase()
        if erases:
            writer.in_another_era()
    return writer.batch


def traveller(seed, number):
    """A golem's name, the name that it is to move to, and the life that it has led."""
    writer = _Writer(f"{seed}:traveller", number)
    here, there = writer.random.choices(CLADES, k=2)
    golem = f"{here}/traveller-{number}"
    writer.own("strategy.position", golem, asset="ETH", exposure=0.5)
    for step in (
        writer.outcome,
        writer.outcome_retracted,
        writer.remember,
        writer.call,
        writer.rpc,
    ):
        step(golem)
    return golem, f"{there}/settler-{number}", writer.batch


class _Writer:
    def __init__(self, seed, number):
        self.number, self.random = number, Random(f"{seed}:{number}")
        self.batch, self.ts = Batch([], []), _START_MS + number * _BATCH_MS

    def add(self, kind, felt_by, **fields):
        # No two events share a time, so even one with no id can be told from the rest.
        self.ts += 1_000
        self.batch.records.append(json.dumps({"type": kind, "ts": self.ts, **fields}).encode())
        event_id = fields.get("id") or f"{fields['asset'] if 'price' in fields else kind}@{self.ts}"
        self.batch.marks.extend((golem, event_id) for golem in felt_by)

    def own(self, kind, golem, **fields):
        self.add(kind, [golem], golem=golem, **fields)

    def ask(self, golem, verb, **fields):
        self.add("memory.request", [], golem=golem, id=f"q{self.ts}", ask={"verb": verb, **fields})

    def words(self, count):
        return self.random.sample(_WORDS, count)

    def price(self):
        crash = 0.8 if self.number % 40 > 35 else 1.0
        return 100 * crash * math.exp(0.1 * math.sin(self.number / 9) + self.random.gauss(0, 0.01))

    def found(self):
        for golem in ELDERS:
            self.own("mortality.born", golem, personality=self.random.choice(["eros", "thanatos"]))
            for asset in ("BTC", "ETH"):
                self.own("strategy.position", golem, asset=asset, exposure=0.3)

    def quote(self):
        self.add("market.price", ELDERS, asset="BTC", price=self.price())
        clade = self.random.choice(CLADES)
        members = [golem for golem in ELDERS if golem.startswith(f"{clade}/")]
        self.add("market.price", members, clade=clade, asset="ETH", price=self.price())
        self.own("market.price", self.random.choice(ELDERS), asset="SOL", price=self.price())

    def live(self):
        """One step in a short life: it is born, most often as an heir, learns and dies."""
        life, age = divmod(self.number - 1, _LIFE_BATCHES)
        clade = CLADES[life % len(CLADES)]
        golem = f"{clade}/heir-{life}"
        if age == 0:
            # Lines are short, since each heir keeps a copy of what all before it remembered.
            founds_a_line = life // len(CLADES) % _GENERATIONS == 0
            parent = None if founds_a_line else f"{clade}/heir-{life - len(CLADES)}"
            self.own("mortality.born", golem, parent=parent)
        elif age == _LIFE_BATCHES - 1:
            self.own("mortality.died", golem, cause="out of funds")
            self.ask(golem, "testament")
            if life % 2:
                self.own("mortality.revived", golem)
                self.outcome(golem)
                self.own("mortality.retired", golem)
        else:
            self.random.choice([_Writer.outcome, _Writer.remember, _Writer.vitals])(self, golem)

    def outcome(self, golem, **fields):
        pnl_pct, situation = round(self.random.gauss(0, 6), 2), self.words(2)
        self.own("strategy.outcome", golem, pnl_pct=pnl_pct, situation=situation, **fields)

    def outcome_sent_twice(self, golem):
        self.outcome(golem, id=f"t{self.ts}")
        self.batch.records.append(self.batch.records[-1])

    def outcome_retracted(self, golem):
        mistake = f"t{self.ts}"
        self.outcome(golem, id=mistake)
        self.outcome(golem)
        self.own("strategy.retraction", golem, of=mistake)

    def call(self, golem):
        run, ok = f"run-{self.number // 20}", self.random.random() < 0.6
        for _ in range(self.random.choice([1, 3])):
            self.own("strategy.call", golem, run=run, tool=self.words(1)[0][0], ok=ok, args=1)
        if self.random.random() < 0.2:
            self.own("strategy.run", golem, run=run, ok=ok)

    def position(self, golem):
        exposure = round(self.random.uniform(-1, 1), 2)
        self.own("strategy.position", golem, asset="BTC", exposure=exposure)

    def vitals(self, golem):
        economic, epistemic = self.random.uniform(0.3, 1), self.random.uniform(0.3, 1)
        self.own("mortality.vitals", golem, economic=economic, epistemic=epistemic)

    def share(self, golem):
        if golem != "loner":
            valence = self.random.uniform(-1, 1)
            self.own(
                "strategy.knowledge",
                golem,
                valence=valence,
                situation=self.words(2),
                text=self.words(1)[0],
            )

    def interact(self, golem):
        self.own("strategy.interaction", golem, object=self.words(1)[0], traits=self.words(2))

    def remember(self, golem):
        self.own("memory.remember", golem, id=f"m{self.ts}", text=" ".join(self.words(4)))

    def recall(self, golem):
        request_id = f"q{self.ts}:{' '.join(self.words(2))}"
        ask = {"verb": "recall", "query": {"text": question_of(request_id), "k": 3}}
        self.add("memory.request", [], golem=golem, id=request_id, ask=ask)

    def erase(self):
        """Only the clerk has this text, and nobody asks it anything that a refold could miss."""
        clade = self.random.choice(CLADES)
        clerk, user, text = f"{clade}/clerk", f"user-{self.ts}", f"{ERASED} {self.ts}"
        self.own("memory.remember", clerk, id=(note := f"m{self.ts}"), text=text)
        self.own("memory.remember", clerk, text=text, user=user)
        # Two users with one pattern would make it common, and so no longer erasable.
        error = f"{ERASED} {''.join(self.random.choices(ascii_lowercase, k=12))}"
        self.own("strategy.call", clerk, tool="pay", ok=False, error=error, user=user)
        self.own("strategy.run", clerk, run="errand", ok=True, task=text, user=user)
        self.own(
            "strategy.knowledge", f"{clade}/ann", id=(tip := f"k{self.ts}"), to=clerk, text=text
        )
        self.own("strategy.retraction", f"{clade}/ann", of=tip)
        for verb, fields in (("forget", {"memory": note}), ("erase", {"user": user})):
            ask = {"verb": verb, **fields}
            self.add("memory.request", [], golem=clerk, id=f"{ERASING}{self.ts}", ask=ask)

    def in_another_era(self):
        """A backtest runs beside its siblings, and one of those is sent old history."""
        backtest, elder = f"{CLADES[self.number % 2]}/backtest", self.random.choice(ELDERS)
        self.remember(backtest)
        self.ts -= _YEARS_MS
        self.own("market.price", backtest, asset="SOL", price=self.price())
        self.random.choice([self.outcome, self.call])(backtest)
        if self.number % 2:
            self.outcome(elder)
        else:
            self.own("market.price", elder, asset="BTC", price=self.price())
        self.ts += _YEARS_MS - 2 * _BATCH_MS - 500
        self.outcome(elder)

    def rpc(self, golem):
        src, tgt = self.words(2)
        calls = [
            {"method": "reinforce_association", "params": {"src": src, "tgt": tgt}},
            {"method": "get_associations", "params": {"concept": src}},
        ]
        self.ask(golem, "rpc", requests=json.dumps(calls))

    def propose(self, golem):
        text = f"note {self.ts}"
        self.ask(golem, "propose", proposal={"memory_append": text})
        self.batch.marks.append(("proposed", text))

    def introspect(self, golem):
        verb = self.random.choice(["gut", "gut", "learned", "learned", "dream"])
        self.ask(golem, verb, **({"situation": self.words(2)} if verb == "gut" else {}))

    def garble(self, golem):
        self.ts += 1_000
        wrong = {"type": "strategy.outcome", "golem": golem, "pnl_pct": f"lots at {self.ts}"}
        text = self.random.choice([json.dumps(wrong), f"not JSON at {self.ts}"])
        self.batch.records.append(text.encode())
        self.batch.marks.append(("refused", text))


_KINDS = (
    *[_Writer.outcome] * 5,
    _Writer.outcome_sent_twice,
    _Writer.outcome_retracted,
    _Writer.call,
    _Writer.position,
    _Writer.vitals,
    _Writer.share,
    _Writer.interact,
    _Writer.remember,
    _Writer.recall,
    _Writer.rpc,
    _Writer.propose,
    _Writer.introspect,
    _Writer.garble,
)
