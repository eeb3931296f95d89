import sys

from agents import Agent, RunConfig, Runner, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools
from pydantic import BaseModel


class Found(BaseModel):
    host: str


@function_tool
def read(path: str) -> str:
    print("RAN")
    return "no such file"


case = sys.argv[1]
agent = Agent(
    "worker", instructions="Work.", model="mock", tools=[read], output_type=Found if case.endswith("typed") else None
)
if case.startswith("parent"):
    agent = Agent("lead", instructions="Lead.", model="mock", tools=[agent.as_tool("delegate", "Start a worker.")])
elif case in ("nested", "removed"):
    agent, other = (
        Agent("sales", instructions="Sell.", model="mock"),
        Agent("billing", instructions="Bill.", model="mock"),
    )
    for one, to in ((agent, other), (other, agent)):
        one.handoffs = [handoff(to, input_filter=remove_all_tools if case == "removed" else None)]
config = RunConfig(nest_handoff_history=case == "nested")
print("ANSWER", Runner.run_sync(agent, "Find the settings.", max_turns=40, run_config=config).final_output)
