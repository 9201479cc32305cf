"""Each receiver's format, and an embedded store's posts."""

import json
import re
import subprocess
import sys

import pytest

from daimon import Daimon
from daimon.cli import main
from daimon.schemas.log import Alert
from daimon.schemas.times import DAY_MS, to_ms
from daimon.state import outbox
from daimon.streams.clock import now_ms
from daimon.streams.embedded import alert_sender
from daimon.streams.webhook import formats, sender
from tests.alerts.receiver import receiver, use_proxy
from tests.driver import HOUR, event, outcome
from tests.stack import eventually

HOSTILE = "<!channel> <@U1> @everyone <https://a.example|b> [c](http://d.example) www.e.com ``` &"
RUIN = outcome(-60, 0, "a/1")
RECOVERY = [outcome(200, HOUR, "a/1"), outcome(1, 30 * HOUR, "a/1")]


@pytest.fixture
def hook(starts_server):
    with receiver() as server:
        yield server


def opened(folder, hook, kind=None):
    return Daimon.open(folder, settings={"webhook": hook.url, "webhook_format": kind})


def vitals_of(golem, economic):
    return event("mortality.vitals", golem=golem, economic=economic, epistemic=1)


@pytest.fixture
def impatient(monkeypatch):
    """Backoff and repeats in milliseconds, and a probe after every refusal."""
    monkeypatch.setattr(sender, "_LONGEST_BACKOFF_S", 0.01)
    monkeypatch.setattr(sender, "_PROBE_AFTER_MS", 0)
    monkeypatch.setattr(sender, "_PROBE_AFTER_INVALID_MS", 0)
    monkeypatch.setattr(sender, "REPEAT_EVERY_S", 0.01)
    monkeypatch.setattr(alert_sender, "_POLL_S", 0.01)


def states(hook):
    return [post["state"] for status, post in hook.posts if status == 200]


def heard(hook):
    return [post["golem"] for status, post in hook.posts if status == 200]


def ruin(*golems):
    return [outcome(-60, 0, golem) for golem in golems]


def is_firing(posted):
    return to_ms(posted["endsAt"]) > now_ms()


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
    summary = formats.alertmanager(alert, {}, 0, None)["annotations"]["summary"]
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


def test_alerts_outlast_any_refusal_in_order(tmp_path, hook, monkeypatch):
    monkeypatch.setattr(sender, "_LONGEST_BACKOFF_S", 0.01)
    hook.statuses = [401, 403, 404, 400, 405, 407, 410, 302, None, 500]
    with opened(tmp_path, hook) as daimon:
        daimon.publish([RUIN, *RECOVERY])
    assert states(hook) == ["open", "resolved"]


def test_a_long_refusal_of_every_alert_loses_none_across_a_restart(
    tmp_path, hook, impatient, monkeypatch
):
    hook.refusals = {"Alert": 400}
    with monkeypatch.context() as patch, opened(tmp_path, hook) as daimon:
        patch.setattr(alert_sender, "_CLOSING_S", 0.2)
        daimon.publish(ruin("a", "b", "c"))
        eventually(lambda: len(hook.posts) > 20)
    hook.refusals = {}
    with opened(tmp_path, hook) as daimon:
        daimon.publish(ruin("d"))
    assert heard(hook) == ["a", "b", "c", "d"]


def test_the_end_has_the_last_word_if_the_receiver_recovers_at_a_probe(tmp_path, hook, impatient):
    hook.statuses = [503, 200, 503]
    with opened(tmp_path, hook) as daimon:
        daimon.publish([RUIN, *RECOVERY])
    assert states(hook) == ["resolved", "open", "resolved"]


@pytest.mark.parametrize("status", [400, 403, None])
def test_alerts_that_alone_are_refused_block_no_others_and_are_still_retried(
    tmp_path, hook, impatient, status
):
    hook.refusals = {"bad": status}
    with opened(tmp_path, hook) as daimon:
        daimon.publish(ruin("bad1", "bad2", "x", "y", "z"))
    assert sorted(heard(hook)) == ["x", "y", "z"]
    hook.refusals = {"bad1": status}
    with opened(tmp_path, hook) as daimon:
        daimon.publish(outcome(1))
        eventually(lambda: heard(hook)[3:] == ["bad2"])


