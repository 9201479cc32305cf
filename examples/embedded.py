"""The whole loop in one process: publish what happened, then ask what to do."""

import random
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory

from daimon import Daimon, Position, Price

GOLEM = "alpha/scout"
START = datetime(2024, 1, 1, tzinfo=UTC)

with TemporaryDirectory() as folder, Daimon.open(folder) as d:
    d.publish(Position(golem=GOLEM, asset="BTC", exposure=1.0, ts=START.isoformat()))

    # A made-up market: ten quiet days, then six hours of collapse.
    rng, price = random.Random(1), 40_000.0
    for hour in range(1, 247):
        now = START + timedelta(hours=hour)
        price *= 1 + rng.gauss(0.0 if hour <= 240 else -0.05, 0.003)
        d.publish(Price(asset="BTC", price=price, ts=now.isoformat()))
        if hour in (240, 246):
            advice = d.advise(GOLEM, at=now)  # A live agent leaves `at` out.
            print(f"risk {advice.risk_scale:.2f}, tier {advice.tier}: {advice.reasons[0]}")

    print("because:", d.why(GOLEM)[0].cause)
    print(d.context(GOLEM, at=now))
