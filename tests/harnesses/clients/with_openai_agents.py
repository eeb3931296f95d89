"""An agent on the Responses API, not streamed."""

import sys

from agents import Agent, Runner, function_tool
from shell import bash

agent = Agent(name="agent", model="mock", tools=[function_tool(bash)])
# The default of 10 turns would end the healthy task too.
print(Runner.run_sync(agent, sys.argv[1], max_turns=50).final_output)
