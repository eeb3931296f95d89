"""Which headers a proxy passes on."""

from collections.abc import Iterable

from proxy.breaker.events import Headers

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_without: bytes) -> Headers:
    lowered = [(name.lower(), value) for name, value in headers]
    named = (token.strip() for name, value in lowered if name == b"connection" for token in value.lower().split(b","))
    unwanted = _HOP_BY_HOP.union(named, also_without)
    return [header for header in lowered if header[0] not in unwanted]
