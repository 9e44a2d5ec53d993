"""A client's request in bytes, through the pipeline, and its reply in bytes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct, field

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.request import Request
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.client_stream import ClientStream, Write
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.large_requests import off_loop_if_large
from toolbridge.gateway.pipeline import respond
from toolbridge.gateway.responder import Context, Failed
from toolbridge.gateway.steps.record import Recording
from toolbridge.jsontext import Json, encode
from toolbridge.protocols.protocol import Protocol, StreamWriter
from toolbridge.translate.prefix_cache import CachedPrefix
from toolbridge.translate.reply_builder import ReplyBuilder

_LAST_WRITE_SECONDS = 10  # for a client that has stopped reading to take its error


class Inbound(Struct):
    """A client's request as it arrived."""

    protocol: Protocol
    body: bytes
    caller: Caller
    open_stream: Callable[[], Awaitable[Write]] | None = None  # sends the headers; None: the reply must be whole
    model: str = ""  # where the URL names it, and says whether to stream
    stream: bool = False
    echo: Json = field(default_factory=dict)  # what the reply repeats, though the body no longer has it

    def read(self, gateway: Gateway) -> tuple[Request, CachedPrefix | None]:
        request, prefix = gateway.prefix_cache.read(self.protocol, self.body, self.caller.key.name)
        request.echo |= self.echo
        if self.model:
            request.model, request.stream = self.model, self.stream
        return request, prefix


class Exchange:
    def __init__(self, gateway: Gateway, inbound: Inbound) -> None:
        self._inbound = inbound
        self._context = Context(gateway, inbound.caller, inbound.protocol.name, inbound.body)
        self._reply = ReplyBuilder()
        self.record = self._context.record
        self.stream_error: ApiError | None = None  # the error that ended a stream which had already begun

    @property
    def writer(self) -> StreamWriter | None:
        return self._context.stream.writer if self._context.stream else None

    async def run(self) -> bytes | None:
        """Return the reply, or None if it has been streamed. Raises ApiError if it fails before anything is sent.

        A stream that ends before it was opened is returned too, since one write costs less than several.
        """
        context = self._context
        with Recording(context) as recording:
            try:
                return await self._answer(recording)
            except (asyncio.CancelledError, Exception) as cause:
                if (error := recording.failed(cause)) is None:
                    raise
                if context.stream is None or not context.stream.is_open:
                    self._recorded(encode(self._inbound.protocol.write_error(error)))
                    raise error from None
                self.stream_error = error
                await self._fail_stream(context.stream, error)
                return None
            finally:
                if context.stream:
                    context.stream.stop_keep_alives()

    async def _answer(self, recording: Recording) -> bytes | None:
        context, inbound, wire = self._context, self._inbound, self.record.wire
        request, context.prefix = await off_loop_if_large(len(inbound.body), inbound.read, context.gateway)
        request.id, self.record.requested_model = self.record.id, request.model[:200]
        if request.stream and inbound.open_stream:
            writer, recorded = inbound.protocol.stream_writer(request), wire.client_reply if wire else None
            context.stream = ClientStream(writer, inbound.open_stream, recorded, context.gateway.active)
            self._reply = ReplyBuilder(writer.send)
        outcome = await respond(request, self._reply, context)
        if isinstance(outcome, Failed):
            raise outcome.error
        self._reply.finish(outcome.finish)
        recording.finished(self._reply.reply)
        if context.stream is None:
            return self._recorded(encode(inbound.protocol.write_reply(request, self._reply.reply)))
        context.stream.stop_keep_alives()
        if not context.stream.is_open:  # as when the reply is one short call, which was held
            return context.stream.take()
        await context.stream.flush()
        return None

    async def _fail_stream(self, stream: ClientStream, error: ApiError) -> None:
        stream.stop_keep_alives()
        self._reply.fail(error)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                await stream.flush()

    def _recorded(self, body: bytes) -> bytes:
        if self.record.wire:
            self.record.wire.client_reply.append(body)
        return body
