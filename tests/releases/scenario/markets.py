"""Prices, regimes and alarms, and records that intake refuses."""


def _walk(script, asset, level, bars, *, drift=0.0, spread=0.005, after=1, **fields):
    for _ in range(bars):
        level *= 1 + script.random.gauss(drift, spread)
        script.price(asset, level, after, **fields)
    return level


def boom_and_rout(script):
    script.position("bulls/long", "BTC", 1)
    script.position("bears/short", "BTC", -0.6)
    script.position("watcher", "BTC", 0)
    script.send("mortality.born", golem="bulls/idle")
    level = _walk(script, "BTC", 100, 40, drift=0.02, spread=0.02, after=24)
    level = _walk(script, "BTC", level, 40)
    level = _walk(script, "BTC", level, 14, drift=-0.05, spread=0.02)
    script.position("bulls/long", "BTC", -1)
    script.position("latecomer", "BTC", 2)
    script.position("bulls/long", "BTC", 5, ago=3)
    level = _walk(script, "BTC", level, 20, spread=0.02, after=6)
    level = _walk(script, "BTC", level, 16, drift=0.05, spread=0.01)
    script.position("bulls/long", "BTC", 0.5)
    _walk(script, "BTC", level, 50, drift=-0.025, spread=0.01, after=24)
    for golem in ("bulls/long", "bears/short", "watcher"):
        script.ask(golem, "testament")


def several_assets(script):
    for asset, exposure in (("ETH", 0.7), ("SOL", -0.2), ("DOT", 0)):
        script.position("desk/book", asset, exposure)
    levels = {"ETH": 10.0, "SOL": 5.0, "DOT": 1.0}
    for _ in range(25):
        for asset, level in levels.items():
            level *= 1 + script.random.gauss(0, 0.02)
            bar = {"high": level * 1.01, "low": level * 0.98, "volume": 5}
            script.price(asset, level, 0.1, clade="desk", **bar)
            levels[asset] = level
    script.price("ETH", levels["ETH"], 200, clade="desk", id="after-a-silence")


def candles_and_glitches(script):
    quote = {"golem": "quirks"}
    script.price("GLT", 50, **quote)
    script.price("GLT", 51, 0, **quote)
    script.position("quirks", "GLT", 1)
    _walk(script, "GLT", 51, 12, **quote)
    for close in (50, 44, 47, 44, 52):
        script.price("GLT", close, 0 if close != 50 else 1, **quote)
    script.price("GLT", 20, 0, ago=2.5, **quote)
    script.price("GLT", 5_000, **quote)
    script.price("GLT", 5_001, 0, **quote)
    for price in (52, 5_200, 5_210, 5_190, 5_200, 52, 51, 2, 2.1, 2, 2.05, 1.2, 0.1):
        script.price("GLT", price, **quote)
    script.price("GLT", 0.1, 30, **quote)
    script.price("GLT", 0.005, high=0.09, low=0.004, **quote)


def broken_peg(script):
    script.position("vault/keeper", "USDX", 1)
    script.send("mortality.born", golem="vault/clerk")
    for price in (1, 1.001, 0.999, 0.99, 0.95, 0.9, 0.97, 1.02, 1, 1, 1, 1, 1, 1, 1, 1):
        script.price("USDX", price, clade="vault", peg=1)
        if price == 0.9:
            script.ask("vault/keeper", "testament")
    script.price("USDX", 0.98, clade="vault")


def regimes_and_alarms(script):
    regime, anomaly = "market.regime", "market.anomaly"
    script.send(regime, after=1, clade="desk", regime="bear", id="call-1")
    script.send(regime, clade="desk", regime="bear", id="call-1")
    script.send(regime, after=1, clade="desk", regime="bear")
    script.send(regime, ago=5, clade="desk", regime="bull")
    script.send(regime, after=1, golem="desk/book", asset="ETH", regime="choppy")
    script.price("ETH", 11, clade="desk")
    script.send(regime, after=1, clade="desk", regime="auto")
    script.send(anomaly, after=1, kind="exploit", asset="BTC")
    script.send(anomaly, after=1, kind="liquidity", clade="desk", severity=0.8)
    script.send(anomaly, ago=2, kind="liquidity", clade="desk", severity=0.1)
    script.send(anomaly, after=1, kind="gas", golem="desk/book", severity=0.5)
    script.send(anomaly, after=1, kind="depeg", golem="newcomer", asset="DAI", severity=0.9)
    script.ask("newcomer", "testament")
    script.send(anomaly, after=1, kind="exploit", asset="BTC", severity=0)
    script.price("ETH", 11.1, 7, clade="desk")
    script.price("regime-coin", 1, golem="namesake")
    script.price("regime-coin", 1.2, golem="namesake")
    script.ask("namesake", "testament")


def refused(script):
    script.raw(
        b"",
        b"\xff not text",
        b'{"type": "strategy.outcom", "golem": "a", "pnl_pct": 1}',
        b'{"type": "strategy.outcome", "golem": "a/b/c", "pnl_pct": 1}',
        b'{"type": "strategy.outcome", "golem": "a", "pnl_pct": NaN}',
        b'{"type": "strategy.outcome", "golem": "a", "pnl_pct": 1, "ts": "2999-01-01"}',
        b'{"type": "strategy.outcome", "golem": "a", "pnl_pct": 1, "ts": "soon"}',
        b'{"type": "market.price", "asset": "OIL", "price": -37, "ts": 1587400000}',
        b'{"type": "strategy.tests", "golem": "a", "deep": ' + b"[" * 40 + b"]" * 40 + b"}",
    )
    # Kinds and fields that mean nothing to this release, and may to a later one.
    script.send("strategy.call", golem="early", tool="search", ok=False)
    script.send("mortality.retired", golem="early")
    script.position("early", "BTC-PERP", 0, underlying=7, watch=False)
    script.price("BTC-PERP", 100, golem="early", bid="none")


ALL = (
    boom_and_rout,
    several_assets,
    candles_and_glitches,
    broken_peg,
    regimes_and_alarms,
    refused,
)
