"""The JSON-RPC 2.0 envelope, which dispatches to a table of methods.

It departs from the standard in one way: a request may leave out `jsonrpc`, and then always gets a
reply. Only a request with `jsonrpc` and no `id` is a notification.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import getdoc
from math import isfinite
from typing import Any, Generic, TypeVar

import msgspec

from daimon.schemas import associations
from daimon.schemas.errors import InvalidInput
from daimon.schemas.limits import RPC_NESTING
from daimon.schemas.parsing import is_nested_deeper

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
#: These codes are in the range that the standard leaves to servers.
NO_EMBEDDER = -32001
LIMIT_REACHED = -32002

P = TypeVar("P", bound=associations.Call)
ReplyObject = dict[str, Any]


class RpcError(InvalidInput):
    """A refusal with a code of its own. Any other `InvalidInput` is `INVALID_PARAMS`."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class RpcMethod(Generic[P]):
    """`run(golem, params)` returns plain JSON values that share nothing with its state.

    To refuse, it raises `InvalidInput` before it changes anything. Any other exception is our
    own fault and is not caught.
    """

    params: type[P]
    run: Callable[[str, P], object]


Methods = Mapping[str, RpcMethod[Any]]


def serve(methods: Methods, golem: str, requests: object, *, max_batch: int) -> list[ReplyObject]:
    """Run one request or a batch, decoded or as JSON text, and return the replies in order.

    A refused request does not stop those after it. A batch that is unreadable, empty or too
    long runs nothing and gets one error.
    """
    try:
        batch = _read_batch(requests, max_batch)
    except RpcError as error:
        return [_refusal(None, error)]
    replies = (_answer(methods, golem, request) for request in batch)
    return [reply for reply in replies if reply is not None]


def describe(methods: Methods) -> list[dict[str, Any]]:
    """Return each method's name, the first line of its docstring, and its params' JSON Schema."""
    return [
        {
            "name": name,
            "summary": (getdoc(method.run) or "").partition("\n")[0],
            "params": msgspec.json.schema(method.params),
        }
        for name, method in sorted(methods.items())
    ]


def _decode(text: str | bytes) -> object:
    encoded = text.encode(errors="replace") if isinstance(text, str) else text
    if is_nested_deeper(encoded, RPC_NESTING):
        raise RpcError(PARSE_ERROR, f"the request is nested deeper than the limit of {RPC_NESTING}")
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        # Python's encoder emits NaN and Infinity. Accept them, so that the error names the param.
        with suppress(ValueError, msgspec.DecodeError):
            constants: list[str] = []
            # All else must still be strict JSON, or a reply could not quote it.
            msgspec.json.decode(json.dumps(json.loads(text, parse_constant=constants.append)))
            if constants:
                return json.loads(text)
        raise RpcError(PARSE_ERROR, f"the request is not JSON: {error}") from None


def _read_batch(requests: object, max_batch: int) -> list[object]:
    if isinstance(requests, str | bytes):
        requests = _decode(requests)
    if not isinstance(requests, list | tuple):
        return [requests]
    if not 1 <= len(requests) <= max_batch:
        raise RpcError(
            INVALID_REQUEST, f"a batch takes 1 to {max_batch} requests, not {len(requests)}"
        )
    return list(requests)


def _answer(methods: Methods, golem: str, request: object) -> ReplyObject | None:
    if not isinstance(request, dict):
        found = f"a request is an object with a `method`, not {request!r:.60}"
        return _refusal(None, RpcError(INVALID_REQUEST, found))
    request_id = request.get("id")
    if fault := _envelope_fault(request):
        # Answered even without an id: a malformed request is not a notification.
        known_id = request_id if _is_id(request_id) else None
        return _refusal(known_id, RpcError(INVALID_REQUEST, fault))
    try:
        method = _find(methods, request["method"])
        result = method.run(golem, _read_params(method.params, request.get("params"), golem))
        reply = {"jsonrpc": "2.0", "id": request_id, "result": result}
    except InvalidInput as error:
        reply = _refusal(request_id, error)
    return None if "jsonrpc" in request and "id" not in request else reply


def _envelope_fault(request: dict[str, object]) -> str | None:
    if request.get("jsonrpc", "2.0") != "2.0":
        return f'`jsonrpc` is {request["jsonrpc"]!r:.60}; expected the string "2.0"'
    if not _is_id(request.get("id")):
        return f"`id` is {request['id']!r:.60}; expected a string, a number or null"
    if not isinstance(request.get("method"), str):
        return f"`method` is {request.get('method')!r:.60}; expected a string"
    if not isinstance(request.get("params"), dict | list | tuple | None):
        return f"`params` is {request['params']!r:.60}; expected an object or an array"
    return None


def _is_id(value: object) -> bool:
    if isinstance(value, float):
        return isfinite(value)
    return isinstance(value, str | int | None) and not isinstance(value, bool)


def _find(methods: Methods, name: str) -> RpcMethod[Any]:
    if name in methods:
        return methods[name]
    nearest = get_close_matches(name[:60], methods, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else "`rpc.discover` lists them"
    raise RpcError(METHOD_NOT_FOUND, f"there is no method {name!r:.60}; {hint}")


def _read_params(kind: type[P], given: object, golem: str) -> P:
    fields = kind.__struct_encode_fields__
    if isinstance(given, list | tuple):
        if len(given) > len(fields):
            raise InvalidInput(f"{len(given)} params were given for {', '.join(fields)}")
        given = dict(zip(fields, given, strict=False))
    try:
        params = msgspec.convert(given or {}, kind)
        # A lone surrogate passes for a `str`, and would only fail later, in a checkpoint.
        msgspec.json.encode(params)
    except (msgspec.ValidationError, ValueError) as error:
        raise InvalidInput(f"{error!s:.300} (params: {', '.join(fields)})") from None
    if params.user_id not in (None, golem):
        raise InvalidInput(
            f"`user_id` is {params.user_id!r}, but the request was sent to golem {golem!r}; "
            "leave it out or make them agree"
        )
    return params


def _refusal(request_id: object, error: InvalidInput) -> ReplyObject:
    code = error.code if isinstance(error, RpcError) else INVALID_PARAMS
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": str(error)}}
