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

#: The fields that the table leaves out. Text can be erased, and a call may hold secrets.
_LEFT_OUT: dict[type[Event], tuple[str, ...]] = {
    Remember: ("text", "vector"),
    Knowledge: ("text",),
    Call: ("args", "output"),
}

_decode_fields = json.Decoder(dict[str, Raw]).decode


def event_id_of(event: Event, entry: JournalEntry) -> str:
    """Its own id, or one made from its time."""
    if event.id is not None:
        return str(event.id)
    return default_event_id(event.asset if type(event) is Price else event.type, entry.at_ms)


def accepted(event: Event, event_id: str, entry: JournalEntry) -> list[AcceptedEvent]:
    """The event's row. A fleet-wide event has it in the first partition only."""
    if entry.copy:
        return []
    raw = entry.payload
    if isinstance(event, Call | Run | Failure) and _has_secret(event):  # In an old journal.
        raw = without_secrets(raw)
    # The parser allows a byte order mark, and does not look into fields that it skips.
    payload = raw.decode(errors="replace").removeprefix("\ufeff")
    if left_out := _LEFT_OUT.get(type(event)):
        fields = _decode_fields(payload)
        if type(event) is not Knowledge or "text" in fields:
            payload = json.encode({k: v for k, v in fields.items() if k not in left_out}).decode()
    golem = getattr(event, "golem", None)
    clade = clade_of(golem) if golem else getattr(event, "clade", None)
    return [AcceptedEvent(golem, clade, event_id, entry.at_ms, event.type, payload)]


def _has_secret(event: Call | Run | Failure) -> bool:
    if isinstance(event, Call):
        return bool(event.error) and without_content(event).error != event.error
    return event.reason is not None and mask_error(event.reason) != event.reason
