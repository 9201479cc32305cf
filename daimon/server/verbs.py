"""A route for each of the client's verbs, built from its declaration."""

from functools import partial
from typing import Any

from msgspec import structs

from daimon.client.encoding import to_json
from daimon.client.verb import VERBS, Arguments, Verb
from daimon.schemas.http import Refused
from daimon.server.publishing import screen_batch
from daimon.server.routing import Answer, HttpCall, Refusal, Route, Routes

_READING_THE_LOG = ("why", "recent")


def _screened(call: HttpCall, events: list[dict[str, Any]]) -> list[bytes]:
    records, reasons = screen_batch(call, [to_json(event) for event in events], "")
    if refused := [Refused(*pair) for pair in reasons.items()]:
        message = f"nothing was published: events[{refused[0].index}]: {refused[0].reason}"
        raise Refusal(400, message, refused=refused)
    return [payload for payload, _ in records]


def _check_scope(call: HttpCall, scope: str) -> None:
    # `alpha` means the clade and any lone golem `alpha`. If that exists, the key must cover it.
    if "/" in scope or call.daimon.cortical(scope):
        call.check_golem(scope)
    else:
        call.check_clade(scope)


def _run(verb: Verb, call: HttpCall, params: Arguments) -> Any:
    arguments = structs.asdict(params)
    if "peek" in arguments and not verb.only_reads(arguments):
        call.require("read-write", "; with `peek` and no events, read access is enough")
    if "events" in arguments:
        arguments["events"] = _screened(call, arguments["events"])
    if "scope" in arguments:  # `Route.run` checks `golem`.
        _check_scope(call, arguments["scope"])
    if "request_id" in arguments:
        arguments["request_id"] = call.request_id(verb.name, arguments["request_id"])
    if verb.name in _READING_THE_LOG:
        call.services.log_reader.root()  # Raises if this server has no log.
    result = getattr(call.daimon, verb.name)(**arguments)
    if result is None and verb.result_type is not None:
        raise Refusal(404, f"no golem {arguments['golem']!r} has ever had an event")
    return Answer(204) if result is None else verb.to_json_value(result)


routes = Routes(
    Route(
        method=verb.http_method,
        path=verb.path,
        access="read" if "peek" in verb.arguments else verb.access,
        handler=partial(_run, verb),
        name=verb.name,
        help=verb.help,
        params=verb.params,
        results={204 if verb.result_type is None else 200: verb.result_type},
        lane=verb.lane,
    )
    for verb in VERBS.values()
    if verb.path
)
