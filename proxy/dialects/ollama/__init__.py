"""Ollama's own chat API."""

from proxy.dialects.chat import request as chat
from proxy.dialects.ollama import reply, request
from proxy.dialects.protocol import Dialect

OLLAMA = Dialect(
    name="ollama",
    suffix="/api/chat",
    history="messages",
    read=chat.read,
    edit=chat.edit,
    follow_up=request.follow_up,
    wants_json=request.wants_json,
    without_calls=request.without_calls,
    error=reply.error,
    stream=reply.OllamaStream,
    whole=reply.OllamaWhole,
    streams_by_default=True,
)
