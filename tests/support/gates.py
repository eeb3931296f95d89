"""A gate with no sockets around it, for tests that need thousands of replies."""

from proxy import dialects
from proxy.breaker.breaker import Breaker
from proxy.breaker.gate import Gate
from proxy.breaker.state import State
from proxy.config.policy import Policy
from proxy.config.settings import Limits


def state_of(api, body, **policy):
    state = State(Policy(**policy))
    for event in dialects.BY_NAME[api].read(body).events:
        state.feed(event)
    return state


def gate_for(api, body, troubles, limits=None, codec=None, **policy):
    """The causes of whatever passes unjudged are added to `troubles`."""
    breaker, codec = Breaker(state_of(api, body, **policy)), codec or dialects.BY_NAME[api].codec(body)
    return Gate(breaker, codec, limits or Limits(), lambda fault: troubles.append(fault.cause))


def through(gate, chunks):
    return b"".join([*(chunk if gate.try_pass(chunk) else gate.feed(chunk) for chunk in chunks), gate.end()])
