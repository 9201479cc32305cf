import json

import hypothesis
import jsonschema
import msgspec
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from daimon.cli import scenario
from daimon.client.subscription import KINDS
from daimon.processors.mood.outputs import json_fields
from daimon.schemas.log import Alert, DeadLetter
from daimon.server import contracts
from daimon.server.routes import ROUTES
from tests.server.serving import Site, swings

GOLEM = "alpha/long"


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory, starts_server):
    with Site(tmp_path_factory.mktemp("fuzzed")) as site:
        site.daimon.publish(swings(GOLEM))
        site.daimon.remember(GOLEM, "something to find")
        contract = site.http.get("/openapi.json").json()
        # Otherwise some cases would leave the token out, and stop at the guard.
        assert contract.pop("security") == [{"key": []}]
        site.schema = schemathesis.openapi.from_dict(contract)
        site.authorization = {"Authorization": f"Bearer {site.token}"}
        yield site


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.path)
def test_schemathesis_finds_no_server_error(fuzzed, route):
    operation = fuzzed.schema[route.path][route.method]
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    seen = set()

    @hypothesis.settings(max_examples=25, phases=[hypothesis.Phase.generate])
    @hypothesis.given(hypothesis.strategies.one_of(modes), hypothesis.strategies.booleans())
    def fuzz(case, known):
        # A made-up name would only ever meet a golem with no history.
        for fields in (case.query, case.body):
            if known and isinstance(fields, dict) and "golem" in fields:
                fields["golem"] = GOLEM
        if route.path == "/v1/stream":
            case.query = {**(case.query or {}), "follow": "false"}
        response = case.call(base_url=fuzzed.url, headers=fuzzed.authorization, timeout=120)
        case.validate_response(response, checks=checks)
        seen.add(response.status_code)

    fuzz()
    assert seen.isdisjoint({401, 403, 421}), "requests must get past the guard to test anything"


def test_a_stream_is_as_openapi_says(fuzzed):
    case = fuzzed.schema["/v1/stream"]["GET"].Case(query={"from_start": "true", "follow": "false"})
    response = case.call(base_url=fuzzed.url, headers=fuzzed.authorization, timeout=120)
    assert "MoodUpdate" in response.text
    case.validate_response(response, checks=[response_schema_conformance])


def test_the_openapi_document_is_valid(fuzzed):
    fuzzed.schema.validate()
    assert fuzzed.schema.raw_schema["paths"].keys() == {route.path for route in ROUTES}


def validator():
    schema = contracts.json_schema("fleet")
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_json_schema_takes_real_events_and_refuses_bad_ones():
    events = {event["type"]: event for event in scenario.history(7)}
    inputs = validator()
    for event in events.values():
        inputs.validate(event)
    assert not inputs.is_valid(events["market.price"] | {"price": "abc"})
    assert not inputs.is_valid(events["strategy.outcome"] | {"golem": "a/b/c"})


def test_asyncapi_describes_what_is_really_sent(demo):
    document = contracts.asyncapi("fleet")
    outputs = demo.daimon.subscribe(types=KINDS, from_start=True, timeout=0)
    sent = {type(output).__name__: msgspec.to_builtins(output) for output in outputs}
    sent["DeadLetter"] = json_fields(DeadLetter("source", "reason", b"\xff", "id", 0))
    sent["Alert"] = json_fields(Alert("id", 0, "stale_feed", None, "golem", "message"))
    channels = document["channels"].values()
    payloads = {name: m["payload"] for each in channels for name, m in each["messages"].items()}

    assert {"MoodUpdate", "EmotionalShift", "DaimonAppraisal"} <= sent.keys()
    for name, event in sent.items():
        jsonschema.validate(event, {**payloads[name], "components": document["components"]})
        assert event.keys() <= document["components"]["schemas"][name]["properties"].keys()
    assert {"fleet.market", "fleet.mood-updates"} <= {each["address"] for each in channels}
    assert "discriminator" not in json.dumps(document)
