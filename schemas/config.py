"""Where Daimon runs and how a client behaves. Nothing here changes what a golem feels."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from daimon.schemas.pad import Unit

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Partitions = Annotated[int, Meta(ge=1, le=1_024)]
WebhookFormat = Literal["daimon", "slack", "discord", "alertmanager"]

#: The journal's partition count, if the topics are new and `partitions` is not set.
DEFAULT_PARTITIONS = 4


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname)
    except ValueError:  # Its message may quote the URL, which is a secret.
        return False


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    data: str = "daimon-data"
    kafka: str | None = None
    redis: str | None = None
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,99}$(?!\n)")] = "daimon"
    #: Whether an embedded `publish` waits for the disk. If not, a power cut can lose a second.
    durable: bool = True
    #: How long the warehouse keeps the rows of `emotion_log` and `events`; for ever if not set.
    keep_rows_days: Annotated[float, Meta(gt=0, le=100_000)] | None = None

    #: Leave the data folder's files to the umask, for other users who are to read them.
    shared_folder: bool = False
    #: On Kafka, the deadline for erased bytes to be gone. It sets the retention of new topics.
    erasure_days: Annotated[float, Meta(ge=0.0001, le=7)] = 7.0

    #: Users' own file layouts by name, as written. The importers check them.
    layouts: dict[str, dict[str, Any]] = {}

    enabled: bool = True
    shadow: bool = False
    keep_call_content: bool = False
    timeout: Seconds = 0.25
    request_timeout: Seconds = 30.0
    outage_grace: Annotated[float, Meta(ge=0, le=86_400)] = 60.0
    fallback_risk_scale: Unit = 0.25

    partitions: Partitions | None = None
    input_partitions: Partitions = 1
    replication: Annotated[int, Meta(ge=1, le=9)] | None = None
    session_timeout: Annotated[float, Meta(ge=1, le=300)] = 8.0
    #: Advice is `stale` once intake or the golem's partition lags its input by this many seconds.
    max_lag: Annotated[float, Meta(ge=2, le=86_400)] = 3.0
    snapshot_interval: Seconds = 600.0
    heartbeat_interval: Seconds = 30.0
    held_interval: Seconds = 10.0
    webhook: Annotated[str, Meta(pattern="^https?://")] | None = None
    #: If None, the format is inferred from the URL.
    webhook_format: WebhookFormat | None = None
    http: str | None = None

    kafka_tls: bool = False
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_token_file: str | None = None
    kafka_token_url: Annotated[str, Meta(pattern="^https?://")] | None = None
    kafka_token_scope: str | None = None
    kafka_token_extensions: Annotated[str, Meta(pattern=r"^\w+=[^,]+(,\w+=[^,]+)*$")] | None = None

    def __post_init__(self) -> None:
        if self.webhook and not _has_host(self.webhook):
            raise ValueError("`webhook` is not a URL with a host")
        uses_tokens = self.kafka_sasl == "OAUTHBEARER"
        if uses_tokens and bool(self.kafka_token_file) == bool(self.kafka_token_url):
            raise ValueError("OAUTHBEARER needs either kafka_token_file or kafka_token_url")
        needs_password = self.kafka_token_url if uses_tokens else self.kafka_sasl
        if needs_password and not (self.kafka_username and self.kafka_password):
            raise ValueError("kafka_sasl needs kafka_username and kafka_password")

    def __repr__(self) -> str:
        # The rest can hold secrets.
        return f"Config(data={self.data!r}, kafka={self.kafka!r}, prefix={self.prefix!r}, ...)"
