"""OpenAI's Responses."""

from proxy.dialects.chat.reply import error
from proxy.dialects.chat.request import without_calls
from proxy.dialects.protocol import Dialect
from proxy.dialects.responses import reply, request

RESPONSES = Dialect(
    name="responses",
    suffix="/responses",
    history="input",
    read=request.read,
    edit=request.edit,
    follow_up=request.follow_up,
    wants_json=request.wants_json,
    without_calls=without_calls,
    error=error,
    stream=reply.ResponsesStream,
    whole=reply.ResponsesWhole,
    answer_stored=request.answer_stored,
)
