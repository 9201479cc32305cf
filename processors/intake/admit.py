"""Judging one record on its own, and finding its partition of the journal."""

from collections.abc import Iterable
from zlib import crc32

from msgspec import Struct, structs

from daimon.schemas import limits
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Event, GolemEvent, MarketEvent
from daimon.schemas.parsing import Parser
from daimon.schemas.records import Arrival, Entry, JournalItem
from daimon.schemas.times import to_iso, to_ms

#: A journal item and the clade or lone golem that it is for; None for the whole fleet.
Homed = tuple[JournalItem, str | None]


class Admitted(Struct, gc=False):
    entry: Entry
    home: str | None
    client: str = ""
    number: int = 0


def admit(arrival: Arrival, parser: Parser) -> Admitted:
    """Never raises: a refused record is journalled too, with its reason."""
    entry = Entry(
        arrival.source, arrival.offset, arrival.arrived_ms, arrival.payload, arrival.label
    )
    home: str | None
    try:
        event = parser.parse(arrival.payload)
        if event.ts is not None:
            entry.at_ms = check_not_ahead(to_ms(event.ts), arrival.arrived_ms)
        home = home_of(event)
    except InvalidInput as error:
        entry.refused, entry.payload = str(error), entry.payload[: limits.KEPT_BYTES]
        home = ""
    return Admitted(entry, home, arrival.client, arrival.number)


def check_not_ahead(at_ms: int, arrived_ms: int) -> int:
    if at_ms > arrived_ms + limits.FUTURE_MS:
        raise InvalidInput(f"`ts` is {to_iso(at_ms)}, more than five minutes in the future")
    return at_ms


def home_of(event: Event) -> str | None:
    assert isinstance(event, GolemEvent | MarketEvent)
    if event.golem is not None:
        return event.golem.partition("/")[0]
    return event.clade if isinstance(event, MarketEvent) else None


def partition_of(home: str, partitions: int) -> int:
    """Part of the stored format: changing it would part golems from their state."""
    return crc32(home.encode()) % partitions


def route(items: Iterable[Homed], partitions: int) -> dict[int, list[JournalItem]]:
    routed: dict[int, list[JournalItem]] = {}
    for item, home in items:
        if home is not None:
            routed.setdefault(partition_of(home, partitions), []).append(item)
            continue
        copy = structs.replace(item, copy=True) if type(item) is Entry else item
        for partition in range(partitions):
            routed.setdefault(partition, []).append(copy if partition else item)
    return routed
