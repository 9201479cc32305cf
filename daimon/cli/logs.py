"""A worker's log: JSON Lines or plain text on standard error, with secrets taken out."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidSettings
from daimon.schemas.times import to_iso

log = logging.getLogger("daimon")

#: A path this short, such as /alerts, holds no token and may well be a word in a message.
_PLAIN_PATH_LENGTH = 10


def _secrets_of(config: Config) -> list[str]:
    try:
        # urlsplit refuses a list of Sentinels that has an IPv6 address, so the hosts are left out.
        redis = urlsplit(re.sub(r"(\+sentinel://(?:[^/?]*@)?)[^/?]*", r"\1", config.redis or ""))
        query = parse_qs(redis.query)
        found = [redis.password, *query.get("password", ()), *query.get("sentinel_password", ())]
    except ValueError:
        found = [config.redis]
    found += [config.kafka_password, config.webhook]
    # A webhook's token is in its path, which an HTTP error can quote without the host.
    path = "".join((config.webhook or "").partition("//")[2].partition("/")[1:])
    found.append(path if len(path) > _PLAIN_PATH_LENGTH else None)
    forms = {form for s in found if s for form in (s, unquote(s), repr(s)[1:-1])}
    return sorted(forms, key=len, reverse=True)


class Formatter(logging.Formatter):
    """Daimon logs no secret itself, but what a library puts in an error is not up to it."""

    def __init__(self, config: Config, *, as_json: bool) -> None:
        super().__init__()
        self._secrets = _secrets_of(config)
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = super().format(record).encode(errors="replace").decode()
        for secret in self._secrets:
            message = message.replace(secret, "***")
        time = to_iso(round(record.created * 1_000))
        level = record.levelname.lower()
        if not self._as_json:
            return f"{time} {level:7} {message}"
        entry = {"ts": time, "level": level, "logger": record.name, "message": message}
        return msgspec.json.encode(entry | getattr(record, "fields", {})).decode()


def start(config: Config, *, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(config, as_json=as_json))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    # Faust's services log their every step under the name of the module that subclasses them.
    logging.getLogger("daimon.streams.kafka.internals").setLevel(logging.ERROR)
    logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    # A new cluster makes its offsets topic on first use, and says this until it has.
    return "GroupCoordinatorNotAvailableError" not in record.getMessage()


@contextmanager
def failures() -> Iterator[None]:
    """End the process through the log, so that the reason is structured and scrubbed too."""
    try:
        yield
    except InvalidSettings as error:
        log.error("refusing to run: %s", error)
        raise SystemExit(2) from None
    except Exception as error:
        log.exception("stopping: %s", error)
        raise SystemExit(1) from None
