"""Every route that touches a golem. The dashboard's own are declared here."""

from typing import Annotated

from msgspec import Meta

from daimon.dashboard.contagion import read_contagion
from daimon.dashboard.explanations import explain, tick_at
from daimon.dashboard.fleet import FLEET_ROWS, read_fleet, read_outline
from daimon.dashboard.shapes import Contagion, Explanation, Fleet, Outline, Timeline
from daimon.dashboard.timeline import FAR_MS, STRETCHES, read_timeline
from daimon.processors.mood.advice.reader import aged
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import CladeName, Name
from daimon.schemas.times import to_ms
from daimon.server import briefing, publishing, rpc, streaming, traces, verbs
from daimon.server.routing import HttpCall, Refusal, RouteParams, Routes
from daimon.server.verbs import OfGolem, QueryTime
from daimon.streams.clock import now_ms

ROUTES = Routes(
    publishing.routes, traces.routes, verbs.routes, briefing.routes, rpc.routes, streaming.routes
)


def _ms(moment: str | None, field: str) -> int | None:
    return None if moment is None else to_ms(moment, field)


class FleetParams(RouteParams, frozen=True, kw_only=True):
    clade: CladeName | None = None
    limit: Annotated[int, Meta(ge=1, le=FLEET_ROWS)] = FLEET_ROWS


@ROUTES.add("GET", "/v1/fleet", "read")
def fleet(call: HttpCall, params: FleetParams) -> Fleet:
    """The latest state of each golem that the key covers, worst first."""
    with call.services.views.log() as log:
        return read_fleet(log, now_ms(), call.clades(params.clade), params.limit)


@ROUTES.add("GET", "/v1/outline", "read")
def outline(call: HttpCall, params: OfGolem) -> Outline:
    """How many ticks the log has of a golem, its parent and its heirs."""
    with call.services.views.log() as log:
        found = read_outline(log, params.golem)
    if not found.ticks:
        raise Refusal(404, f"there is no golem {params.golem!r} in the log")
    return found


class TimelineParams(OfGolem, frozen=True, kw_only=True):
    asset: Name | None = None
    since: QueryTime | None = None
    until: QueryTime | None = None
    stretches: Annotated[int, Meta(ge=1, le=2_000)] = STRETCHES


@ROUTES.add("GET", "/v1/timeline", "read")
def timeline(call: HttpCall, params: TimelineParams) -> Timeline:
    """A golem's price, mood, risk scale and tier over time.

    Time is cut into equal `stretches`. Each keeps its first and last tick and those with each
    extreme. Trades and changes of scale or tier are all kept, up to 16 for each stretch.
    """
    with call.services.views.log() as log:
        return read_timeline(
            log,
            params.golem,
            params.asset,
            since_ms=_ms(params.since, "since"),
            until_ms=_ms(params.until, "until"),
            stretches=params.stretches,
        )


class ExplanationParams(OfGolem, frozen=True, kw_only=True):
    at: QueryTime | None = None
    tick: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    asset: Name | None = None


@ROUTES.add("GET", "/v1/explanation", "read")
def explanation(call: HttpCall, params: ExplanationParams) -> Explanation:
    """A golem's advice at one time or tick, by default now, and the events behind its mood."""
    if params.tick is not None and params.at is not None:
        raise InvalidInput("give `at` or `tick`, not both")
    views = call.services.views
    at_ms = _ms(params.at, "at")
    assets = [params.asset] if params.asset else []
    with views.log() as log:
        tick = params.tick or tick_at(log, params.golem, FAR_MS if at_ms is None else at_ms)
        found = explain(log, params.golem, [tick], assets, views.half_life_ms(params.golem))
    if not found:
        moment = f"at tick {tick}" if tick else "by then"
        raise Refusal(404, f"the log has nothing of {params.golem!r} {moment}")
    if params.tick is None:
        found[0].advice = aged(found[0].advice, now_ms() if at_ms is None else at_ms)
    return found[0]


class ContagionParams(RouteParams, frozen=True, kw_only=True):
    clade: CladeName


@ROUTES.add("GET", "/v1/contagion", "read")
def contagion(call: HttpCall, params: ContagionParams) -> Contagion:
    """Who in a clade caught what from whom."""
    with call.services.views.log() as log:
        return read_contagion(log, params.clade)
