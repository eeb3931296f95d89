import sys
import time

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from pydantic import BaseModel


class Found(BaseModel):
    host: str


@tool
def read(path: str) -> str:
    """Read a file."""
    print("RAN")
    # CrewAI has a guard of its own against identical results, which would act first.
    return f"no such file\nWall time: {time.perf_counter() % 1:.4f} seconds"


agent = Agent(
    role="Worker", goal="Work.", backstory="None.", llm=LLM("mock", provider="openai"), tools=[read], max_iter=40
)
typed = {"output_pydantic": Found} if sys.argv[1] == "typed" else {}
task = Task(description="Find the settings.", expected_output="The host.", agent=agent, **typed)
print("ANSWER", Crew(agents=[agent], tasks=[task], cache=False).kickoff().raw)
