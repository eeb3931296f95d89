"""An agent on chat completions, streamed."""

import sys

from pydantic_ai import Agent
from shell import bash


async def drain(context, events):
    async for _ in events:
        pass


print(Agent("openai-chat:mock", tools=[bash]).run_sync(sys.argv[1], event_stream_handler=drain).output)
