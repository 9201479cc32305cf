"""Over HTTP, with nothing but the standard library. Start `daimon serve` first.

DAIMON_URL is the address that it printed. If it has keys, DAIMON_KEY is one that may write.
"""

import json
import os
from urllib.parse import urlencode
from urllib.request import Request, urlopen

URL = os.environ.get("DAIMON_URL", "http://127.0.0.1:8750")
HEADERS = {"Content-Type": "application/json"}
if key := os.environ.get("DAIMON_KEY"):
    HEADERS["Authorization"] = f"Bearer {key}"


def ask(path, body=None, **params):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"{URL}{path}?{urlencode(params)}", data, HEADERS), timeout=60) as answer:
        return json.load(answer)


loss = {"type": "strategy.outcome", "golem": "example/scout", "pnl_pct": -7.5}
print("accepted:", ask("/v1/events", loss, wait="true")["accepted"])
advice = ask("/v1/advice", golem="example/scout")
print(f"{advice['emotion']}, risk {advice['risk_scale']:.2f}, tier {advice['tier']}")
