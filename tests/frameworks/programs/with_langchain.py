import sys
from typing import Literal

from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel


class Found(BaseModel):
    host: str


class Route(BaseModel):
    next: Literal["worker", "finish"]


def read(path: str) -> str:
    """Read a file."""
    print("RAN")
    return "no such file"


def supervised(worker, routing):
    def supervisor(state):
        messages = [{"role": "system", "content": "Lead."}, *state["messages"]]
        if routing == "typed":
            return Command(
                goto="worker" if model.with_structured_output(Route).invoke(messages).next == "worker" else END
            )
        return Command(goto="worker" if model.invoke(messages).content == "worker" else END)

    def work(state):
        print("CHILD")
        said = worker.invoke(state)["messages"][-1]
        said = HumanMessage(said.content, name="worker") if routing == "typed" else said
        return Command(goto="supervisor", update={"messages": [said]})

    graph = StateGraph(MessagesState).add_node("supervisor", supervisor).add_node("worker", work)
    return graph.add_edge(START, "supervisor").compile()


model, case = ChatOpenAI(model="mock"), sys.argv[1]
options = {
    "cleared": {"middleware": [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, placeholder="(gone)")])]},
    "typed": {"response_format": Found},
}
agent = create_agent(model, [read], **options.get(case, {}))
if case.startswith("supervisor"):
    agent = supervised(agent, case.partition("-")[2])
result = agent.invoke({"messages": [HumanMessage("Find the settings.")]}, {"recursion_limit": 80})
print("ANSWER", result.get("structured_response") if case == "typed" else result["messages"][-1].content)
