"""What the HTTP server and its client agree on, besides the verbs."""

from msgspec import Struct

BODY_BYTES = 1024 * 1024
#: A request with this header is answered as by a client that has `shadow = true`.
SHADOW_HEADER = "Daimon-Shadow"


class Problem(Struct, omit_defaults=True):
    """Why a request was not carried out. If an event was the cause, its index and its fault."""

    error: str
    event: int | None = None
    reason: str | None = None


class Refused(Struct):
    """`index` is the event's position in the request, from 0."""

    index: int
    reason: str


class Published(Struct):
    accepted: int
    refused: list[Refused]
