"""Anthropic's Messages."""

from proxy.dialects.messages import reply, request
from proxy.dialects.protocol import Dialect

MESSAGES = Dialect(
    name="messages",
    suffix="/v1/messages",
    history="messages",
    read=request.read,
    edit=request.edit,
    follow_up=request.follow_up,
    wants_json=request.wants_json,
    without_calls=request.without_calls,
    error=reply.error,
    stream=reply.MessagesStream,
    whole=reply.MessagesWhole,
)
