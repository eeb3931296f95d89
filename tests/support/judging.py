"""A scripted judge, and an agent whose calls differ enough that no rule stops it."""

import json

from proxy.cli.demo.wire import Completion


def verdict(word, reason="It keeps searching for the same setting."):
    return lambda asked: Completion(json.dumps({"reason": reason, "verdict": word}))


def exploring(asked):
    return Completion(calls=[("bash", {"command": f"cat part{len(asked.steps)}.txt"})])


def contents(name, arguments):
    return f"the contents that {arguments['command']} shows"


def transcript(asked):
    return asked.body["messages"][-1]["content"]
