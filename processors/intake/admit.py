"""Judging one record on its own, and finding its partition of the journal."""

from collections.abc import Iterable

from msgspec import Struct, structs

from daimon.schemas import limits
from daimon.schemas.digests import without_content, without_secrets
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import (
    Call,
    Failure,
    MarketEvent,
    Run,
    partition_key_of_golem,
    partition_of,
)
from daimon.schemas.masking import mask_error
from daimon.schemas.parsing import AnyEvent, Parser, claimed_fields
from daimon.schemas.records import InputRecord, JournalEntry, JournalItem
from daimon.schemas.texts import Text
from daimon.schemas.times import to_iso, to_ms
from daimon.schemas.upgrade import Upgrade

#: A journal item or a text, and its home: the clade or lone golem that it is for, or None for the
#: fleet.
KeyedItem = tuple[JournalItem | Text, str | None]

#: What a client or intake adds to a payload, about, when a batch's size is reckoned.
RECORD_OVERHEAD_BYTES = 64


class Screened(Struct, gc=False):
    #: None if the record does not parse. An event can parse and still be refused, for its time.
    event: AnyEvent | None
    at_ms: int
    refusal: str | None = None


class Admitted(Struct, gc=False):
    entry: JournalEntry
    partition_key: str | None
    client: str = ""
    number: int = 0
    #: None if the entry is refused.
    event: AnyEvent | None = None
    arrived_ms: int = 0

    @property
    def size(self) -> int:
        return len(self.entry.payload) + RECORD_OVERHEAD_BYTES


def screen(payload: bytes, parser: Parser, now_ms: int) -> Screened:
    """Whether intake would take `payload`. Clients ask too, to tell a caller who is waiting."""
    event = None
    try:
        event = parser.parse(payload)
        at_ms = now_ms if event.ts is None else to_ms(event.ts)
    except InvalidInput as error:
        return Screened(event, now_ms, str(error))
    if at_ms > now_ms + limits.FUTURE_MS:
        refusal = f"`ts` is {to_iso(at_ms)}, more than five minutes in the future"
        return Screened(event, now_ms, refusal)
    return Screened(event, at_ms)


def admit(arrival: InputRecord, parser: Parser, *, keep_content: bool = False) -> Admitted:
    """Never raises: a refused record is journalled too, with its reason.

    Its secrets are masked. Its erasable text is still to be withheld.
    """
    screened = screen(arrival.payload, parser, arrival.arrived_ms)
    payload, event = mask_secrets(arrival.payload, screened.event, keep_content=keep_content)
    entry = JournalEntry(
        source=arrival.source,
        offset=arrival.offset,
        at_ms=screened.at_ms,
        payload=payload[: limits.KEPT_BYTES],
        label=arrival.label,
        refused=screened.refusal,
    )
    event = None if screened.refusal else event
    partition_key = partition_key_of(event) if event else partition_key_of_refused(payload)
    return Admitted(entry, partition_key, arrival.client, arrival.number, event, arrival.arrived_ms)


def mask_secrets(
    payload: bytes, event: AnyEvent | None, *, keep_content: bool
) -> tuple[bytes, AnyEvent | None]:
    """A record and its event without secrets. Our own clients have seen to that already."""
    if event is None:
        return without_secrets(payload, keep_content=keep_content), None
    if type(event) is Call and without_content(event) != event:
        return without_secrets(payload, keep_content=keep_content), without_content(event)
    if isinstance(event, Run | Failure) and event.reason:
        return without_secrets(payload), structs.replace(event, reason=mask_error(event.reason))
    return payload, event


def partition_key_of_refused(payload: bytes) -> str:
    """That of the golem which it names, since an erasure in that partition must reach it."""
    return partition_key_of_golem(claimed_fields(payload).get("golem", ""))


def partition_key_of(event: AnyEvent) -> str | None:
    if event.golem is not None:
        return partition_key_of_golem(event.golem)
    return event.clade if isinstance(event, MarketEvent) else None


def route(items: Iterable[KeyedItem], partitions: int) -> dict[int, list[JournalItem | Text]]:
    routed: dict[int, list[JournalItem | Text]] = {}
    for item, partition_key in items:
        if partition_key is not None:
            routed.setdefault(partition_of(partition_key, partitions), []).append(item)
            continue
        copy = structs.replace(item, copy=True) if type(item) is JournalEntry else item
        for partition in range(partitions):
            own = copy if partition else item
            if type(own) is Upgrade:
                own = own.for_partition(partition, partitions)
            routed.setdefault(partition, []).append(own)
    return routed


def separate_texts(items: Iterable[JournalItem | Text]) -> tuple[list[JournalItem], list[Text]]:
    journalled: list[JournalItem] = []
    texts = []
    for item in items:
        if isinstance(item, Text):
            texts.append(item)
        else:
            journalled.append(item)
    return journalled, texts
