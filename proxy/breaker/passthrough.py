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

_LONGEST_ERROR = 1 << 14  # bytes


def whole(status: int, headers: Headers, body: bytes) -> tuple[Start, End]:
    return Start(status, [*headers, (b"content-length", b"%d" % len(body))]), End(body)


def error(status: int, body: Json) -> tuple[Start, End]:
    return whole(status, [(b"content-type", b"application/json")], orjson.dumps(body))


class Passthrough:
    backlog = 0

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect  # whose shape an error takes
        self._status = 0
        self.error = b""  # the start of the body, if the status is an error's

    def handle(self, event: Event) -> list[Command]:
        if self._status >= 400 and isinstance(event, DataReceived | UpstreamEnded):
            self.error += event.data[: _LONGEST_ERROR - len(self.error)]
        match event:
            case DataReceived(data):
                return [Write(data)]
            case RequestReceived():
                return [Ask()]
            case HeadReceived(status, headers):
                self._status = status
                return [Start(status, headers)]
            case UpstreamEnded(data):
                return [End(data)]
            case UpstreamFailed() if self._status:
                return [End(complete=False)]
            case UpstreamFailed(message):
                start, end = error(502, self._dialect.error(502, "upstream_unreachable", message))
                self.error = end.data
                return [start, end]
        return []
