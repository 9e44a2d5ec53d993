"""Stored responses: completing a request that refers to earlier ones, and storing its own."""

from collections.abc import Awaitable

from toolbridge.conversation.events import Finish, Reply
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.request import Request
from toolbridge.gateway.large_requests import off_loop_if_large
from toolbridge.gateway.responder import Answered, Context, Outcome, Responder
from toolbridge.jsontext import encode
from toolbridge.protocols import responses
from toolbridge.store import continuing
from toolbridge.store.store import StoreError
from toolbridge.translate.reply_builder import ReplyBuilder


def continuation(request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder) -> Awaitable[Outcome]:
    if request.protocol != responses.NAME:
        return inner(request, reply, context)
    return _continued(request, reply, context, inner)


async def _continued(request: Request, reply: ReplyBuilder, context: Context, inner: Responder) -> Outcome:
    whole = await _completed(request, context) if request.previous_response or request.item_references else request
    outcome = await inner(whole, reply, context)
    if isinstance(outcome, Answered) and request.store is not False:
        # Before the ending goes out, since the client's next request may follow at once, and at another replica.
        reply.accept()
        await _store(request, reply.reply, outcome.finish, context)
    return outcome


async def _completed(request: Request, context: Context) -> Request:
    gateway, key = context.gateway, context.record.key
    body = await continuing.whole_request(gateway.store, key, request, context.body)
    whole, context.prefix = await off_loop_if_large(len(body), gateway.prefix_cache.read, responses.PROTOCOL, body, key)
    whole.id = request.id
    return whole


async def _store(request: Request, reply: Reply, finish: Finish, context: Context) -> None:
    response = encode(responses.write_reply(request, Reply(reply.start, finish, reply.slots)))
    try:
        await continuing.save(context.gateway.store, context.record.key, request, context.body, response)
    except StoreError as error:
        request.store = False  # so that the response does not claim to be stored
        context.notes.warning(NoteCode.STORE_UNAVAILABLE, f"the reply could not be stored for later turns: {error}")
