"""OpenAI's Chat Completions."""

from proxy.dialects.chat import reply, request
from proxy.dialects.protocol import Dialect

CHAT = Dialect(
    name="chat",
    suffix="/chat/completions",
    history="messages",
    read=request.read,
    edit=request.edit,
    follow_up=request.follow_up,
    wants_json=request.wants_json,
    without_calls=request.without_calls,
    error=reply.error,
    stream=reply.ChatStream,
    whole=reply.ChatWhole,
)
