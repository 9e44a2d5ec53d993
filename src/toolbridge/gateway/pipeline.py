"""The only place where the steps are composed. Each step wraps those after it.

A step that has nothing to do for a request returns the inner step's awaitable as it is. Every read of a reply resumes
all the coroutines around it, so that leaves one fewer.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from toolbridge.conversation.events import Reply
from toolbridge.conversation.request import Request
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.responder import Context, Failed, Outcome, Responder
from toolbridge.gateway.steps.adapt import adapt
from toolbridge.gateway.steps.admit import admit
from toolbridge.gateway.steps.continuation import continuation
from toolbridge.gateway.steps.discover import discover
from toolbridge.gateway.steps.documents import extract_documents
from toolbridge.gateway.steps.failover import failover
from toolbridge.gateway.steps.images import describe_images
from toolbridge.gateway.steps.lost_calls import find_lost_calls
from toolbridge.gateway.steps.ollama import guard_ollama
from toolbridge.gateway.steps.reasoning import restore_reasoning
from toolbridge.gateway.steps.record import Recording
from toolbridge.gateway.steps.recovery import recover
from toolbridge.gateway.steps.retry import reconnect, retry, rotate_keys
from toolbridge.gateway.steps.search import web_search
from toolbridge.gateway.steps.send import send
from toolbridge.protocols import chat
from toolbridge.translate.reply_builder import ReplyBuilder


def compose(*steps: Callable[..., Awaitable[Outcome]]) -> Responder:
    """Return one Responder that runs the steps, the first outermost. The last has no `inner`."""
    responder: Responder = steps[-1]
    for step in reversed(steps[:-1]):
        responder = partial(step, inner=responder)
    return responder


async def ask_internally(request: Request, parent: Context) -> Reply:
    """Answer a request of the gateway's own, which is recorded under the key of the request that needs it."""
    caller = Caller(parent.caller.key, "toolbridge", "auxiliary", via=parent.caller.via)
    context, reply = Context(parent.gateway, caller, chat.PROTOCOL.name), ReplyBuilder()
    context.is_internal = True
    with Recording(context) as recording:
        outcome = await respond(request, reply, context)
        if isinstance(outcome, Failed):
            raise outcome.error
        reply.finish(outcome.finish)
        recording.finished(reply.reply)
    return reply.reply


probe = compose(rotate_keys, adapt, reconnect, send)
respond = compose(
    continuation,  # earlier responses that the client only refers to
    admit,  # the key's limits, and the route
    failover,  # each model of the route in turn
    partial(describe_images, ask=ask_internally),
    partial(discover, probe=probe),  # the server's protocol, if the settings name none
    restore_reasoning,  # reasoning that the client does not send back
    web_search,  # for a model that has no search of its own
    recover,  # asks again after a model's slip
    find_lost_calls,  # calls or tools that a server dropped without an error
    guard_ollama,  # keeps Ollama from silently cutting the prompt
    retry,  # after a transient error
    rotate_keys,
    adapt,  # after a refusal that has a workaround
    partial(extract_documents, ask=ask_internally),
    reconnect,
    send,
)
