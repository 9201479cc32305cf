"""What golems do and suffer: results, gut feelings, siblings, vitals, death and heirs."""

import json

TRAP = ["leveraged", "pool"]


def results(script):
    golem = "trader"
    for pnl_pct, expected_pct in ((2, None), (-1, -3), (1, 1), (0, None), (-9, 2), (3, 12)):
        script.outcome(golem, pnl_pct, expected_pct=expected_pct, asset="BTC")
    script.outcome(golem, 4, id=7)
    script.outcome(golem, 4, id="7")
    script.outcome(golem, -6, ago=500)
    for correct, error in ((True, 0.5), (False, 0.9), (False, 0.1)):
        script.send("strategy.prediction", after=1, golem=golem, correct=correct, error=error)
    script.send("strategy.prediction", golem=golem, correct=True, subject="rain", source="oracle")
    for severity in (0, 0.3, 0.3, 0.9):
        failure = {"action": "swap", "reason": "slippage", "severity": severity}
        script.send("strategy.failure", after=0.1, golem=golem, situation=["thin"], **failure)
    for unadvised in ("sell", "hold"):
        script.send("strategy.decision", golem=golem, with_advice="sell", without_advice=unadvised)
    for kind, tier in (("validated", 3), ("refuted", 3), ("insight", 3), ("threat", 1)):
        script.send("memory.dream", after=1, golem=golem, kind=kind, tier=tier, text="a flood")
    for fields in (
        {"failed": 4, "tags": ["unit"], "suite": {"name": "parser"}, "situation": ["ci"]},
        {"failed": 0, "object": "runner"},
        {"failed": 2, "tags": ["slow"], "skipped": 3},
        {"note": "no rule holds"},
        {"failed": "many"},
        {"failed": 1, "tags": 5},
        {"failed": 0, "situation": "not a list"},
    ):
        script.send("strategy.tests", after=1, golem=golem, **fields)
    for _ in range(100):
        script.outcome("loser", -2)
    script.ask(golem, "testament")


def gut_feelings(script):
    golem = "farm/farmer"
    script.ask(golem, "gut", situation=TRAP)
    for number in range(8):
        script.outcome(golem, 1, situation=["steady", "pool"], params={"size": 1.0 + number / 10})
        script.outcome(
            golem, -2, id=f"t{number}", situation=TRAP, params={"size": 9, "hedge": False}
        )
    script.outcome(golem, 0.1, situation=TRAP)
    for asked in (
        {"situation": TRAP},
        {"situation": TRAP, "request_id": "twice"},
        {"situation": TRAP, "request_id": "twice"},
        {"situation": ["pool"]},
        {"situation": ["steady", "pool"]},
        {"situation": ["leveraged", "night"]},
        {"situation": ["unheard-of"]},
        {"params": {"size": 8.5, "hedge": False}, "peek": True},
        {"params": {"size": 1.2}},
        {"situation": TRAP, "request_id": "twice"},
    ):
        script.ask(golem, "gut", **asked)
    for effects in ({"harm": 0.9}, {"cost": 0.5}, None, {"benefit": 1, "success": 1}, {"luck": 1}):
        script.send("strategy.interaction", after=1, golem=golem, object="bridge", effects=effects)
    for number in range(18):
        meeting = {"object": "well", "action": f"action-{number}", "traits": ["deep"]}
        script.send("strategy.interaction", golem=golem, **meeting)
    script.ask(golem, "gut", object="bridge")


