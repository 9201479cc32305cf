"""The route that briefs a golem."""

from typing import Annotated, Any

from msgspec import Meta, structs

from daimon.client.encoding import to_json
from daimon.schemas.briefing import Briefing
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Name, Side, Text, Traits
from daimon.server.publishing import BATCH_EVENTS, screen_batch
from daimon.server.routing import HttpCall, Routes
from daimon.server.verbs import OfGolem, Time

routes = Routes()


class BriefParams(OfGolem, frozen=True, kw_only=True):
    query: Text | None = None
    events: Annotated[list[dict[str, Any]], Meta(max_length=BATCH_EVENTS)] = []  # noqa: RUF012
    situation: Traits | None = None
    tool: Name | None = None
    asset: Name | None = None
    side: Side | None = None
    run: Name | None = None
    tokens: Annotated[int, Meta(ge=0)] = 500
    memories: Annotated[int, Meta(ge=0, le=1_000)] = 5
    at: Time | None = None
    peek: bool = False


@routes.add("POST", "/v1/brief", "read")
def brief(call: HttpCall, params: BriefParams) -> Briefing:
    """Publish `events`, then give the advice and the text most worth `tokens` of a prompt.

    It needs write access too, unless it has `peek` or `at`, and no events. If an event is
    malformed, none is published. An outage is not an error: see `delivered` and `notes`.
    """
    if params.events or not (params.peek or params.at is not None):
        call.require("read-write", "; with `peek` and no events, read access is enough")
    records, reasons = screen_batch(call, [to_json(event) for event in params.events], "")
    for index, reason in reasons.items():
        raise InvalidInput(f"nothing was published: events[{index}]: {reason}")
    fields: dict[str, Any] = structs.asdict(params) | {"events": [each for each, _ in records]}
    return call.daimon.brief(**fields)
