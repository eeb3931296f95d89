"""What tests of many agents share: a server that counts its call ids, and a task that never repeats itself."""

import json
from dataclasses import dataclass

from proxy.cli.demo.wire import Completion


@dataclass
class Counted(Completion):
    """Its ids are `call_0`, `call_1` and so on in every conversation."""

    first: int = 0

    def written_calls(self):
        return [
            (f"call_{n}", name, json.dumps(arguments)) for n, (name, arguments) in enumerate(self.calls, self.first)
        ]


def counting(script):
    def counted(asked):
        reply = script(asked)
        ids = [step.call.id for step in asked.steps if step.call.id.startswith("call_")]
        return Counted(**vars(reply), first=int(ids[-1].removeprefix("call_")) + 1 if ids else 0)

    return counted


def word(number):
    return "".join("bcdfghjklm"[int(digit)] + "aeiou"[int(digit) % 5] for digit in str(number * 7919 + 11))


def reading(asked):
    """Reads the file that the last result names."""
    name = (asked.steps[-1].result if asked.steps else asked.conversation.events[-1].text).split()[-1]
    return Completion(calls=[("read", {"path": name})])


def files(name, arguments):
    number = sum(map(ord, arguments["path"])) * 31 + int.from_bytes(arguments["path"].encode()) % 99991
    return f"The notes on {word(number + 1)} go on in {word(number)}"
