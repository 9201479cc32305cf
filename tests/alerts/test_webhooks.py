"""Each receiver's format, and an embedded store's posts."""

import json
import re
import subprocess
import sys

import pytest

from daimon import Daimon
from daimon.cli import main
from daimon.schemas.log import Alert
from daimon.streams.webhook import formats, sender
from tests.alerts.receiver import receiver
from tests.driver import HOUR, event, outcome
from tests.stack import eventually

HOSTILE = "<!channel> <@U1> @everyone <https://a.example|b> [c](http://d.example) www.e.com ``` &"
RUIN = outcome(-60, 0, "a/1")
RECOVERY = [outcome(200, HOUR, "a/1"), outcome(1, 30 * HOUR, "a/1")]


@pytest.fixture
def hook():
    with receiver() as server:
        yield server


def opened(folder, hook, kind=None):
    return Daimon.open(folder, settings={"webhook": hook.url, "webhook_format": kind})


def vitals_of(golem, economic):
    return event("mortality.vitals", golem=golem, economic=economic, epistemic=1)


def states(hook):
    return [post["state"] for status, post in hook.posts if status == 200]


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://discord.com/api/webhooks/1/x?thread_id=2", "discord"),
        ("http://localhost:9093/prefix/api/v2/alerts", "alertmanager"),
        ("https://example.com/hooks.slack.com/services/x", "daimon"),
        ("https://notdiscord.com/api/webhooks/1/x", "daimon"),
    ],
)
def test_the_url_says_which_format(url, kind):
    assert formats.format_of(url) == kind


@pytest.mark.parametrize("message", [HOSTILE, (HOSTILE + "😀\n") * 200])
def test_users_text_is_no_mention_or_link_and_fits(message):
    alert = Alert("id", 0, "death", "a", "a/1", message, incident="i")
    slack, discord = formats.slack(alert), formats.discord(alert)
    block = slack["blocks"][0]["text"]
    summary = formats.alertmanager(alert, {}, None)["annotations"]["summary"]
    for text in (
        slack["text"],
        block["text"],
        discord["content"],
        summary,
        formats.daimon(alert)["text"],
    ):
        assert "everyone" in text
        assert not re.search(r"<[!@#h]|@\w|://|\]\(|\w\.(com|example)", text)
    assert block["type"] == "plain_text" and len(block["text"]) <= 3_000
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", block["text"])
    assert len(discord["content"].encode("utf-16-le")) <= 2 * 2_000
    assert discord["content"].count("`") == 6
    assert discord["allowed_mentions"] == {"parse": []}


def test_publish_does_not_wait_for_the_webhook(tmp_path, hook):
    hook.awake.clear()
    with opened(tmp_path, hook) as daimon:
        daimon.publish(RUIN)
        assert daimon.sql("SELECT cause, golems FROM open_alerts").fetchall() == [
            ("drawdown", ["a/1"])
        ]
        daimon.publish(RECOVERY)
        assert daimon.sql("FROM open_alerts").fetchall() == []
        assert not hook.posts
        hook.awake.set()
    assert states(hook) == ["open", "resolved"]


def test_what_a_killed_writer_could_not_post_is_posted_once_by_the_next(tmp_path, hook):
    hook.statuses = [503] * 100
    program = (
        "import json, os, sys; from daimon import Daimon;"
        "daimon = Daimon.open(sys.argv[1], settings={'webhook': sys.argv[2]});"
        "daimon.publish(json.loads(sys.argv[3])); os._exit(0)"
    )
    subprocess.run(
        [sys.executable, "-c", program, tmp_path, hook.url, json.dumps(RUIN)], check=True
    )
    hook.statuses.clear()
    with opened(tmp_path, hook) as daimon:
        daimon.publish(RECOVERY)
    assert states(hook) == ["open", "resolved"]


def test_history_that_is_imported_or_replayed_is_not_posted(tmp_path, hook, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Daimon.open("old") as daimon:
        daimon.publish(RUIN)
    monkeypatch.setenv("DAIMON_WEBHOOK", hook.url)
    for command in (
        "replay --data old",
        "replay --data old --into other",
        "export all.jsonl --data old",
        "import all.jsonl --data new",
        "replay --data new",
    ):
        assert not main(command.split())
    with Daimon.open("new") as daimon:
        daimon.publish(RECOVERY)
    assert states(hook) == ["resolved"]


@pytest.mark.parametrize(
    ("kind", "status", "headers", "pause_s"),
    [
        ("slack", 200, {}, 1),
        ("slack", 429, {"Retry-After": "2"}, 2),
        ("discord", 200, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset-After": "0.5"}, 0.5),
    ],
)
def test_rate_limits_are_kept(tmp_path, hook, kind, status, headers, pause_s):
    hook.statuses, hook.headers = [status], dict(headers)
    with opened(tmp_path, hook, kind) as daimon:
        daimon.publish([RUIN, *RECOVERY])
        eventually(lambda: len(hook.posts) >= 2)
    (first_s, path), (second_s, _) = hook.requests[:2]
    assert second_s - first_s >= pause_s
    assert path.endswith("?wait=true") == (kind == "discord")


def test_alertmanager_hears_again_what_is_open_even_after_a_restart(tmp_path, hook, monkeypatch):
    monkeypatch.setattr(sender, "REPEAT_EVERY_S", 0.1)
    with opened(tmp_path, hook, "alertmanager") as daimon:
        daimon.publish(vitals_of("a/1", 0.3))
    (warning,) = hook.posts[0][1]
    assert warning["labels"]["severity"] == "warning" and "endsAt" not in warning
    hook.posts.clear()
    with opened(tmp_path, hook, "alertmanager") as daimon:
        daimon.publish(outcome(1, 0, "b/1"))
        eventually(lambda: len(hook.posts) >= 2)
        assert [post for _, post in hook.posts[:2]] == [[warning]] * 2
        daimon.publish([RUIN, vitals_of("a/1", 1), *RECOVERY])
    latest = {json.dumps(each["labels"]): each for _, post in hook.posts for each in post}
    ended = [(each["labels"]["severity"], "endsAt" in each) for each in latest.values()]
    assert ended == [("warning", True), ("critical", True)]
