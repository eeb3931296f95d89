"""A gate with no sockets around it, for tests that need thousands of replies."""

from proxy import dialects
from proxy.breaker.breaker import Breaker
from proxy.breaker.gate import Gate
from proxy.breaker.state import State
from proxy.config.policy import Policy
from proxy.config.settings import MB, Limits


def state_of(api, body, **policy):
    state = State(Policy(**policy))
    for event in dialects.BY_NAME[api].read(body).events:
        state.feed(event)
    return state


def gate_for(api, body, troubles, limits=None, **policy):
    """The causes of whatever passes unjudged are added to `troubles`."""
    limits = limits or Limits()
    guard, reply = Breaker(state_of(api, body, **policy)), dialects.BY_NAME[api].reply(body)
    return Gate(guard, reply, int(limits.event_mb * MB), int(limits.held_mb * MB), troubles.append)


def through(gate, chunks):
    return b"".join([*map(gate.feed, chunks), gate.end()])
