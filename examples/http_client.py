"""Over HTTP, with nothing but the standard library. Start `daimon serve` first.

DAIMON_URL is the server's address. DAIMON_KEY is its token, or a key with read-write access;
the default is the token in ./daimon-data.
"""

import json
import os
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

URL = os.environ.get("DAIMON_URL", "http://127.0.0.1:8750")
KEY = os.environ.get("DAIMON_KEY") or Path("daimon-data/token").read_text().strip()
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}


def ask(path, body=None, **params):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"{URL}{path}?{urlencode(params)}", data, HEADERS), timeout=60) as answer:
        return json.load(answer)


loss = {"type": "strategy.outcome", "golem": "example/scout", "pnl_pct": -7.5}
print("accepted:", ask("/v1/events", loss, wait="true")["accepted"])
advice = ask("/v1/advice", golem="example/scout")
print(f"{advice['emotion']}, risk {advice['risk_scale']:.2f}, tier {advice['tier']}")
