import random

HOUR = 3_600_000
START = 1_577_836_800_000  # 2020


class Script:
    """Events with a clock of their own. Requests are events too, so their ids are fixed."""

    def __init__(self):
        self.random = random.Random(1)
        self.now = START
        self._records = []
        self._requests = 0

    def wait(self, hours):
        self.now += round(hours * HOUR)

    def send(self, type_, /, *, after=0, ago=0, **fields):
        """`after` hours pass first. The event is dated `ago` hours before the clock."""
        self.wait(after)
        self._records.append({"type": type_, "ts": self.now - round(ago * HOUR), **fields})

    def raw(self, *records):
        self._records += records

    def outcome(self, golem, pnl_pct, after=1, **fields):
        self.send("strategy.outcome", golem=golem, pnl_pct=pnl_pct, after=after, **fields)

    def position(self, golem, asset, exposure, **fields):
        self.send("strategy.position", golem=golem, asset=asset, exposure=exposure, **fields)

    def price(self, asset, price, after=1, **fields):
        self.send("market.price", asset=asset, price=round(price, 5), after=after, **fields)

    def remember(self, golem, text, **fields):
        self.send("memory.remember", golem=golem, text=text, **fields)

    def ask(self, golem, verb, /, *, request_id=None, **fields):
        self._requests += 1
        request_id = request_id or f"r{self._requests}"
        self.send("memory.request", golem=golem, id=request_id, ask={"verb": verb, **fields})

    def recall(self, golem, text="", *, mood=None, widen=False, **query):
        self.ask(golem, "recall", query={"text": text, **query}, mood=mood, widen=widen)

    def take(self):
        records = self._records
        self._records = []
        return records
