import json
from math import inf, nan

import pytest

from daimon.processors.retrieval.associations import RpcMethod
from daimon.schemas.associations import Call
from tests.associations.driver import GOLEM, Driver

PAIR = {"src": "dog", "tgt": "fear"}
TEACH = {"method": "reinforce_association", "params": PAIR}


def test_a_batch_runs_in_order_past_errors_and_answers_all_but_notifications():
    replies = Driver().rpc(
        [
            {"jsonrpc": "2.0", **TEACH},
            {"jsonrpc": "2.0", "method": "unknown"},
            {"jsonrpc": "2.0", "id": 0, "method": "unknown"},
            {"method": "propagate_activation", "params": ["dog", 1, 1]},
            {"jsonrpc": "2.0", "id": None, "method": "hedonic_state", "params": {}},
            {"id": "last", "method": "get_activations", "params": {"user_id": GOLEM}},
        ]
    )

    assert [reply["id"] for reply in replies] == [0, None, None, "last"]
    assert replies[0]["error"]["code"] == -32601
    assert replies[-1] == {"jsonrpc": "2.0", "id": "last", "result": {"dog": 1.0, "fear": 0.8}}


def test_json_text_is_read_like_the_decoded_request():
    assert Driver().rpc(json.dumps([TEACH]).encode()) == Driver().rpc(TEACH)


@pytest.mark.parametrize(
    ("requests", "code"),
    [
        ('{"method": ', -32700),
        (b'"\xff"', -32700),
        ([], -32600),
        ([TEACH] * 257, -32600),
        ([7], -32600),
        (None, -32600),
        ({"jsonrpc": "2.0"}, -32600),
        ({**TEACH, "jsonrpc": "1.0"}, -32600),
        ({**TEACH, "id": True}, -32600),
        ({**TEACH, "id": nan}, -32600),
        ({**TEACH, "params": "dog"}, -32600),
        ({**TEACH, "params": ["a", "b", 1, 0, GOLEM, "extra"]}, -32602),
    ],
)
def test_a_malformed_request_gets_one_error_and_runs_nothing(requests, code):
    golem = Driver()
    (reply,) = golem.rpc(requests)
    assert (reply["id"], reply["error"]["code"]) == (None, code)
    assert golem.tables.dump() == {}


@pytest.mark.parametrize(
    ("method", "params", "named"),
    [
        ("reinforce_association", {**PAIR, "importance": nan}, "importance"),
        ("reinforce_association", {**PAIR, "valence": -inf}, "valence"),
        ("reinforce_association", {**PAIR, "valence": None}, "valence"),
        ("reinforce_association", {**PAIR, "valance": 1}, "valance"),
        ("reinforce_association", {**PAIR, "user_id": "beta/other"}, "beta/other"),
        ("reinforce_association", {"src": "a\x00b", "tgt": "c"}, "$.src"),
        ("propagate_activation", {"concept": "\ud800"}, "surrogate"),
        ("reinforce_association", {"src": "a"}, "field `tgt`"),
        ("propagate_activation", {"concept": "dog", "hops": 9}, "`max_hops` is 8"),
        ("propagate_activation", {"concept": "dog", "hops": 10**30}, "`max_hops` is 8"),
        ("decay_activations", {"rate": 0.1, "decay_rate": 0.2}, "give one"),
        ("record_episode", {"concepts": ["alone"]}, "$.concepts"),
        ("resolve_concept", {"name": "a", "embedding": [1.0, nan]}, "embedding[1]"),
    ],
)
def test_bad_params_are_named_in_the_error(method, params, named):
    error = Driver().refused(method, **params)
    assert error["code"] == -32602
    assert named in error["message"].partition(" (params:")[0]


def test_a_mistyped_method_is_told_the_nearest():
    assert "'hedonic_state'" in Driver().refused("hedonic_stat")["message"]


def test_an_added_method_is_served_and_listed():
    def whoami(golem: str, _: Call) -> str:
        """Name the golem."""
        return golem

    golem = Driver()
    golem.network.methods["whoami"] = RpcMethod(Call, whoami)

    assert golem.call("whoami") == GOLEM
    listed = {each["name"]: each for each in golem.call("rpc.discover")["methods"]}
    assert listed["whoami"]["summary"] == "Name the golem."
    assert "importance" in json.dumps(listed["reinforce_association"]["params"])


def test_our_own_fault_is_not_passed_off_as_bad_input():
    golem = Driver()
    golem.network.methods["broken"] = RpcMethod(Call, lambda golem, call: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        golem.rpc({"method": "broken"})
