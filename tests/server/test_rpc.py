import json

import pytest

from daimon.server.rpc import READING

TEACH = {"src": "dog", "tgt": "fear", "importance": 1.0, "valence": -1.0}


def test_user_id_names_the_golem_and_one_request_gets_one_reply(site):
    params = TEACH | {"user_id": "usr_1"}
    request = {"jsonrpc": "2.0", "id": "r1", "method": "reinforce_association", "params": params}
    # As `curl -d` labels it.
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = site.http.post("/rpc", content=json.dumps(request), headers=form).json()

    assert (reply["id"], reply["result"]["stability"]) == ("r1", 1.5)
    (stored,) = site.daimon.rpc("usr_1", {"method": "get_synapse", "params": ["dog", "fear"]})
    assert stored["result"]["valence"] == -1.0


def test_a_batch_in_the_short_form_runs_in_order(site):
    batch = [
        {"method": "reinforce_association", "params": TEACH},
        {"method": "propagate_activation", "params": {"concept": "dog", "strength": 0.9}},
        {"method": "apply_lateral_inhibition"},
        {"method": "get_activations"},
        {"method": "hedonic_state", "params": {}},
    ]
    *_, activations, tone = site.http.post("/rpc?golem=a/x", json=batch).json()
    assert activations["result"]["fear"] > 0 > tone["result"]


def test_a_notification_gets_no_content_and_a_retry_is_not_run_twice(site):
    request = {"jsonrpc": "2.0", "method": "reinforce_association", "params": TEACH}
    for _ in range(2):
        response = site.http.post("/rpc?golem=a/x&request_id=once", json=request)
        assert (response.status_code, response.content) == (204, b"")
    (stored,) = site.daimon.rpc("a/x", {"method": "get_synapse", "params": ["dog", "fear"]})
    assert stored["result"]["stability"] == 1.5


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("/rpc", "{", -32700),
        ("/rpc?golem=g", '{"method": "decay_activations", "params": {"rate": NaN}}', -32700),
        ("/rpc", "[]", -32600),
        ("/rpc", '{"method": 1}', -32600),
        ("/rpc?golem=g", json.dumps([{"method": "hedonic_state"}] * 257), -32600),
        ("/rpc?golem=g", '{"method": "hedonic"}', -32601),
        ("/rpc", '{"method": "hedonic_state"}', -32602),
        ("/rpc", '{"method": "hedonic_state", "params": {"user_id": "a/b/c"}}', -32602),
        ("/rpc?golem=g", '{"method": "hedonic_state", "params": {"user_id": "h"}}', -32602),
    ],
    ids=lambda value: str(value)[:40],
)
def test_faults_have_the_standard_codes(demo, path, body, code):
    response = demo.http.post(path, content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code)


def test_the_methods_open_to_readers_exist(site):
    reply = site.http.post("/rpc?golem=g", json={"method": "rpc.discover"})
    assert all(f'"{name}"' in reply.text for name in READING)
