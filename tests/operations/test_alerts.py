"""On Kafka, alerts reach the topic, the table and the webhook."""

import json
from collections import Counter

import pytest
from redis import Redis

from daimon.cli.scenario import at
from daimon.state.redis.keys import Keys
from tests.alerts.receiver import receiver
from tests.operations.support import messages_of, outcome, select
from tests.stack import eventually

EXPECTED = {
    ("losers", "drawdown"),
    ("losers", "stuck_mood"),
    ("losers", "stale_feed"),
    ("gossips", "contagion_cap"),
    ("gossips", "stale_feed"),
}


def troubles():
    """Three golems that only ever lose, and three that keep hearing dreadful news."""
    for step in range(600):
        yield from (outcome(f"losers/{name}", -8, ts=at(step / 60)) for name in "abc")
    yield from ({"type": "mortality.born", "golem": f"gossips/{n}", "ts": at(0)} for n in "abc")
    for step in range(12):
        news = {"type": "strategy.knowledge", "golem": "gossips/a", "valence": -1.0}
        yield news | {"ts": at(step / 4)}


@pytest.fixture
def webhook():
    with receiver() as server:
        yield server


def test_alerts_reach_the_topic_and_the_webhook_once_despite_failures(fleet, webhook):
    webhook.statuses = [503, None, 200, 400]
    with fleet.connect() as daimon:
        # Before the worker starts, so that no heartbeat falls amid these old events.
        daimon.publish(troubles())
        worker = fleet.start("all", DAIMON_WEBHOOK=webhook.url, DAIMON_HEARTBEAT_INTERVAL=0.3)
        eventually(lambda: sum(post["cause"] == "stale_feed" for _, post in webhook.posts) == 2)
        daimon.flush()
        standing = "SELECT clade, cause FROM open_alerts"
        eventually(lambda: Counter(select(fleet.data, standing)) == Counter(EXPECTED))

    published = [json.loads(record) for _, record in messages_of(fleet, "alerts")]
    opened = [(alert["clade"], alert["cause"]) for alert in published if alert["state"] == "open"]
    assert Counter(opened) == Counter(EXPECTED)
    posted = [alert for alert in published if alert["post"]]
    eventually(lambda: len(webhook.posts) >= len(posted) + 2)  # A flush does not wait for them.
    # The first is tried until it is taken; the one that is refused for good is not tried again.
    assert [alert for _, alert in webhook.posts] == [posted[0]] * 2 + posted

    worker.terminate()
    worker.wait(60)
    assert "the webhook answered 503" in worker.log.read_text()
    assert "s3cret" not in worker.log.read_text()

    with Redis.from_url(fleet.stack.redis) as redis:
        key = Keys(fleet.prefix).task("notifier", 0)
        position = redis.hget(key, "position")
        redis.delete(key)
        fleet.start("notifier", DAIMON_WEBHOOK=webhook.url)
        eventually(lambda: redis.hget(key, "position") == position)
    assert len(webhook.posts) == len(posted) + 2
