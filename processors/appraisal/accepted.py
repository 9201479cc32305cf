"""The events that appraisal has accepted, as rows of the `events` table.

They are no items of the stage. Items are counted, so old rules could not make one more, and a
price that reaches no golem has none to ride on. A record of the journal names them instead.
"""

from msgspec import Raw, json

from daimon.schemas.events import Call, Event, Remember, clade_of
from daimon.schemas.log import Accepted
from daimon.schemas.records import Entry

#: The fields that the table leaves out. A memory can be forgotten, and a row cannot; and a
#: call may hold secrets.
_LEFT_OUT: dict[type[Event], tuple[str, ...]] = {
    Remember: ("text", "vector"),
    Call: ("args", "output"),
}

_decode_fields = json.Decoder(dict[str, Raw]).decode


class AcceptedEvents:
    def __init__(self) -> None:
        self._rows: list[Accepted] | None = None

    def collect(self) -> None:
        """Keep them from now on. The caller must `take` them."""
        self._rows = []

    def take(self) -> list[Accepted]:
        rows = self._rows
        assert rows is not None, "they are not being collected"
        self._rows = []
        return rows

    def note(self, event: Event, event_id: str, entry: Entry) -> None:
        if self._rows is None or entry.copy:
            return
        # The parser allows a byte order mark, and does not look into fields that it skips.
        payload = entry.payload.decode(errors="replace").removeprefix("\ufeff")
        if left_out := _LEFT_OUT.get(type(event)):
            fields = _decode_fields(payload)
            payload = json.encode({k: v for k, v in fields.items() if k not in left_out}).decode()
        golem = getattr(event, "golem", None)
        clade = clade_of(golem) if golem else getattr(event, "clade", None)
        self._rows.append(
            Accepted(
                golem=golem,
                clade=clade,
                id=event_id,
                ts=entry.at_ms,
                type=event.type,
                payload=payload,
            )
        )
