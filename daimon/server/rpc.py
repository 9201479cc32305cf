"""JSON-RPC 2.0 over HTTP: finding the golem that a batch is for, and what it may do."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from daimon.client.encoding import to_json
from daimon.client.verb import Arguments
from daimon.processors.retrieval.associations.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
)
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import GolemName, Name
from daimon.schemas.limits import RPC_NESTING
from daimon.schemas.parsing import is_nested_deeper
from daimon.server.routing import Answer, HttpCall, Routes

routes = Routes()

#: Any other method, also one added later, needs write access.
READING = (
    "get_activations", "get_associations", "get_synapse", "hedonic_state", "network_size",
    "predict_next", "probe_similarity", "rpc.discover",
)  # fmt: skip


class RpcParams(Arguments, frozen=True, kw_only=True):
    golem: GolemName | None = None
    request_id: Name | None = None


class RpcRequest(Struct):
    """Without `jsonrpc`, it gets a reply even if it has no `id`."""

    method: str
    params: dict[str, Any] | list[Any] | None = None
    id: str | float | None = None
    jsonrpc: Literal["2.0"] = "2.0"


class RpcFault(Struct):
    code: int
    message: str


class RpcReply(Struct):
    jsonrpc: Literal["2.0"]
    id: str | float | None
    result: Any = UNSET
    error: RpcFault | UnsetType = UNSET


@routes.add(
    "POST",
    "/rpc",
    "read",
    body=RpcRequest | list[RpcRequest],
    results={200: RpcReply | list[RpcReply], 204: None},
)
def rpc(call: HttpCall, params: RpcParams) -> Answer:
    """JSON-RPC 2.0 on a golem's associative network: one request, or a batch run in order.

    The golem is `golem`, or else the first `user_id` among the params. `rpc.discover` lists the
    methods; those that change the network need write access. A retry with the same `request_id` is
    not carried out twice.
    """
    if is_nested_deeper(call.body, RPC_NESTING):
        return _fault(
            None, PARSE_ERROR, f"the request is nested deeper than the limit of {RPC_NESTING}"
        )
    try:
        given = msgspec.json.decode(call.body)
    except (msgspec.DecodeError, UnicodeError) as error:
        return _fault(None, PARSE_ERROR, f"the request is not JSON: {error}")
    batch = given if isinstance(given, list) else [given]
    most = call.services.settings.associations.max_batch
    if not 1 <= len(batch) <= most:
        return _fault(
            None, INVALID_REQUEST, f"a batch takes 1 to {most} requests, not {len(batch)}"
        )
    requests = [request for request in batch if isinstance(request, dict)]
    if not any(isinstance(request.get("method"), str) for request in requests):
        fault = _fault(given, INVALID_REQUEST, "a request is an object with a `method`")
        return Answer(200, [fault.content] * len(batch)) if batch is given else fault

    golem = params.golem or _first_user(requests)
    if golem is None:
        return _fault(given, INVALID_PARAMS, "name the golem: `user_id` in params, or /rpc?golem=")
    call.check_golem(golem)
    if any(request.get("method") not in READING for request in requests):
        call.require("read-write", f"; it may call {', '.join(READING)}")
    call.spend_batch([1] * len(batch))
    try:
        # Encoded again, so that the engine reads exactly what was checked.
        replies = call.daimon.rpc(
            golem, to_json(given), request_id=call.request_id("rpc", params.request_id)
        )
    except InvalidInput as error:
        return _fault(given, INVALID_PARAMS, str(error))
    if not replies:
        return Answer(204)
    return Answer(200, replies if batch is given else replies[0])


def _first_user(requests: list[dict[str, Any]]) -> str | None:
    """The engine refuses each request that names another."""
    named = (p.get("user_id") for r in requests if isinstance(p := r.get("params"), dict))
    return next((name for name in named if isinstance(name, str)), None)


def _fault(request: object, code: int, message: str) -> Answer:
    id_ = request.get("id") if isinstance(request, dict) else None
    id_ = id_ if type(id_) in (str, int, float) else None
    return Answer(200, RpcReply("2.0", id_, error=RpcFault(code, message)))
