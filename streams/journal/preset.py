"""The deflate dictionary that earlier releases compressed small records against.

It is used only to read those records. Never change it, or they will no longer decode.
"""

from struct import pack

_WORDS = """
    Heartbeat DeadLetter Asked Memorable Bequest Caught Held Vitality Threat Reading Result Lesson
    Appraised Entry Row pleasure arousal dominance joy trust fear surprise sadness disgust anger
    anticipation neutral thriving stable conservation declining terminal improving warming stale
    unknown calm volatile capital accuracy survival clade contagion mortality.vitals
    memory.remember strategy.position strategy.prediction strategy.failure strategy.call
    market.price strategy.outcome
"""
_PHRASES = (
    "a drawdown of % from its peak outlook is unclear for a short is rising falling long "
    "intense moderate mild fear: sadness: joy: % of capital standard deviations "
    "daimon.memory/0@daimon.mortality/0@daimon.market/0@daimon.strategy/0@local/"
)
_JSON = (
    '{"type":"memory.request","golem":"","id":"","ask":{"verb":"recall","query":{"text":"'
    '{"type":"mortality.vitals","economic":0.,"epistemic":0.'
    '{"type":"strategy.call","tool":"","ok":true,"run":"'
    '{"type":"strategy.position","exposure":'
    '{"type": "market.price", "asset": "BTC", "price": , "ts": "2026-01-01T00:00:00Z", "id": "'
    '{"type": "strategy.outcome", "golem": "", "pnl_pct": -0., "situation": ["'
    '{"type":"market.price","asset":"BTC","price":,"high":,"low":,"volume":,"ts":17'
    '{"type":"strategy.outcome","golem":"","pnl_pct":-0.,"id":"","situation":["'
)
_NUMBERS = (
    -0.6,
    -0.5,
    -0.4,
    -0.3,
    -0.2,
    0.8,
    0.7,
    0.6,
    0.5,
    0.4,
    0.3,
    0.2,
    0.1,
    1.0,
    1.0,
    0.0,
    0.0,
)

# Words and numbers as MessagePack has them, each after the byte that gives its type.
PRESET = b"".join(
    [
        (_JSON + _PHRASES).encode(),
        *(bytes([0xA0 + len(word)]) + word.encode() for word in _WORDS.split()),
        *(pack(">Bd", 0xCB, number) for number in _NUMBERS),
    ]
)
