"""JSON-RPC on the associative network."""

import json


def _call(method, **params):
    return {"method": method, "params": params}


def _rpc(script, golem, *calls):
    script.ask(golem, "rpc", requests=json.dumps(calls))


def network(script):
    golem = "net/dreamer"
    links = (
        ("dog", "fear", 0.9, -1),
        ("dog", "fear", 0.5, -0.5),
        ("home", "fear", -0.7, 0.5),
        ("fear", "run", 0.6, -0.2),
        ("dog", "bone", 0.001, 0.3),
        ("dog", "dog", 1, 0),
    )
    _rpc(
        script,
        golem,
        _call("apply_homeostasis"),
        *(
            _call("reinforce_association", src=src, tgt=tgt, importance=importance, valence=valence)
            for src, tgt, importance, valence in links
        ),
        _call("reinforce_association", src="run", tgt="dog"),
        _call("propagate_activation", concept="home"),
        _call("propagate_activation", concept="dog", hops=3),
        _call("propagate_activation", concept="dog", hops=99),
        _call("get_activations"),
        _call("hedonic_state"),
        _call("apply_lateral_inhibition"),
        _call("decay_activations", decay_rate=0.2),
        _call("get_activations"),
        _call("apply_forgetting"),
        _call("apply_homeostasis", target_mean=0.3),
        _call("get_associations", concept="dog"),
        _call("get_synapse", src="fear", tgt="dog"),
        _call("get_synapse", src="fear", tgt="cat"),
        _call("record_episode", concepts=["dog", "fear", "run", "dog", "bone"]),
        _call("predict_next", concept="dog"),
        _call("resolve_concept", name="dog", embedding=[1, 0]),
        _call("resolve_concept", name="hound", embedding=[1, 0.1]),
        _call("resolve_concept", name="cur", embedding=[1, 0.2]),
        _call("resolve_concept", name="cat", embedding=[0, 1]),
        _call("resolve_concept", name="hound"),
        _call("resolve_concept", name="wolf"),
        _call("resolve_concept", name="wolf", embedding=[1, 0, 0]),
        _call("resolve_concept", name="wolf", embedding=[0, 0]),
        _call("probe_similarity", name_a="a", name_b="b", embedding_a=[1, 1], embedding_b=[1, 0.9]),
        _call("probe_similarity", name_a="a", name_b="b", embedding_a=[1, 1], embedding_b=[1]),
        _call("forget_concept", concept="cur"),
        _call("forget_concept", concept="run"),
    )
    script.remember(golem, "the dog barked")
    script.recall(golem, widen=True)
    script.outcome(golem, -3, situation=["hound", "night", "loss"])
    script.outcome(golem, 2, situation=["hound", "night"])
    _rpc(script, golem, _call("get_associations", concept="night"))
    script.send("mortality.born", golem="net/pup", parent=golem)
    _rpc(script, "net/pup", _call("get_associations", concept="dog"), _call("rpc.discover"))
    _rpc(
        script,
        "net/pup",
        _call("propagate_activation", concept="dog"),
        _call("decay_activations", rate=1),
    )


def malformed_calls(script):
    size = {"method": "network_size"}
    _rpc(
        script,
        "net/dreamer",
        5,
        size | {"jsonrpc": "2.0"},
        size | {"jsonrpc": "1.0", "id": 1.5},
        size | {"id": [1]},
        size | {"params": "all"},
        {"method": 3},
        {"method": "network_sise"},
        {"method": "get_synapse", "params": ["dog", "fear"]},
        {"method": "get_synapse", "params": ["a", "b", "c", "d"]},
        _call("network_size", user_id="someone-else"),
        _call("decay_activations", rate=float("nan")),
    )
    for text in ("[]", "{not json", json.dumps(size)):
        script.ask("net/dreamer", "rpc", requests=text)


def full_network(script):
    pairs = [_call("reinforce_association", src="hub", tgt=f"spoke-{n}") for n in range(18)]
    vectors = ([1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, 0, 0], [1, 0.1, 0], [1, 0.2, 0])
    _rpc(
        script,
        "net/full",
        *pairs,
        _call("record_episode", concepts=list("abcdefghij")),
        *(_call("resolve_concept", name=f"c{n}", embedding=v) for n, v in enumerate(vectors)),
        _call("network_size"),
    )


ALL = (network, malformed_calls)
AT_LIMITS = (full_network,)
