"""An alert as each receiver wants it. Names and reasons are users' text, and must stay text."""

import re
from html import escape
from typing import Any
from urllib.parse import urlsplit

from daimon.processors.mood.announce import as_event
from daimon.schemas.config import WebhookFormat
from daimon.schemas.log import Alert
from daimon.schemas.times import to_iso

_SLACK_SECTION_LENGTH = 3_000
_DISCORD_CONTENT_LENGTH = 2_000
_DISCORD_SUPPRESS_EMBEDS = 1 << 2
_DISCORD_HOST = re.compile(r"(\w+\.)?discord(app)?\.com")
#: The places that make a mention, a link or a tag of what is around them.
_ACTIVE = re.compile(r"(?<=[@<])(?=\S)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d]{2})")
_ZERO_WIDTH_SPACE = "\u200b"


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


def _inert(text: str) -> str:
    """One line that reads the same, in which no chat finds a mention or a link."""
    return _ACTIVE.sub(_ZERO_WIDTH_SPACE, "".join(c if c.isprintable() else " " for c in text))


def _shortened(text: str, length: int) -> str:
    """Counted in UTF-16, which is the stricter reading of a limit on characters."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * length:
        return text
    return units[: 2 * (length - 1)].decode("utf-16-le", errors="ignore") + "…"


def daimon(alert: Alert) -> dict[str, Any]:
    return as_event(alert) | {"text": _inert(alert.text)}


def slack(alert: Alert) -> dict[str, Any]:
    text = _shortened(escape(_inert(alert.text), quote=False), _SLACK_SECTION_LENGTH)
    text = re.sub(r"&\w*…$", "…", text)  # Half of an escape.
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
        "content": fenced.format(_shortened(_inert(alert.text).replace("`", "'"), room)),
        "allowed_mentions": {"parse": []},
        "flags": _DISCORD_SUPPRESS_EMBEDS,
    }


def alertmanager_labels(alert: Alert) -> dict[str, str]:
    labels = {
        "alertname": alert.cause,
        "service": "daimon",
        "severity": alert.severity,
        "incident": alert.incident or alert.id,
        "clade": alert.clade or "",
        "golem": "" if alert.clade else alert.golem,
    }
    # Its default templates put labels in the title of a chat message.
    return {name: _inert(value) for name, value in labels.items() if value}


def alertmanager(alert: Alert, labels: dict[str, str], ended_ms: int | None) -> dict[str, Any]:
    """With no `startsAt`, which Alertmanager sets by its own clock: event time may be far back."""
    posted = {"labels": labels, "annotations": {"summary": _inert(alert.text)}}
    return posted if ended_ms is None else posted | {"endsAt": to_iso(ended_ms)}
