"""A reply with no sockets around it. A test plays the upstream, and reads the commands as a transcript."""

import json

from proxy import dialects
from proxy.breaker import events
from proxy.breaker.breaker import Breaker
from proxy.breaker.reply import Reply
from proxy.breaker.request import Request
from proxy.cli.demo.wire import WIRES
from proxy.config.settings import Limits
from proxy.dialects.parsing import ParsedRequest
from tests.support.gates import state_of


class Transcript:
    def __init__(self, api, body, **policy):
        self.api, self.commands = api, []
        parsed = ParsedRequest(json.dumps(body).encode(), dialects.BY_NAME[api])
        self.reply = Reply(Request(parsed, Breaker(state_of(api, body, **policy)), Limits()))
        self.send(events.RequestReceived())

    def send(self, *sent):
        """Returns the names of the commands that these events bring."""
        found = [command for event in sent for command in self.reply.handle(event)]
        self.commands += found
        return [type(command).__name__ for command in found]

    def head(self, status=200):
        return self.send(events.HeadReceived(status, [(b"content-type", WIRES[self.api].stream_type.encode())]))

    def answer(self, reply):
        """Streams a whole reply of the model's, as far as the proxy listens."""
        names = self.head()
        for event in [*map(events.DataReceived, WIRES[self.api].stream(reply, "mock")), events.UpstreamEnded()]:
            if "HangUp" not in names:
                names += self.send(event)
        return names

    def all(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]

    @property
    def asked(self):
        """The body of each ask; None for the client's own."""
        return [ask.body and json.loads(ask.body) for ask in self.all(events.Ask)]

    @property
    def written(self):
        return b"".join(command.data for command in self.all(events.Write | events.End))

    @property
    def actions(self):
        return [incident.action for incident in self.all(events.RecordIncident)]
