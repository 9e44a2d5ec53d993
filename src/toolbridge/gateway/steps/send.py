"""One attempt: wait for a slot, translate the request, send it, and record how it went."""

import time
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack

from toolbridge import pricing
from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Finish
from toolbridge.conversation.notes import Notes
from toolbridge.conversation.request import Request
from toolbridge.gateway.large_requests import off_loop_if_large
from toolbridge.gateway.relay import Relay
from toolbridge.gateway.responder import Answered, Context, Failed, Outcome
from toolbridge.protocols.registry import UPSTREAM_PROTOCOLS
from toolbridge.store.records import Attempt, AttemptBodies, RequestRecord
from toolbridge.translate.reply import ReplyPath
from toolbridge.translate.reply_builder import ReplyBuilder
from toolbridge.translate.request import Prepared, prepare
from toolbridge.upstream.slots import Slots
lazy from toolbridge.gateway.machine_slots import machine_slot

_MIN_QUEUE_SECONDS = 0.1


def send(request: Request, reply: ReplyBuilder, context: Context) -> Awaitable[Outcome]:
    slots = context.upstream.slots
    return _attempt(request, reply, context) if slots is None else _attempt_in_slot(request, reply, context, slots)


async def _attempt_in_slot(request: Request, reply: ReplyBuilder, context: Context, slots: Slots) -> Outcome:
    async with AsyncExitStack() as held:
        key, timeout, began = context.record.key, context.upstream.model.queue_timeout, time.monotonic()
        try:
            await slots.acquire(key, timeout)
            held.callback(slots.release, key)
            if folder := context.gateway.slots_folder:
                left = max(timeout - (time.monotonic() - began), _MIN_QUEUE_SECONDS)
                await held.enter_async_context(machine_slot(folder, slots.name, slots.limit, left))
        except ApiError as error:
            reply.begin()
            return Failed(error)
        return await _attempt(request, reply, context)


async def _attempt(request: Request, reply: ReplyBuilder, context: Context) -> Outcome:
    gateway, record, target = context.gateway, context.record, context.target
    model = context.upstream.model
    await pricing.load(model)
    prepared = await off_loop_if_large(len(context.body), prepare, request, target, Notes(), context.prefix)
    context.path = path = ReplyPath(prepared, reply, int(gateway.config.limits.event_megabytes * 2**20))
    headers = passed_headers(prepared, context.caller.headers)
    if via := context.caller.via:
        headers["via"] = f"{via}, {gateway.client.via}"
    relay = Relay(context, path, headers, _record_request(record, prepared.body))
    attempt = Attempt(model.name, model.provider, target.protocol.name, relay.request.shown_url)
    attempt.started, began = time.time(), time.monotonic()
    record.attempts.append(attempt)
    try:
        ending = await relay.run()
    finally:
        attempt.status, attempt.seconds = relay.status, time.monotonic() - began
        if relay.is_billed:
            attempt.usage = path.usage
            attempt.cost = pricing.cost(attempt.usage, model)
    if isinstance(ending, Finish):
        return Answered(ending, path, attempt)
    error = gateway.without_secrets(ending.error)
    note_error(attempt, error)
    return Failed(error, path, attempt)


def note_error(attempt: Attempt, error: ApiError) -> None:
    attempt.error, attempt.error_kind = error.message, error.kind
    attempt.fault, attempt.slip = error.fault, error.slip or ""


def passed_headers(prepared: Prepared, sent: Mapping[str, str]) -> dict[str, str]:
    """Return those of the client's headers that belong with the fields that it sent."""
    protocol, quirks, context = prepared.target.protocol, prepared.target.quirks, prepared.context
    if not (context.native or quirks.client_user_agent):
        return {}
    names = [*protocol.feature_headers] if context.native_features else []
    names += ["user-agent"] if quirks.client_user_agent else []
    headers = {name: sent[name] for name in names if name in sent}
    betas = [beta.strip() for beta in sent.get(protocol.beta_header, "").split(",")] if context.native else []
    if "*" not in quirks.drop_betas and (kept := [beta for beta in betas if beta and beta not in quirks.drop_betas]):
        headers[protocol.beta_header] = ",".join(kept)
    return {name: value for name, value in headers.items() if value.isascii() and value.isprintable()}


def _record_request(record: RequestRecord, body: bytes) -> list[bytes] | None:
    """Keep a new attempt's request in the trace, and return the list for its reply; None if no bodies are kept."""
    if (wire := record.wire) is None:
        return None
    if wire.upstream_request:
        last = max(at for at, attempt in enumerate(record.attempts) if attempt.protocol in UPSTREAM_PROTOCOLS)
        wire.earlier.append(AttemptBodies(last, wire.upstream_request, wire.upstream_reply))
    wire.upstream_request, wire.upstream_reply = body, []
    return wire.upstream_reply
