"""Remembering, recalling, consolidating, dreaming, forgetting and inheriting."""

from tests.paths import ROOT

GLOOM = {"pleasure": -0.6, "arousal": 0.5, "dominance": -0.3}
CHEER = {"pleasure": 0.6, "arousal": 0.2, "dominance": 0.3}


def valences(script):
    lines = (ROOT / "tests/memory/valence_sentences.txt").read_text().splitlines()
    texts = [line[2:] for line in lines if line[:2] in ("+ ", "- ", "0 ")]
    texts += ["errors: none", "v1.2.3 has zero bugs", "If it fails, retry.", "It broke. Fixed now."]
    for number, text in enumerate(texts):
        script.remember("reader", text, source=(None, "tool_error", "praise")[number % 9 // 4])
    script.ask("reader", "memories", limit=1_000)
    for text in ("service outage", "tests passed", "latency on 2020-05-01", "costs in May 2020"):
        script.recall("reader", text, mood=GLOOM, k=5)
    script.ask("reader", "consolidate")


def recalls(script):
    golem = "lib/scholar"
    notes = (
        ("the breakout failed badly on thin volume", -90, ["breakout"]),
        ("the breakout paid well on heavy volume", 80, ["breakout"]),
        ("a breakout on a Sunday went nowhere", -40, ["breakout", "weekend"]),
        ("funding is paid every eight hours", 0, []),
        ("\u5e02\u573a closed early", None, []),
    )
    for number, (text, valence, tags) in enumerate(notes):
        script.outcome(golem, (-16, 5, 0.1)[number % 3], after=12, situation=tags)
        fields = {"id": f"n{number}", "valence": valence, "tags": tags, "kind": "note"}
        script.remember(golem, text, importance=0.2 * (number + 1), **fields)
    script.remember("lib/sibling", "my breakout was a trap")
    script.remember("lib/vectored", "breakout by vector", vector=[1, 0])
    for line in ("Ann: did the bridge hold?", "Bob: yes, since Tuesday", "Ann: good to hear"):
        script.remember(golem, line, after=0.01)
    script.remember("lib/sibling", "Ann: talking to myself")
    script.remember("lib/sibling", "Ann: still talking")
    for query in (
        {"k": 2},
        {"k": 1, "mode": "cross"},
        {"mode": "plain", "tags": ["weekend"], "kind": "note"},
        {"band": "strongly_negative", "min_importance": 0.1},
        {"min_valence": -50, "max_valence": 90, "since": "2020-01-01", "until": "2030-01-01"},
        {"min_valence": 5, "max_valence": -5},
        {"since": "2021-01-01", "until": "2020-01-01"},
        {"tags": ["absent"]},
        {"clade": True, "terms": ["volume"]},
        {"at_ms": script.now - 40 * 3_600_000},
        {"vector": [1, 2]},
    ):
        script.recall(golem, "breakout", **query)
    script.recall(golem, "what did Bob say of the bridge on 3rd of June")
    script.recall(golem, widen=True)
    for mood in (GLOOM, CHEER):
        for _ in range(8):
            script.recall(golem, "breakout volume", mood=mood, k=1)
    for memory, good in (("n0", True), ("n0", True), ("n1", False), ("absent", True)):
        script.ask(golem, "feedback", memory=memory, good=good)
    script.ask(golem, "memories", after="n1", limit=2)


def vectors(script):
    golem = "vec/owner"
    script.remember(golem, "first", id="v0", vector=[1, 0, 0])
    for number in range(1, 7):
        vector = [1, number / 5, number % 2 / 50] if number < 6 else [0, 0, 1]
        script.remember(golem, "the same lesson", id=f"v{number}", vector=vector, after=1)
    script.remember(golem, "wrong size", vector=[1, 0])
    script.remember(golem, "points nowhere", vector=[0, 0, 0])
    script.outcome(golem, -20)
    for size in (3, 0):
        script.ask(golem, "check_vector", size=size)
    for vector in ([1, 0.1, 0], None, [1, 0], [0, 0, 0]):
        script.recall(golem, "lesson", vector=vector)
    script.recall(golem, "lesson", vector=[1, 0, 0], min_valence=-5)
    script.recall("lib/vectored", "breakout", vector=[1, 1], clade=True)
    script.ask(golem, "consolidate")
    script.send("mortality.born", golem="vec/heir", parent=golem)
    script.remember("vec/heir", "has no vector")
    script.recall("vec/heir", "lesson", vector=[1, 0, 0])
    script.ask(golem, "reembed")
    script.ask("nobody", "reembed")
    script.remember(golem, "now by words")
    script.recall(golem, "lesson")


def tidying_and_dreams(script):
    golem = "line/elder"
    for number, pnl_pct in enumerate((-19, -17, -12, 9, 9.5)):
        script.outcome(golem, pnl_pct, after=5, situation=["night"])
        script.remember(golem, f"the night pool drained case {number}", id=f"p{number}")
    for number in range(3):
        script.remember(golem, "the oracle lagged", id=f"o{number}")
    script.ask(golem, "consolidate")
    script.remember(golem, "the night pool drained case 9", after=1)
    script.ask(golem, "dream_plan")
    script.ask(golem, "dream", ids=["episode:1", "p0", "gone"], validated=["p0"])
    script.ask(golem, "dream")
    script.ask(golem, "feedback", memory="o2", good=True)
    script.ask(golem, "mood_summaries")
    script.remember(golem, "a name as long as can be", id="x" * 256)
    script.send("mortality.born", golem="line/child", parent=golem)
    script.send("mortality.born", golem="line/grandchild", parent="line/child")
    script.recall("line/grandchild", "pool drained")
    for memory in ("p1", "o1", "episode:3", "absent"):
        script.ask(golem, "forget", memory=memory, request_id=f"forget-{memory}")
    script.ask(golem, "forget", memory="p1", request_id="forget-p1")
    script.outcome(golem, 0.1, after=24 * 200)
    script.ask(golem, "consolidate")
    script.ask("line/grandchild", "memories")
    script.ask("line/grandchild", "mood_summaries")


def brooding(script):
    golem = "line/brooder"
    for number in range(12):
        script.outcome(golem, -20 - number, after=30 if number % 2 else 0.1)
    script.send("market.anomaly", after=30, golem=golem, kind="exploit")
    script.remember(golem, "capital recovered", valence=127, after=3)
    script.remember(golem, "a first draft", id="memory:16")
    script.remember(golem, "takes the draft's place")
    for k in (3, 3, 3, 3, 3, 3, 20, 20, 1, 1):
        script.recall(golem, "capital", mood=GLOOM, k=k)
    script.ask(golem, "dream")
    script.recall("reader", "error", k=3)
    script.outcome("reader", 1, after=24 * 300)
    script.ask("reader", "consolidate")
    script.recall("reader", "error")
    script.send("mortality.born", golem="line/brooder-2", parent=golem)
    script.ask("line/brooder-2", "memories")


def switched_off(script):
    script.recall("lib/scholar", "breakout", mood=GLOOM)
    script.recall("lib/vectored", vector=[1, 1])


ALL = (valences, recalls, vectors, tidying_and_dreams)
AT_LIMITS = (brooding,)
