"""The experiments. Each takes one sample in one context, and yields a record of the steps for each of its arms."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.recovery.agent import Agent, calling
from bench.recovery.contexts import Context, Json
from bench.recovery.labels import calls_of, label, stuck_call
from bench.recovery.tap import Tap

PERSON = "That is not getting anywhere. Please carry on with my request."

Arms = Iterator[tuple[str, list[Json]]]


@dataclass
class Rig:
    tap: Tap
    refusing: str
    recovering: str
    model: str
    max_tokens: int

    def agent(self, context: Context) -> Agent:
        return Agent(context, self.tap, self.model, self.max_tokens)


def recover(rig: Rig, context: Context) -> Arms:
    """The first ask goes upstream unchanged, so its reply is also the sample without a proxy."""
    yield "recover", rig.agent(context).run(rig.recovering, steps=3)


def relapse(rig: Rig, context: Context) -> Arms:
    """A weak model seldom finds the way out, so the repeat and the way out are scripted, and what follows is real."""
    if not context.way.tool:
        return
    escape = calling(context.way.tool, json.dumps(context.way.arguments, sort_keys=True))
    for arm, url in ("relapse, healed", rig.recovering), ("relapse, unhealed", rig.tap.url):
        agent = rig.agent(context)
        rig.tap.script = [calling(*stuck_call(context)), escape]
        if calls_of(agent.run(rig.recovering, steps=1)[0]["message"]) != calls_of(escape):
            raise SystemExit(f"{context.name}: the proxy did not deliver the scripted way out.")
        yield arm, agent.run(url, steps=1)


def person(rig: Rig, context: Context) -> Arms:
    """A scripted repeat is refused, and a person answers the refusal."""
    for arm, url in ("person, healed", rig.refusing), ("person, unhealed", rig.tap.url):
        agent = rig.agent(context)
        rig.tap.script = [calling(*stuck_call(context))]
        if label(context, agent.run(rig.refusing, steps=1)[0]["message"]) != "stopped":
            raise SystemExit(f"{context.name}: the proxy did not refuse the scripted repeat.")
        agent.history.append({"role": "user", "content": PERSON})
        yield arm, agent.run(url, steps=1)


TRIALS: dict[str, Callable[[Rig, Context], Arms]] = {"recover": recover, "relapse": relapse, "person": person}
