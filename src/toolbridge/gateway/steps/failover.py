"""Trying each model of the route in turn, until one has begun to answer."""

from collections.abc import Awaitable
from itertools import pairwise

from toolbridge.conversation.errors import MODEL_LIMIT
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.request import Request
from toolbridge.gateway.responder import Answered, Context, Outcome, Responder
from toolbridge.translate.reply_builder import ReplyBuilder
from toolbridge.upstream.discovery import NO_PROTOCOL
from toolbridge.upstream.upstream import Upstream


def failover(request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder) -> Awaitable[Outcome]:
    if len(context.upstreams) > 1:
        return _in_turn(request, reply, context, inner)
    context.use(context.upstreams[0], has_fallback=False)
    return inner(request, reply, context)


async def _in_turn(request: Request, reply: ReplyBuilder, context: Context, inner: Responder) -> Outcome:
    upstreams = context.upstreams
    ordered = sorted(upstreams, key=lambda upstream: upstream.health.is_cooling_down)
    if ordered[0] is not upstreams[0]:
        _note(context, upstreams[0], f"is in a cooldown after {upstreams[0].health.last_error}", ordered[0])
    for upstream, fallback in pairwise(ordered):
        context.use(upstream, has_fallback=True)
        outcome = await inner(request, reply, context)
        if isinstance(outcome, Answered) or reply.is_committed:
            return outcome
        # Another model would refuse a bad request too. And an overflow must reach the agent, so that it compacts.
        if outcome.error.fault == "request" and outcome.error.code not in (NO_PROTOCOL, MODEL_LIMIT):
            return outcome
        _note(context, upstream, f"failed ({outcome.error.slip or outcome.error.kind})", fallback)
        reply.clear()
    context.use(ordered[-1], has_fallback=False)
    return await inner(request, reply, context)


def _note(context: Context, upstream: Upstream, why: str, fallback: Upstream) -> None:
    context.notes.repair(NoteCode.FAILOVER, f"{upstream.model.name} {why}, so {fallback.model.name} was tried")
    context.gateway.metrics.observe_failover(upstream.model.name, fallback.model.name)
