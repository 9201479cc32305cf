"""Each cause is raised once for a clade, and reaches the topic and the webhook."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from redis import Redis

from daimon.cli.scenario import at
from daimon.processors.fold.tables import Tables
from daimon.processors.mood.alerts import Alerts
from daimon.schemas.times import DAY_MS
from daimon.state.redis.keys import Keys
from tests.operations.support import messages_of, outcome, select
from tests.stack import eventually

EXPECTED = {
    ("losers", "helplessness"),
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
    """Answers with each of `statuses` in turn and then 200; None hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            server.posts.append((status, alert))
            if status:
                self.send_response(status)
                self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.posts = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_alerts_reach_the_topic_and_the_webhook_once_despite_failures(fleet, webhook):
    webhook.statuses = [503, None, 200, 400]
    with fleet.connect() as daimon:
        # Before the worker starts, so that no heartbeat falls amid these old events.
        daimon.publish(troubles())
        worker = fleet.start("all", DAIMON_WEBHOOK=webhook.url, DAIMON_HEARTBEAT_INTERVAL=0.3)
        eventually(lambda: len(webhook.posts) >= len(EXPECTED) + 2)
        daimon.flush()
        eventually(lambda: select(fleet.data, "SELECT count(*) FROM alerts") == [(len(EXPECTED),)])

    published = [json.loads(record) for _, record in messages_of(fleet, "alerts")]
    assert Counter((alert["clade"], alert["cause"]) for alert in published) == Counter(EXPECTED)
    # The first is tried until it is taken; the one that is refused for good is not tried again.
    assert [alert for _, alert in webhook.posts] == [published[0]] * 2 + published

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
    assert len(webhook.posts) == len(EXPECTED) + 2


def test_a_cause_is_raised_again_only_after_a_quiet_day():
    alerts, out = Alerts(Tables()), []
    for golem, day in (("a/x", 0), ("a/y", 0.9), ("a", 0.9), ("a/x", 1.8), ("a/y", 3)):
        out += alerts.see("stuck_mood", golem, round(day * DAY_MS), "stuck")
    assert [(alert.golem, alert.clade) for alert in out] == [
        ("a/x", "a"),
        ("a", None),
        ("a/y", "a"),
    ]


def test_a_stale_clade_is_raised_again_only_after_all_of_it_recovered():
    alerts, out = Alerts(Tables()), []
    for now_ms, stale in enumerate((["a/y", "a/x"], ["a/y"], ["a/x"], [], ["a/y"])):
        out += alerts.check_feeds(stale, now_ms)
    assert [(alert.ts, alert.golem) for alert in out] == [(0, "a/x"), (4, "a/y")]
