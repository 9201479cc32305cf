"""A graph that calls its dearer model only when the golem is alarmed.

Needs the `langgraph` extra. The models are stand-ins that print what they would be sent.
"""

from tempfile import TemporaryDirectory

from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

from daimon import Anomaly, Daimon
from daimon.adapters.langgraph import DaimonNode, DaimonState, with_context

GOLEM = "alpha/treasurer"


def model(name):
    def answer(state):
        messages = with_context(state, "You manage a treasury.")
        # A real node returns llm.invoke(messages), at state["daimon_advice"]["temperature"].
        print(f"--- to the {name} model\n{messages[0].content}")
        return {"messages": [AIMessage(f"answered by the {name} model")]}

    return answer


with TemporaryDirectory() as folder, Daimon.open(folder) as d:
    builder = StateGraph(DaimonState)
    advisor = DaimonNode(d, GOLEM, routes=["small", "small", "large"], memories=1)
    builder.add_node("daimon", advisor, destinations=("small", "large"))
    builder.add_node("small", model("small"))
    builder.add_node("large", model("large"))
    builder.add_edge(START, "daimon")
    graph = builder.compile()

    d.remember(GOLEM, "After the last bridge exploit, withdrawals froze within an hour.")
    d.remember(GOLEM, "The quarterly report is due on the first Monday.")
    graph.invoke({"messages": [("user", "When is the report due?")]})

    d.publish(Anomaly(golem=GOLEM, kind="exploit"))
    graph.invoke({"messages": [("user", "The bridge was hacked. Should we withdraw?")]})
