"""In and out of a fleet with no Daimon code, as any language would do it.

Needs `pip install confluent-kafka`, DAIMON_KAFKA, and `daimon worker all` running.
"""

import json
import os
import time
from uuid import uuid4

from confluent_kafka import Consumer, Producer

KAFKA = {"bootstrap.servers": os.environ["DAIMON_KAFKA"]}
PREFIX = os.environ.get("DAIMON_PREFIX", "daimon")

golem = f"example/{uuid4().hex[:8]}"
event = {"type": "strategy.outcome", "id": "t1", "golem": golem, "pnl_pct": -7.5}

# The part of `type` before the dot names the topic.
producer = Producer(KAFKA)
producer.produce(f"{PREFIX}.strategy", key=golem, value=json.dumps(event))
if producer.flush(60):
    raise SystemExit("Kafka did not take the event")

consumer = Consumer(KAFKA | {"group.id": golem, "auto.offset.reset": "earliest"})
consumer.subscribe([f"{PREFIX}.emotional-shifts"])
deadline = time.monotonic() + 120
try:
    while time.monotonic() < deadline:
        record = consumer.poll(1)
        if record and not record.error() and record.key() == golem.encode():
            # Delivery is at least once: a lasting consumer drops an `id` that it has seen.
            shift = json.loads(record.value())
            print(f"{shift['event_id']}: {shift['from_emotion']} -> {shift['to_emotion']}")
            break
    else:
        raise SystemExit("no answer; is `daimon worker all` running?")
finally:
    consumer.close()
