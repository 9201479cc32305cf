"""An accepted event's id, and its row of the `events` table."""

from msgspec import Raw, json

from daimon.schemas.digests import without_content, without_secrets
from daimon.schemas.events import (
    Call,
    Event,
    Failure,
    Knowledge,
    Price,
    Remember,
    Run,
    clade_of,
    default_event_id,
)
from daimon.schemas.log import AcceptedEvent
from daimon.schemas.masking import mask_error
from daimon.schemas.records import JournalEntry

#: The table omits these fields, because text must be erasable and a call may contain secrets.
_OMITTED_FIELDS: dict[type[Event], tuple[str, ...]] = {
    Remember: ("text", "vector"),
    Knowledge: ("text",),
    Call: ("args", "output"),
}

_decode_fields = json.Decoder(dict[str, Raw]).decode


def event_id_of(event: Event, entry: JournalEntry) -> str:
    """The event's own id, or else a default made from its time and its asset or type."""
    if event.id is not None:
        return str(event.id)
    return default_event_id(event.asset if type(event) is Price else event.type, entry.at_ms)


def accepted(event: Event, event_id: str, entry: JournalEntry) -> list[AcceptedEvent]:
    """The event's row, or no row for the copies of a fleet-wide event in other partitions."""
    if entry.copy:
        return []
    raw = entry.payload
    if isinstance(event, Call | Run | Failure) and _has_secret(event):  # Only in old journals.
        raw = without_secrets(raw)
    # The parser allows a byte order mark, and does not look into fields that it skips.
    payload = raw.decode(errors="replace").removeprefix("\ufeff")
    if omitted := _OMITTED_FIELDS.get(type(event)):
        fields = _decode_fields(payload)
        if type(event) is not Knowledge or "text" in fields:
            payload = json.encode({k: v for k, v in fields.items() if k not in omitted}).decode()
    golem = getattr(event, "golem", None)
    clade = clade_of(golem) if golem else getattr(event, "clade", None)
    return [AcceptedEvent(golem, clade, event_id, entry.at_ms, event.type, payload)]


def _has_secret(event: Call | Run | Failure) -> bool:
    if isinstance(event, Call):
        return bool(event.error) and without_content(event).error != event.error
    return event.reason is not None and mask_error(event.reason) != event.reason
