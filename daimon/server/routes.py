"""Every route that touches a golem. The dashboard's own are declared here."""

from typing import Annotated

from msgspec import Meta

from daimon.dashboard.shapes import Contagion, Explanation, Fleet, Timeline
from daimon.dashboard.views import FLEET_ROWS, STRETCHES
from daimon.schemas.events import CladeName, Name
from daimon.schemas.times import to_ms
from daimon.server import publishing, rpc, streaming, verbs
from daimon.server.routing import HttpCall, Refusal, RouteParams, Routes
from daimon.server.verbs import OfGolem, QueryTime
from daimon.streams.clock import now_ms

ROUTES = Routes(publishing.routes, verbs.routes, rpc.routes, streaming.routes)


def _ms(moment: str | None, field: str) -> int | None:
    return None if moment is None else to_ms(moment, field)


class FleetParams(RouteParams, frozen=True, kw_only=True):
    clade: CladeName | None = None
    limit: Annotated[int, Meta(ge=1, le=FLEET_ROWS)] = FLEET_ROWS


@ROUTES.add("GET", "/v1/fleet", "read")
def fleet(call: HttpCall, params: FleetParams) -> Fleet:
    """The latest state of each golem that the key covers, worst first."""
    return call.services.views.fleet(now_ms(), call.clades(params.clade), params.limit)


class TimelineParams(OfGolem, frozen=True, kw_only=True):
    asset: Name | None = None
    since: QueryTime | None = None
    until: QueryTime | None = None
    stretches: Annotated[int, Meta(ge=1, le=2_000)] = STRETCHES


@ROUTES.add("GET", "/v1/timeline", "read")
def timeline(call: HttpCall, params: TimelineParams) -> Timeline:
    """A golem's price, mood, risk scale and tier over time.

    Time is cut into equal `stretches`. Each keeps its last tick and those with each extreme.
    """
    span = (_ms(params.since, "since"), _ms(params.until, "until"))
    return call.services.views.timeline(params.golem, params.asset, *span, params.stretches)


class ExplanationParams(OfGolem, frozen=True, kw_only=True):
    at: QueryTime | None = None


@ROUTES.add("GET", "/v1/explanation", "read")
def explanation(call: HttpCall, params: ExplanationParams) -> Explanation:
    """A golem's logged advice at one time, and the events behind its mood in full."""
    if found := call.services.views.explanations(params.golem, [_ms(params.at, "at")]):
        return found[0]
    raise Refusal(404, f"the log has nothing of {params.golem!r} by then")


class ContagionParams(RouteParams, frozen=True, kw_only=True):
    clade: CladeName


@ROUTES.add("GET", "/v1/contagion", "read")
def contagion(call: HttpCall, params: ContagionParams) -> Contagion:
    """Who in a clade caught what from whom."""
    return call.services.views.contagion(params.clade)
