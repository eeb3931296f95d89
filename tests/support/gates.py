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
    def one(chunk):
        if (template := gate.lend_template()) and template.collect(chunk):
            gate.take_back(template)
            return chunk
        return gate.feed(chunk)

    return b"".join([*map(one, chunks), gate.end()])
