"""An agent on chat completions, not streamed."""

import sys

from langchain.agents import create_agent
from shell import bash

print(create_agent("openai:mock", tools=[bash]).invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].text)
