import sys

from pydantic import BaseModel
from pydantic_ai import Agent, PromptedOutput


class Found(BaseModel):
    host: str


def read(path: str) -> str:
    print("RAN")
    return "no such file"


async def delegate(task: str) -> str:
    print("CHILD")
    return (await Agent("openai-chat:mock", tools=[read]).run(task)).output


case = sys.argv[1]
output = {"typed": Found, "prompted": PromptedOutput(Found)}.get(case, str)
agent = Agent("openai-chat:mock", tools=[delegate if case == "parent" else read], output_type=output)
print("ANSWER", agent.run_sync("Find the settings.").output)
