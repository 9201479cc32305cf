"""What a reader of advice pays."""

import time
from statistics import median

from msgspec import json
from redis import Redis

from benchmarks.speed.latency import Latency, summary
from benchmarks.speed.rig import Failed, Rig
from daimon.state.redis.keys import Keys

_GOLEMS_READ = 5_000
_COLD_STARTS = 5
_FLUSHES = 21
_TURNS = 300
_AGENTS = 10


def advise_us(rig: Rig, golems: list[str]) -> dict[str, float]:
    """Medians of calls taken in turns. `advise` has a state to decode; `unchanged` has not."""
    keys, took = Keys(rig.prefix), {"get": [], "advise": [], "unchanged": []}

    def timed(name, call, argument):
        started_ns = time.perf_counter_ns()
        result = call(argument)
        took[name].append((time.perf_counter_ns() - started_ns) / 1e3)
        return result

    with rig.fleet.connect() as daimon, Redis.from_url(rig.stack.redis) as redis:
        for number, golem in enumerate(golems[:_GOLEMS_READ]):
            calls = [("advise", daimon.advise, golem), ("unchanged", daimon.advise, golem)]
            # A call's place in the turn changes its time, so the GET takes each place.
            calls.insert(number % 3, ("get", redis.get, keys.cortical(golem)))
            results = {name: timed(name, call, argument) for name, call, argument in calls}
            advice, written = results["advise"], json.decode(results["get"])["advice"]
            if (advice.tick, advice.risk_scale) != (written["tick"], written["risk_scale"]):
                raise Failed(f"advise gave {advice}, but Redis has {written}")
    return {name: median(times) for name, times in took.items()}


def agent_turns(rig: Rig) -> dict[str, Latency]:
    """An agent vets a call, and then reports it in the briefing for its next turn."""
    took_s = {"vet": [], "brief": []}
    with rig.fleet.connect() as daimon:
        for turn in range(-_AGENTS, _TURNS):  # Each agent's first turn is not timed.
            golem, tool = f"agents/a{turn % _AGENTS}", f"tool{turn % 7}"
            call = {"golem": golem, "tool": tool, "args": turn, "ok": turn % 5 > 0, "run": "r"}
            started_s = time.monotonic()
            vetted = daimon.vet(golem, tool, turn, "r")
            between_s = time.monotonic()
            event = {"type": "strategy.call", **call}
            briefing = daimon.brief(golem, f"what failed with {tool}?", event, tool=tool, run="r")
            if turn >= 0:
                took_s["vet"].append(between_s - started_s)
                took_s["brief"].append(time.monotonic() - between_s)
            if not briefing.delivered or briefing.advice.status == "unavailable":
                raise Failed(f"a briefing was not answered: {briefing}")
        if vetted.verdict == "unknown":
            raise Failed(f"`vet` has learnt nothing: {vetted}")
    return {name: summary(times) for name, times in took_s.items()}


def flush_ms(rig: Rig, golem: str) -> float:
    """The median from publishing one event until `sql` would see it."""
    took_ms = []
    with rig.fleet.connect() as daimon:
        for _ in range(_FLUSHES):
            started_s = time.monotonic()
            daimon.publish({"type": "strategy.prediction", "golem": golem, "correct": True})
            daimon.flush()
            took_ms.append((time.monotonic() - started_s) * 1e3)
    return median(took_ms)


def cold_start_ms(rig: Rig, golem: str) -> float:
    took_ms = []
    for _ in range(_COLD_STARTS):
        started_s = time.monotonic()
        printed = rig.fleet.cli("advise", golem, "--json").stdout
        took_ms.append((time.monotonic() - started_s) * 1e3)
        if not json.decode(printed)["tick"]:
            raise Failed(f"`daimon advise` did not find {golem}: {printed}")
    return median(took_ms)