def test_a_writer_that_never_lives_long_gets_past_a_refused_alert(
    tmp_path, hook, impatient, monkeypatch
):
    monkeypatch.setattr(sender, "_PROBE_AFTER_MS", 60_000)
    hook.refusals = {"bad": 403}
    with monkeypatch.context() as patch, opened(tmp_path, hook) as daimon:
        patch.setattr(alert_sender, "_CLOSING_S", 0.2)
        daimon.publish(ruin("bad", "good"))
        eventually(lambda: len(hook.posts) > 1)
    assert not heard(hook)
    monkeypatch.setattr(sender, "now_ms", lambda: now_ms() + 60_000)
    with opened(tmp_path, hook) as daimon:
        daimon.publish(outcome(1))
    assert heard(hook) == ["good"]


@pytest.mark.parametrize("why", ["a day has passed", "its incident is over"])
def test_an_alert_that_was_set_aside_is_given_up(
    tmp_path, hook, impatient, monkeypatch, caplog, why
):
    hook.refusals = {"[critical] drawdown: a/1": 400}
    with opened(tmp_path, hook) as daimon:
        daimon.publish([RUIN, *ruin("b")])
        eventually(lambda: "is set aside" in caplog.text)
        assert "never accepted" not in caplog.text
        if why == "a day has passed":
            monkeypatch.setattr(sender, "now_ms", lambda: now_ms() + DAY_MS)
        else:
            daimon.publish(RECOVERY)
        eventually(lambda: "never accepted" in caplog.text)
    hook.refusals, hook.posts = {}, []
    with opened(tmp_path, hook) as daimon:
        daimon.publish(ruin("c"))
    assert heard(hook) == ["c"]


def test_a_receiver_that_throttles_gets_no_probe(tmp_path, hook, impatient):
    hook.statuses = [429] * 5
    with opened(tmp_path, hook) as daimon:
        daimon.publish(ruin("a", "b"))
    assert [post["golem"] for _, post in hook.posts] == ["a"] * 6 + ["b"]


def test_a_full_outbox_keeps_the_newest(tmp_path, hook, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_WAITING", 2)
    with opened(tmp_path, hook) as daimon:
        daimon.publish(ruin("a", "b", "c", "d"))
    assert heard(hook) == ["c", "d"]


@pytest.mark.parametrize("form", ["http://{}", "{}", "http://me:secret@{}"])
def test_proxy_variables_are_used(tmp_path, hook, monkeypatch, form):
    with receiver() as proxy:
        use_proxy(monkeypatch, form.format(f"127.0.0.1:{proxy.server_port}"))
        with opened(tmp_path, hook) as daimon:
            daimon.publish(RUIN)
        monkeypatch.setenv("NO_PROXY", "example.com, 127.0.0.1")
        with opened(tmp_path, hook) as daimon:
            daimon.publish(RECOVERY)
    assert (states(proxy), states(hook)) == (["open"], ["resolved"])
    assert [path for _, path in proxy.requests] == [hook.url]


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
    assert warning["labels"]["severity"] == "warning"
    # Alertmanager times out an alert with no end, and starts one with no start at its end.
    assert to_ms(warning["startsAt"]) <= now_ms() < to_ms(warning["endsAt"]) - 3_650 * DAY_MS
    hook.posts.clear()
    with opened(tmp_path, hook, "alertmanager") as daimon:
        daimon.publish(outcome(1, 0, "b/1"))
        eventually(lambda: len(hook.posts) >= 2)
        for _, (again,) in hook.posts[:2]:
            assert is_firing(again)
            assert again | {name: warning[name] for name in ("startsAt", "endsAt")} == warning
        daimon.publish([RUIN, vitals_of("a/1", 1), *RECOVERY])
    latest = {json.dumps(each["labels"]): each for _, post in hook.posts for each in post}
    ended = [(each["labels"]["severity"], not is_firing(each)) for each in latest.values()]
    assert ended == [("warning", True), ("critical", True)]


def test_alertmanagers_labels_are_exact(tmp_path, hook):
    with opened(tmp_path, hook, "alertmanager") as daimon:
        daimon.publish(ruin("desk.eu/b", "me@home.net"))
        incidents = daimon.sql("SELECT incident FROM alerts ORDER BY golem").fetchall()
    of_clade, of_golem = (posted["labels"] for _, (posted,) in hook.posts)
    assert (of_clade["clade"], of_golem["golem"]) == ("desk.eu", "me@home.net")
    assert [(of_clade["incident"],), (of_golem["incident"],)] == incidents


def test_an_end_that_alertmanager_refuses_still_ends_the_alert(tmp_path, hook, impatient):
    hook.refusals = {"[resolved]": 403}
    with opened(tmp_path, hook, "alertmanager") as daimon:
        daimon.publish([RUIN, *RECOVERY, *ruin("b")])
        eventually(
            lambda: any(
                not is_firing(each) for code, post in hook.posts if code == 200 for each in post
            )
        )