def proposals(script):
    golem = "farm/farmer"

    def propose(**proposal):
        script.ask(golem, "propose", proposal=proposal)

    belief = {"id": "b", "text": "leverage hurts", "traits": ["leveraged"], "bias": -0.5}
    propose(beliefs=[belief | {"evidence_event_ids": ["t0", "t1"], "counter_event_ids": ["t2"]}])
    propose(beliefs=[belief | {"traits": ["pool"], "bias": 0.05, "confidence": 1}])
    propose(beliefs=[{"text": "no evidence"}, {"text": "x", "evidence_event_ids": ["t99"]}, 5])
    propose(target="signature:pool|leveraged", valence_delta=0.5, reason="why not", mood="up")
    propose(valence_changes=[{"target": "trait:absent", "valence_delta": 0.01}])
    propose(valence_changes=[{"target": "trait:pool", "valence_delta": -0.05}] * 5)
    propose(memory_append=["a long note " * 40] * 11)
    propose(memory_append=["too many"] * 33)
    propose(**{f"field-{number}": 1 for number in range(33)})
    for day in range(2):
        texts = (f"belief {day}.{number}" for number in range(21))
        propose(beliefs=[{"text": text, "evidence_event_ids": ["t3", "t3"]} for text in texts])
        script.wait(24)
    script.outcome(golem, -1, situation=TRAP)
    script.outcome(golem, 0.2, situation=["leveraged"])
    script.ask(golem, "gut", situation=TRAP)
    script.ask(golem, "learned")
    script.ask("unborn", "propose", proposal={"memory_append": "before birth"})
    script.ask("still-unborn", "propose", proposal={"memory_append": "before birth"})
    script.send("mortality.born", golem="unborn", personality={"pleasure": 0.4})
    script.ask("nobody", "testament")
    script.send("memory.request", golem=golem, ask={"verb": "learned"})


def death_and_heirs(script):
    golem = "farm/farmer"
    script.send("mortality.born", golem="farm/friend", personality="eros")
    script.send("mortality.born", golem="farm/mayfly")
    script.position(golem, "FARM", 3)
    for funds, fitness, hazard in (
        (1, 0.9, None),
        (0.9, 0.9, 0.0001),
        (0.8, 0.6, 0.001),
        (0.45, 0.6, None),
        (0.4, 0.45, None),
        (0.9, 0.15, None),
        (0.6, 0.7, None),
        (0.001, 0.9, None),
        (0.25, 0.6, None),
        (0.05, 0.3, None),
    ):
        vitals = {"golem": golem, "economic": funds, "epistemic": fitness, "hazard": hazard}
        script.send("mortality.vitals", after=2, **vitals)
        script.send("strategy.failure", golem=golem, action="harvest", severity=0.75)
    script.send("mortality.vitals", ago=9, **vitals)
    script.outcome(golem, -40, situation=["steady", "pool"], params={"size": 1.1})
    script.outcome(golem, -1, situation=["steady", "thin"])
    script.send("mortality.died", after=1, golem=golem, cause="liquidated")
    script.send("mortality.died", golem="farm/mayfly")
    script.outcome(golem, 1)
    script.ask(golem, "gut", situation=TRAP)
    script.ask(golem, "dream")
    script.ask(golem, "testament")
    script.send("mortality.born", after=1, golem="farm/heir", parent=golem)
    script.send("mortality.born", golem="farm/friend", parent=golem)
    script.send("mortality.born", golem="farm/friend", parent=golem)
    script.send("mortality.born", golem="farm/orphan", parent="farm/nobody")
    script.send("mortality.born", golem="other/heir", parent=golem)
    script.ask("farm/heir", "learned")
    script.ask("farm/heir", "memories")
    script.ask("farm/heir", "gut", situation=["steady", "pool"])


def arcs(script):
    shapes = {
        "arcs/redeemed": (6, -6, 6),
        "spoilt": (-6, 6, -6),
        "rising": (-4, 1, 6),
        "falling": (6, -1, -6),
    }
    for golem, shape in shapes.items():
        for mean in shape:
            for _ in range(25 if golem == "falling" else 8):
                script.outcome(golem, round(script.random.gauss(mean, 1), 2), after=3)
        script.ask(golem, "testament")
    script.send("mortality.born", golem="arcs/heir", parent="arcs/redeemed")
    script.ask("arcs/heir", "memories")


def helplessness(script):
    for _ in range(530):
        script.send("strategy.failure", after=0.02, golem="stuck", action="retry", severity=0.6)
    script.outcome("stuck", 2, after=0.02)
    script.outcome("stuck", -1, after=0.02)
    script.ask("stuck", "testament")
    script.ask("stuck", "dream_plan")
    script.ask("stuck", "dream")


