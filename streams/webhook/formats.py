"""Formats an alert for each receiver. Names and reasons come from users, so they are escaped."""

import re
from html import escape
from typing import Any
from urllib.parse import urlsplit

from daimon.processors.mood.outputs import json_fields
from daimon.schemas.config import WebhookFormat
from daimon.schemas.log import Alert
from daimon.schemas.times import DAY_MS, SECOND_MS, to_iso

_SLACK_SECTION_LENGTH = 3_000
_DISCORD_CONTENT_LENGTH = 2_000
_DISCORD_SUPPRESS_EMBEDS = 1 << 2
_DISCORD_HOST = re.compile(r"(\w+\.)?discord(app)?\.com")
#: This matches the positions at which a chat would recognise a mention, a link or a tag.
_MARKUP_POSITIONS = re.compile(
    r"(?<=[@<])(?=\S)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d]{2})"
)
_ZERO_WIDTH_SPACE = "\u200b"
#: Alertmanager resolves an alert at its `endsAt`, or after `resolve_timeout` if it has none.
_OPEN_FOR_MS = 36_500 * DAY_MS
#: It ignores an end that is in the future by its own clock, so times are set back by this much.
#: That is under its default `group_wait`, which it skips for an alert that is older.
_CLOCK_SKEW_MS = 10 * SECOND_MS


def format_of(url: str) -> WebhookFormat:
    parts = urlsplit(url)
    host = parts.hostname or ""
    path = parts.path.rstrip("/")
    # Slack's workflows, under other paths, take any flat JSON.
    if host in ("hooks.slack.com", "hooks.slack-gov.com") and path.startswith("/services/"):
        return "slack"
    if _DISCORD_HOST.fullmatch(host) and "/webhooks/" in path:
        return "discord"
    return "alertmanager" if path.endswith("/api/v2/alerts") else "daimon"


def _defanged(text: str) -> str:
    """Return one line that reads the same, but in which no chat finds a mention or a link."""
    return _MARKUP_POSITIONS.sub(
        _ZERO_WIDTH_SPACE, "".join(c if c.isprintable() else " " for c in text)
    )


def _truncated(text: str, length: int) -> str:
    """Truncate by UTF-16 code units, which is the stricter reading of a limit on characters."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * length:
        return text
    return units[: 2 * (length - 1)].decode("utf-16-le", errors="ignore") + "…"


def daimon(alert: Alert) -> dict[str, Any]:
    return json_fields(alert) | {"text": _defanged(alert.text)}


def slack(alert: Alert) -> dict[str, Any]:
    text = _truncated(escape(_defanged(alert.text), quote=False), _SLACK_SECTION_LENGTH)
    text = re.sub(r"&\w*…$", "…", text)  # Drop an escape that was cut in half.
    return {
        "text": text,  # For the notification. The block is what the channel shows.
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        ],
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def discord(alert: Alert) -> dict[str, Any]:
    # Content is always Markdown, but for what is in a code block.
    fenced = "```\n{}\n```"
    room = _DISCORD_CONTENT_LENGTH - len(fenced)
    return {
        "content": fenced.format(_truncated(_defanged(alert.text).replace("`", "'"), room)),
        "allowed_mentions": {"parse": []},
        "flags": _DISCORD_SUPPRESS_EMBEDS,
    }


def alertmanager_labels(alert: Alert) -> dict[str, str]:
    """Labels are not escaped, since routes and silences match them exactly."""
    labels = {
        "alertname": alert.cause,
        "service": "daimon",
        "severity": alert.severity,
        "incident": alert.incident or alert.id,
        "clade": alert.clade or "",
        "golem": "" if alert.clade else alert.golem,
    }
    return {name: value for name, value in labels.items() if value}


def alertmanager(
    alert: Alert, labels: dict[str, str], now_ms: int, ended_ms: int | None
) -> dict[str, Any]:
    """Times are the wall clock's, since event time may be far back. Of the starts that it is
    given for one alert, Alertmanager keeps the earliest."""
    posted = {"labels": labels, "annotations": {"summary": _defanged(alert.text)}}
    if ended_ms is not None:
        return posted | {"endsAt": to_iso(ended_ms - _CLOCK_SKEW_MS)}
    if alert.incident is None:  # No notice will end it, so it is left to time out.
        return posted
    # Without `startsAt`, it would start at its end.
    return posted | {
        "startsAt": to_iso(now_ms - _CLOCK_SKEW_MS),
        "endsAt": to_iso(now_ms + _OPEN_FOR_MS),
    }
