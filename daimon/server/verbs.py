"""The client's verbs as routes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from daimon.client.bulkheads import ADVICE
from daimon.schemas import events, limits
from daimon.schemas.events import GolemName, MemoryId, Name, Traits, Vector
from daimon.schemas.experience import Cause, Gut, Testament, Vetted
from daimon.schemas.memory import Band, Memory, Recalled, Valence
from daimon.schemas.outputs import Advice, Cortical
from daimon.schemas.pad import Unit
from daimon.schemas.times import to_iso
from daimon.server.routing import HttpCall, Refusal, RouteParams, Routes
from daimon.streams.clock import now_ms

routes = Routes()

_TIME = Meta(description="ISO 8601, or an epoch in s, ms, µs or ns", examples=["2024-01-31T06:00Z"])
QueryTime = Annotated[str, _TIME]
Time = Annotated[int | float | str, _TIME]
_UNLESS_PEEKING = "; with `peek`, read access is enough"


class OfGolem(RouteParams, frozen=True, kw_only=True):
    golem: Annotated[GolemName, Meta(examples=["alpha/long"])]


class AdviceParams(OfGolem, frozen=True, kw_only=True):
    asset: Name | None = None
    at: QueryTime | None = None
    side: events.Side | None = None
    run: Name | None = None


@routes.add("GET", "/v1/advice", "read", lane=ADVICE)
def advise(call: HttpCall, params: AdviceParams) -> Advice:
    """How much a golem should risk and how hard it should think.

    An outage or an unknown golem is not an error: `status` says so, and the advice is cautious.
    """
    return call.daimon.advise(params.golem, params.asset, params.side, run=params.run, at=params.at)


class VetParams(OfGolem, frozen=True, kw_only=True):
    tool: Name
    args: Any = None
    run: Name | None = None


@routes.add("POST", "/v1/vet", "read", lane=ADVICE)
def vet(call: HttpCall, params: VetParams) -> Vetted:
    """The chance that a tool call about to be made will fail. It changes nothing."""
    return call.daimon.vet(**structs.asdict(params))


class ContextParams(OfGolem, frozen=True, kw_only=True):
    at: QueryTime | None = None
    recent: Annotated[int, Meta(ge=0, le=20)] = 3
    learned: bool = False


class Context(Struct):
    context: str


@routes.add("GET", "/v1/context", "read", lane=ADVICE)
def context(call: HttpCall, params: ContextParams) -> Context:
    """The `<daimon>` block for a golem's prompt."""
    return Context(call.daimon.context(**structs.asdict(params)))


@routes.add("GET", "/v1/cortical", "read", lane=ADVICE)
def cortical(call: HttpCall, params: OfGolem) -> Cortical:
    """A golem's whole current state."""
    if found := call.daimon.cortical(params.golem):
        return found
    raise Refusal(404, f"no golem {params.golem!r} has ever had an event")


class WhyParams(OfGolem, frozen=True, kw_only=True):
    at: QueryTime | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 5


@routes.add("GET", "/v1/why", "read")
def why(call: HttpCall, params: WhyParams) -> list[Cause]:
    """The events that did most to make a golem's mood what it is."""
    call.services.views.root()
    return call.daimon.why(params.golem, params.limit, at=params.at)


@routes.add("GET", "/v1/testament", "read")
def testament(call: HttpCall, params: OfGolem) -> Testament:
    """The review of a golem's life; for one that is alive, of its life so far."""
    return call.daimon.testament(params.golem)


class PlaybookPage(Struct):
    playbook: str


@routes.add("GET", "/v1/playbook", "read")
def playbook(call: HttpCall, params: OfGolem) -> PlaybookPage:
    """Markdown with a golem's best lessons, warnings and beliefs, and a summary of its mood."""
    return PlaybookPage(call.daimon.playbook(params.golem))


class RememberParams(OfGolem, frozen=True, kw_only=True):
    text: Annotated[str, Meta(min_length=1, max_length=limits.TEXT_LENGTH)]
    id: Name | None = None
    ts: Time | None = None
    kind: Name | None = None
    tags: Traits | None = None
    importance: Unit | None = None
    valence: Valence | None = None
    source: Name | None = None
    vector: Vector | None = None
    user: Name | None = None


