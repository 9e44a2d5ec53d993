"""The I/O of one attempt: the request goes out, and the reply is passed on as it comes."""

import asyncio
import time

import aiohttp

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Failure, Finish
from toolbridge.conversation.notes import NoteCode
from toolbridge.gateway.client_stream import MAX_RECORDED_BYTES
from toolbridge.gateway.idle import IdleTimeout
from toolbridge.gateway.responder import Context
from toolbridge.protocols import chat
from toolbridge.quirks.refusals import silent_refusal
from toolbridge.translate.reply import ReplyPath
from toolbridge.upstream.client import error_of, read_body, without_tokens
from toolbridge.upstream.framing import Unframe
from toolbridge.upstream.http import HttpRequest
from toolbridge.upstream.ollama import FINGERPRINT, OllamaDetected
from toolbridge.upstream.transport import Operation

_LINGER_SECONDS = 0.05
_SMALL_READ = 8192  # after a larger one, there is no more to gain by waiting


class Relay:
    def __init__(
        self, context: Context, path: ReplyPath, headers: dict[str, str], recorded: list[bytes] | None
    ) -> None:
        prepared, endpoint = path.prepared, context.upstream.endpoint
        target, is_stream = prepared.target, prepared.repaired.request.stream
        operation = Operation(
            "stream" if is_stream else "reply", prepared.path, headers, target.model, prepared.fields, prepared.body
        )
        self.request: HttpRequest = endpoint.request(target.protocol, operation, context.keys[0])
        self.status = 0  # the upstream's; 0 until it answers
        self._context = context
        self._framing = endpoint.transport(target.protocol).framing if is_stream else None
        self._may_be_ollama = context.upstream.ollama is None and target.protocol is chat.PROTOCOL
        self._is_reading = False
        self._size = 0
        self._path = path
        self._recorded = recorded

    @property
    def is_billed(self) -> bool:
        """Whether the model worked on the request. One that was rejected, even with status 200, costs nothing."""
        ending = self._path.reply.ending
        was_rejected = isinstance(ending, Failure) and not (ending.usage or ending.error.slip or self._path.written)
        return self._is_reading and not was_rejected

    async def run(self) -> Finish | Failure:
        """Send the request, and return how its reply ended. Raise OllamaDetected in place of a doubtful reply."""
        upstream, path, response = self._context.upstream, self._path, None
        client, timer, endpoint = self._context.gateway.client, self._context.gateway.idle_timer, upstream.endpoint
        try:
            unframe = self._framing() if self._framing else None
            async with asyncio.timeout(None) as timeout:
                idle = IdleTimeout(upstream.model, timeout)
                timer.watch(idle, idle.last_read)
                try:
                    response = await client.send(endpoint, self.request)
                    self.status = response.status
                    if response.status != 200:
                        body = await read_body(response)
                        self._record(without_tokens(endpoint, body))
                        return Failure(error_of(endpoint, response, body))
                    if refusal := silent_refusal(response.headers.get("server", ""), path.prepared.repaired.request):
                        return Failure(refusal)
                    self._is_reading = True
                    await self._pass_on(response, unframe, idle)
                finally:
                    timer.forget(idle)
            if not response.content.is_eof():
                await _linger(response.content)
        except TimeoutError:
            path.fail(idle.error(self.request.shown_url))
        except ApiError as unreachable:
            return Failure(unreachable)
        finally:
            if response is not None:
                response.release()  # closes the connection, unless the body was read to its end
        assert path.reply.ending is not None
        return path.reply.ending

    async def _pass_on(self, response: aiohttp.ClientResponse, unframe: Unframe | None, idle: IdleTimeout) -> None:
        body, path, reply = response.content, self._path, self._path.reply
        record, stream = self._context.record, self._context.stream
        limit = self._context.gateway.config.limits.reply_megabytes * 2**20
        endpoint = self._context.upstream.endpoint
        while True:
            try:
                chunk = await body.readany()
            except aiohttp.ClientError, OSError:
                path.fail(ApiError("server", "The connection to the upstream broke before the reply was finished."))
                return
            if chunk:
                if not idle.has_begun and self._may_be_ollama and FINGERPRINT in chunk:
                    self._is_reading = False
                    raise OllamaDetected
                try:
                    events = unframe(chunk) if unframe else chunk
                except ValueError as error:
                    path.fail(ApiError("server", f"The upstream's reply could not be read: {error}."))
                    return
                if endpoint.is_cloud:
                    events = without_tokens(endpoint, events)
                self._record(events)
                path.feed(events)
                if self._size > limit:
                    message = f"The upstream's reply is larger than {limit / 2**20:g} MB (limits.reply_megabytes)."
                    path.fail(ApiError("too_large", message, status=502))
            if not chunk or (stream is None and body.at_eof()):
                path.close()
            idle.last_read = time.monotonic()
            # Servers send their headers and an opening event at once, and only then work through the prompt.
            if not idle.has_begun and reply.slots:
                idle.has_begun = True
                record.first_token_seconds = record.first_token_seconds or time.time() - record.started
            if reply.ending:
                return
            if stream:
                idle.is_writing = True
                await stream.flush()
                idle.is_writing = False
                if idle.has_begun and len(chunk) < _SMALL_READ and (interval := stream.write_interval_ms):
                    _pause_reading(response, interval)

    def _record(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._recorded is None:
            return
        if self._size <= MAX_RECORDED_BYTES:
            self._recorded.append(chunk)
        else:
            self._recorded = None
            detail = f"the trace has only the first {MAX_RECORDED_BYTES // 2**20} MB of the reply"
            self._context.notes.warning(NoteCode.TRACE_TRUNCATED, detail)


def _pause_reading(response: aiohttp.ClientResponse, interval_ms: int) -> None:
    """Stop reading until the next multiple of the interval, so that tokens gather in the kernel.

    All streams resume at the same moment, so one wake-up of the event loop serves them all.
    """
    if response.connection and (transport := response.connection.transport) and transport.is_reading():
        loop = asyncio.get_running_loop()
        transport.pause_reading()
        loop.call_later((interval_ms - round(loop.time() * 1000) % interval_ms) / 1000, _resume_reading, transport)


def _resume_reading(transport: asyncio.Transport) -> None:
    if not transport.is_closing():
        transport.resume_reading()


async def _linger(body: aiohttp.StreamReader) -> None:
    """Wait briefly for the end of the body, which follows the last event, so that the connection can be reused."""
    if not body.exception():
        try:
            async with asyncio.timeout(_LINGER_SECONDS):
                while await body.readany():
                    pass
        except TimeoutError, aiohttp.ClientError, OSError:
            return
