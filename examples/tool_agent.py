"""An agent's loop with Daimon in it. The model and the tool are stand-ins, so no key is needed."""

from daimon import Call, Daimon, Run

MODELS = ("small", "medium", "large")


def search(query: str) -> str:
    if " " in query:
        raise ValueError("one word only")
    return f"three pages on {query}"


def choose_query(task: str, stuck: str | None) -> str:
    """Your model goes here. This one repeats itself until it is told that it is stuck."""
    return task.split()[-1] if stuck else task


def work(daimon: Daimon, golem: str, task: str) -> None:
    ok = False
    for _ in range(6):
        advice = daimon.advise(golem, run=task)
        model = MODELS[advice.tier]
        query = choose_query(task, advice.stuck)
        vetted = daimon.vet(golem, "search", query, run=task)
        print(f"{golem} on {model}: search({query!r}), {vetted.failure_chance:.0%} to fail")

        call = Call(golem=golem, run=task, tool="search", args=query, ok=True, model=model)
        try:
            call.output = search(query)
        except ValueError as error:
            call.ok = False
            call.error = str(error)
        daimon.publish(call)
        if ok := call.ok:
            break
    daimon.publish(Run(golem=golem, run=task, ok=ok))


with Daimon.open("tool-agent-data") as daimon:
    work(daimon, "research/ann", "tides")
    work(daimon, "research/bob", "history of tides")
    for run, stuck in daimon.sql("SELECT run, stuck FROM runs WHERE stuck NOT NULL").fetchall():
        print(f"{run!r} got stuck: {stuck}")
