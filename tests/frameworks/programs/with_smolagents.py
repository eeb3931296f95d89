import sys

from smolagents import CodeAgent, OpenAIServerModel, ToolCallingAgent, tool


@tool
def read(path: str) -> str:
    """Read a file.

    Args:
        path: Its name.
    """
    sys.stdout.write("RAN\n")
    return "no such file"


kind = CodeAgent if sys.argv[1] == "code" else ToolCallingAgent
print("ANSWER", kind([read], OpenAIServerModel("mock"), max_steps=40, verbosity_level=-1).run("Find the settings."))
