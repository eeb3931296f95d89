"""The reply to a request that is not guarded, or that cannot be read: the upstream's, as it comes."""

import orjson

from proxy.breaker.events import (
    Ask,
    Command,
    DataReceived,
    End,
    Event,
    Headers,
    HeadReceived,
    RequestReceived,
    Start,
    UpstreamEnded,
    UpstreamFailed,
    Write,
)
from proxy.dialects.protocol import Dialect, Json

JSON_HEADERS: Headers = [(b"content-type", b"application/json")]


def whole(status: int, headers: Headers, body: bytes) -> list[Command]:
    return [Start(status, [*headers, (b"content-length", b"%d" % len(body))]), End(body)]


def error(status: int, body: Json) -> list[Command]:
    return whole(status, JSON_HEADERS, orjson.dumps(body))


class Passthrough:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect  # whose shape an error takes
        self._started = False

    def handle(self, event: Event) -> list[Command]:
        match event:
            case DataReceived(data):
                return [Write(data)]
            case RequestReceived():
                return [Ask()]
            case HeadReceived(status, headers):
                self._started = True
                return [Start(status, headers)]
            case UpstreamEnded(data):
                return [End(data)]
            case UpstreamFailed() if self._started:
                return [End(complete=False)]
            case UpstreamFailed(message):
                return error(502, self._dialect.error(502, "upstream_unreachable", message))
        return []