def siblings(script):
    for name in ("ann", "bob", "cat"):
        script.send("mortality.born", after=1, golem=f"kin/{name}")

    def share(golem="kin/ann", after=0.25, **fields):
        script.send("strategy.knowledge", after=after, golem=golem, **fields)

    share()
    script.outcome("kin/ann", -18)
    share(after=0.01, text="too soon to be caught")
    share(text="I lost", to="kin/bob")
    share(to="stranger")
    for _ in range(6):
        share(valence=0.8, situation=["breakout"], text="breakouts pay")
        script.outcome("kin/bob", 1, after=0.01, situation=["range"])
        script.outcome("kin/bob", -1, after=0.01, situation=["breakout"])
    for _ in range(12):
        share(valence=-1)
    share(valence=0)
    script.outcome("kin/cat", 1, after=30)
    share(valence=-0.9, ago=20, after=0)
    for number in range(34):
        script.send("strategy.prediction", golem="kin/bob", correct=True, source=f"seer-{number}")
    script.ask("kin/bob", "learned")
    script.ask("kin/cat", "learned")


def _block(label, pad=None, trigger="the last trade", **fields):
    fields |= {"label": label, "trigger": trigger} | ({"pad": pad} if pad else {})
    return f"<daimon>{json.dumps(fields)}</daimon>"


_REPLIES = (
    _block("sadness", [-0.5, 0.1, -0.3], intensity=0.4, value="high", control="low"),
    _block("ecstasy"),
    _block("joy", [0.1, 0.2, -0.2]),
    _block("surprise", [-0.2, 0.6, -0.3], intensity="7/10"),
    _block("neutral", [-0.1, 0, 0]),
    _block("no fear", [-0.4, 0.3, -0.2], intensity="65%"),
    _block("fear", trigger="none"),
    _block("joy|trust|fear|anger"),
    _block("mild worry", trigger="caf\u00e9\tclosed\nearly"),
    _block("fear", [float("nan"), 0, 0]),
    _block("fear")[:34],
    json.dumps({"answer": _block("grief")}),
    '{"emotion": "regret", "reason": "sold early"}',
    "```daimon\np: -0.5 # low\na: 0.2\nd: -0.3\ntrigger: a fill\n```",
    "daimon:\npad:\n - -0.5\n - 0.2\n - -0.3\ncause: fees\nintensity: 0.2",
    '<daimon>\n<mood p="0.1"/></daimon> I have nothing to add.',
)


def reflections(script):
    golem = "thinker"
    script.send("strategy.reflection", golem=golem, reply=_REPLIES[0])
    for reply in _REPLIES:
        script.outcome(golem, -2)
        script.send("strategy.reflection", golem=golem, reply=reply)
    script.outcome(golem, 2)
    script.send("strategy.reflection", golem=golem, reply=_block("fear", [0.1, 0.4, 0.1]))


def crowded_markers(script):
    for number in range(40):
        traits = [f"trait-{number}-{letter}" for letter in "abc"]
        script.outcome("hoarder", round(script.random.gauss(0, 9), 1), situation=traits)
    script.ask("hoarder", "learned")
    script.ask("hoarder", "memories")
    script.send("strategy.reflection", golem="hoarder", reply=_block("ecstasy", trigger=""))
    script.send("strategy.reflection", after=9, golem="hoarder", reply=_block("anger"))
    script.send("strategy.tests", golem="hoarder", failed=0)


def spent_budget(script):
    for _ in range(30):
        script.send("strategy.failure", after=1, golem="thinker", action="call", severity=1)


def switched_off(script):
    script.outcome("kin/ann", -30, situation=TRAP)
    script.ask("kin/ann", "gut", situation=TRAP)
    script.send("strategy.reflection", golem="kin/ann", reply=_REPLIES[0])
    script.send("mortality.vitals", golem="kin/ann", economic=0.9, epistemic=0.9)
    script.send("mortality.died", golem="kin/cat")
    script.ask("kin/cat", "testament")


def afterwards(script):
    """Enough ids, prices and requests that every repeat window has an older part."""
    for number in range(42):
        script.outcome("steady", 0.1, id=f"fill-{number}")
        script.ask("steady", "gut", situation=["calm"])
    script.outcome("steady", 0.1, id="fill-0")
    script.price("BTC", 30)


ALL = (
    results,
    gut_feelings,
    proposals,
    death_and_heirs,
    arcs,
    helplessness,
    siblings,
    reflections,
)
AT_LIMITS = (crowded_markers, spent_budget)
