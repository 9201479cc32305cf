"""A key's quota counts the golems that its events reach."""

import re
from types import SimpleNamespace

import pytest

from daimon import Position, Price
from daimon.server import routing
from daimon.server.reach import Reach
from tests.server.serving import Site, outcome

DEFAULT_QUOTA = 6_000
KNOWLEDGE = {"type": "strategy.knowledge", "golem": "a/g0", "text": "news"}


def holdings(clade, count):
    position = {"type": "strategy.position", "asset": "BTC", "exposure": 1, "ts": 1}
    return [position | {"golem": f"{clade}/g{number}"} for number in range(count)]


def prices(clade, count, asset="BTC"):
    price = {"type": "market.price", "clade": clade, "asset": asset, "price": 100}
    return [price | {"ts": 60 * (number + 1)} for number in range(count)]


@pytest.fixture
def clock(monkeypatch):
    """The quotas' clock, which moves only when a test moves it."""
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr(routing, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("events", "status"),
    [
        (prices("a", 33), 200),
        (prices("a", 34), 413),
        (prices("a", 90, asset="held by nobody"), 200),
        ([each | {"golem": "a/g0"} for each in prices("a", 90)], 200),
        ([KNOWLEDGE] * 3, 413),
        ([KNOWLEDGE | {"to": "a/g1"}] * 90, 200),
        ([*holdings("new", 30), *prices("new", 36)], 413),
    ],
)
def test_a_quota_counts_the_golems_that_each_event_reaches(site, events, status):
    site.daimon.publish(holdings("a", 41))
    holder = site.holder("bot", ["a", "new"], quota=100)
    assert holder.post("/v1/events", json=events).status_code == status
    if status == 413:
        refused = holder.post("/v1/brief", json={"golem": "a/g0", "events": events})
        assert (refused.status_code, "golems that it reaches" in refused.text) == (413, True)
        assert site.daimon.sql("SELECT count(*) FROM events").fetchone() == (41,)


def test_the_dead_cost_no_quota_and_one_event_can_always_be_sent(site):
    site.daimon.publish(holdings("a", 40))
    small = site.holder("small", ["a"], quota=10)
    assert [small.post("/v1/events", json=KNOWLEDGE).status_code for _ in "12"] == [200, 429]
    site.daimon.publish({"type": "mortality.died", "golem": f"a/g{n}"} for n in range(38))
    other = site.holder("other", ["a"], quota=10)
    assert other.post("/v1/events", json=prices("a", 10)).status_code == 200


def test_a_flood_is_told_how_to_split_and_a_feed_fits_the_default_quota(fleet, tmp_path, clock):
    # No worker runs, so no view counts these golems: only the server has seen them.
    with Site(tmp_path / "server", fleet=fleet) as site:
        feed = site.holder("feed", ["a"], quota=DEFAULT_QUOTA)
        assert feed.post("/v1/events", json=holdings("a", 1_000)).status_code == 200

        flood = feed.post("/v1/events", json=prices("a", 600))
        assert (flood.status_code, "counts as 30,000 requests" in flood.text) == (413, True)
        most = int(re.search(r"batches of at most (\d+)", flood.text)[1])
        clock.now_s += 60
        assert feed.post("/v1/events", json=prices("a", most + 1)).status_code == 413
        clock.now_s += 60
        assert feed.post("/v1/events", json=prices("a", most)).status_code == 200

        # From an empty bucket: a price each second, with advice and a result after each.
        for price in prices("a", 20):
            clock.now_s += 1
            assert feed.post("/v1/events", json=price).status_code == 200
            assert feed.get("/v1/advice?golem=a/g0").status_code == 200
            assert feed.post("/v1/events", json=outcome("a/g0")).status_code == 200


def test_a_batch_fits_once_retry_after_has_passed(site, clock):
    bot = site.holder("bot", ["a"], quota=10)
    batch = [outcome("a/x")] * 6
    assert bot.post("/v1/events", json=batch).status_code == 200
    refused = bot.post("/v1/events", json=batch)
    clock.now_s += int(refused.headers["retry-after"])
    assert bot.post("/v1/events", json=batch).status_code == 200


def test_the_server_forgets_the_golems_that_it_saw_once_the_views_have_had_time(site):
    reach, price = Reach(), [Price(clade="a", asset="BTC", price=1)]
    reach.note([Position(golem=f"a/g{n}", asset="BTC", exposure=1) for n in range(100)], now_s=59)
    assert reach.costs(site.backend, price, now_s=119) == [5]
    assert reach.costs(site.backend, price, now_s=120) == [1]
