"""One folder for each API, behind the protocol in `protocol`."""

from proxy.dialects.chat import CHAT
from proxy.dialects.messages import MESSAGES
from proxy.dialects.ollama import OLLAMA
from proxy.dialects.protocol import Dialect
from proxy.dialects.responses import RESPONSES

__all__ = ["BY_NAME", "CHAT", "for_path"]

BY_NAME = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES, OLLAMA)}


def for_path(path: str) -> Dialect | None:
    """By suffix, so that a gateway's prefix is guarded too, and `/v1/messages/count_tokens` is not."""
    path = path.rstrip("/")
    return next((dialect for dialect in BY_NAME.values() if path.endswith(dialect.suffix)), None)
