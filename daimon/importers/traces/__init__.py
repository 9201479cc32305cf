"""Turns what agents recorded of their tool calls into `strategy.call` and `strategy.run` events.

`files` tells the formats apart. OTLP goes through `otlp` and `spans`, which the server uses too,
and logs of messages through `conversations` and `messages`. `events` makes every event.
"""
