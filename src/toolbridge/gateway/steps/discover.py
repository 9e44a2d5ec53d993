"""Finding out which protocol a server speaks, for a provider whose settings name none."""

import asyncio
import logging
import time
from collections.abc import Awaitable

from msgspec import Raw

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.parts import Text
from toolbridge.conversation.request import Message, Request, Tool
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.responder import Answered, Context, Failed, Outcome, Responder
from toolbridge.gateway.steps.ollama import use_own_api
from toolbridge.gateway.steps.send import note_error
from toolbridge.protocols.protocol import UpstreamProtocol
from toolbridge.protocols.registry import PROTOCOLS
from toolbridge.store.records import OWNER, Attempt, ClientKey
from toolbridge.translate.reply_builder import ReplyBuilder
from toolbridge.upstream.discovery import NO_PROTOCOL
from toolbridge.upstream.endpoint import UNREACHABLE, without_credentials
from toolbridge.upstream.ollama import Ollama, OllamaDetected
from toolbridge.upstream.transport import cloud_protocols
from toolbridge.upstream.upstream import Upstream

log = logging.getLogger("toolbridge")
_PROBE = Request(
    protocol="",
    model="",
    messages=[Message("user", [Text("Say hi.")])],
    tools=[Tool("get_time", "Gives the time.", Raw(b'{"type":"object","properties":{"zone":{"type":"string"}}}'))],
    max_tokens=16,
    stream=True,
)


def discover(
    request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder, probe: Responder
) -> Awaitable[Outcome]:
    if context.upstream.protocol is not None:
        return inner(request, reply, context)
    return _after_discovery(request, reply, context, inner, probe)


async def _after_discovery(
    request: Request, reply: ReplyBuilder, context: Context, inner: Responder, probe: Responder
) -> Outcome:
    upstream, began = context.upstream, time.time()
    # Requests that arrive together share one search, and one that hangs up does not end it for the others.
    if upstream.discovery is None or upstream.discovery.done():
        upstream.discovery = asyncio.create_task(find_protocol(context.gateway, upstream, probe, context.caller.via))
    if error := await asyncio.shield(upstream.discovery):
        model = upstream.model
        attempt = Attempt(model.name, model.provider, "", without_credentials(model.base_url), started=began)
        attempt.seconds = time.time() - began
        note_error(attempt, error)
        context.record.attempts.append(attempt)
        return Failed(error)
    return await inner(request, reply, context)


async def find_protocol(gateway: Gateway, upstream: Upstream, probe: Responder, via: str = "") -> ApiError | None:
    """Set the upstream's protocol to the first in which it takes a tool, or return why none was found."""
    if upstream.ollama and (await use_own_api(gateway, upstream)).details:
        return None
    errors: list[ApiError] = []
    without_tools: list[UpstreamProtocol] = []
    for protocol in cloud_protocols(upstream.model, upstream.endpoint.base) or PROTOCOLS.values():
        trial = upstream.speaking(protocol)
        if (error := await try_upstream(gateway, trial, probe, via)) is None:
            if trial.ollama or not trial.target().quirks.prompted_tools:
                break
            without_tools.append(protocol)
        # A busy server, or one that is down, says nothing about its protocols.
        elif error.kind in ("rate_limit", "quota", "overloaded", "timeout") or error.code == UNREACHABLE:
            upstream.health.failed(error)
            return error
        else:
            errors.append(error)
    else:
        if not without_tools:
            error = next((error for error in errors if error.kind != "not_found" and error.status != 405), errors[0])
            upstream.health.failed(error)
            message = f'No protocol was found in which "{upstream.model.upstream_model}" answers: {error.message}'
            return ApiError(error.kind, message, status=error.status, code=NO_PROTOCOL)
        protocol = without_tools[0]
    upstream.protocol = protocol
    log.info("%s speaks %s", upstream.model.name, protocol.name)
    if trial.ollama:
        await use_own_api(gateway, upstream)
    return None


async def try_upstream(gateway: Gateway, upstream: Upstream, probe: Responder, via: str = "") -> ApiError | None:
    """Send a small request with a tool, and return why the upstream's protocol cannot be used; None if it can."""
    context, reply = Context(gateway, Caller(ClientKey(OWNER), "toolbridge", via=via), ""), ReplyBuilder()
    context.use(upstream, has_fallback=True)
    try:
        outcome = await probe(_PROBE, reply, context)
    except ApiError as error:
        return error
    except OllamaDetected:
        upstream.ollama = Ollama(upstream.model)
        return None
    # A reply of so few tokens may well be empty or cut. That it began is enough.
    return None if isinstance(outcome, Answered) or outcome.error.slip or reply.current.slots else outcome.error
