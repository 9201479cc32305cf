"""An accepted event's id, and its row of the `events` table."""

from msgspec import Raw, json

from daimon.schemas.events import Call, Event, Price, Remember, clade_of
from daimon.schemas.log import Accepted
from daimon.schemas.records import Entry

#: The fields that the table leaves out. A memory can be forgotten, and a row cannot; and a
#: call may hold secrets.
_LEFT_OUT: dict[type[Event], tuple[str, ...]] = {
    Remember: ("text", "vector"),
    Call: ("args", "output"),
}

_decode_fields = json.Decoder(dict[str, Raw]).decode


def event_id_of(event: Event, entry: Entry) -> str:
    """Its own id, or one made from its time. An offset would differ between the two modes."""
    if event.id is not None:
        return str(event.id)
    return f"{event.asset if type(event) is Price else event.type}@{entry.at_ms}"


def accepted(event: Event, event_id: str, entry: Entry) -> list[Accepted]:
    """The event's row. A fleet-wide event has it in the first partition only."""
    if entry.copy:
        return []
    # The parser allows a byte order mark, and does not look into fields that it skips.
    payload = entry.payload.decode(errors="replace").removeprefix("\ufeff")
    if left_out := _LEFT_OUT.get(type(event)):
        fields = _decode_fields(payload)
        payload = json.encode({k: v for k, v in fields.items() if k not in left_out}).decode()
    golem = getattr(event, "golem", None)
    clade = clade_of(golem) if golem else getattr(event, "clade", None)
    return [Accepted(golem, clade, event_id, entry.at_ms, event.type, payload)]