class Remembered(Struct):
    id: str


@routes.add("POST", "/v1/remember", "write")
def remember(call: HttpCall, params: RememberParams) -> Remembered:
    """Store a memory."""
    return Remembered(call.daimon.remember(**structs.asdict(params)))


class RecallParams(OfGolem, frozen=True, kw_only=True):
    text: events.Text = ""
    k: Annotated[int, Meta(ge=1, le=1_000)] = 10
    at: Time | None = None
    peek: bool = False
    vector: Vector | None = None
    min_valence: Valence | None = None
    max_valence: Valence | None = None
    band: Band | None = None
    tags: Traits | None = None
    kind: Name | None = None
    since: Time | None = None
    until: Time | None = None
    min_importance: Unit | None = None
    mode: Literal["congruent", "cross", "plain"] = "congruent"
    clade: bool = False
    widen: bool = False
    on_topic: bool = False
    request_id: Name | None = None


@routes.add("POST", "/v1/recall", "read")
def recall(call: HttpCall, params: RecallParams) -> Recalled:
    """The memories that matter now, by recency, importance, relevance and mood.

    A recall refreshes what it finds, so it needs write access too. It changes nothing with `at`,
    or with `peek`, which recalls as of the golem's latest event.
    """
    fields = structs.asdict(params)
    if fields.pop("peek") and params.at is None:
        latest = call.daimon.cortical(params.golem)
        fields["at"] = to_iso(latest.advice.as_of if latest else now_ms())
    if fields["at"] is None:
        call.require("read-write", _UNLESS_PEEKING)
    fields["request_id"] = call.request_id("recall", params.request_id)
    hits = call.daimon.recall(**fields)
    return Recalled(
        hits=[*hits], weights=hits.weights, notes=hits.notes, ruminating=hits.ruminating
    )


class OfMemory(OfGolem, frozen=True, kw_only=True):
    id: MemoryId


class FeedbackParams(OfMemory, frozen=True, kw_only=True):
    good: bool = True
    request_id: Name | None = None


@routes.add("POST", "/v1/feedback", "read-write")
def feedback(call: HttpCall, params: FeedbackParams) -> Memory:
    """Say whether a recalled memory helped."""
    request_id = call.request_id("feedback", params.request_id)
    return call.daimon.feedback(params.golem, params.id, params.good, request_id=request_id)


class Forgotten(Struct):
    forgotten: int


@routes.add("POST", "/v1/forget", "write")
def forget(call: HttpCall, params: OfMemory) -> Forgotten:
    """Erase a memory and all that was made from it."""
    return Forgotten(call.daimon.forget(params.golem, params.id))


class EraseParams(RouteParams, frozen=True, kw_only=True):
    scope: Annotated[GolemName, Meta(description="A golem, or a whole clade", examples=["alpha"])]
    user: Name | None = None


class Erasure(Struct):
    erased: int


@routes.add("POST", "/v1/erase", "write")
def erase(call: HttpCall, params: EraseParams) -> Erasure:
    """Erase all that names a user, or with no user all the text of a golem or clade."""
    # A bare name covers a lone golem of that name too, which is outside its clade's key.
    if "/" in params.scope or call.daimon.cortical(params.scope):
        call.check_golem(params.scope)
    else:
        call.check_clade(params.scope)
    return Erasure(call.daimon.erase(params.scope, params.user))


class GutParams(OfGolem, frozen=True, kw_only=True):
    situation: Traits | None = None
    params: events.Params | None = None
    object: Name | None = None
    peek: bool = False


@routes.add("POST", "/v1/gut", "read")
def gut(call: HttpCall, params: GutParams) -> Gut:
    """How things like this have turned out.

    A warning tightens advice, so this needs write access too, unless you `peek`.
    """
    if not params.peek:
        call.require("read-write", _UNLESS_PEEKING)
    return call.daimon.gut(**structs.asdict(params))
