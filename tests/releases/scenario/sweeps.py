"""Seeded random values, which fall on both sides of thresholds that a story would step over."""


def vitals(script):
    draw = script.random.random
    for number in range(8):
        fitness = 0.15 + 0.1 * number
        for _ in range(20):
            fitness = min(1, max(0, fitness + script.random.gauss(0, 0.012)))
            fields = {"economic": 0.3 + 0.7 * draw(), "epistemic": fitness, "hazard": draw() / 1e3}
            script.send("mortality.vitals", after=2, golem=f"patient-{number}", **fields)
    for number in range(20):
        fields = {"economic": 1, "epistemic": 0.16 + number / 400}
        script.send("mortality.vitals", golem="patient-frail", **fields)


def alarms(script):
    for kind in ("gas", "liquidity", "depeg", "exploit") * 4:
        severity = script.random.random()
        script.send("market.anomaly", after=30, golem="sentry", kind=kind, severity=severity)


def collapses(script):
    for number in range(12):
        for price in (100, 80 - number, 5):
            script.price(f"DOOM-{number}", price, golem="bagholder")


def results(script):
    for number in range(120):
        situation = script.random.sample([f"trait-{n}" for n in range(14)], 2)
        pnl_pct = round(script.random.gauss(0, 4), 2)
        script.outcome("dabbler", pnl_pct, after=script.random.random(), situation=situation)
        if number % 4 == 0:
            script.ask("dabbler", "gut", situation=situation[: 1 + number % 3])
        if number % 40 == 9:
            script.ask("dabbler", "testament")


def units(script):
    for before, after in (("1.1s", "950ms"), ("1 hour", "55 minutes"), ("1gb", "900mb")):
        script.remember("meter", f"latency went from {before} to {after}")
        script.remember("meter", f"latency went from {after} to {before}")
    script.ask("meter", "memories")


ALL = (vitals, alarms, collapses, results, units)
