"""One `response.create`, from its request to its last event."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from toolbridge import sse
from toolbridge.gateway.client_stream import Write
from toolbridge.gateway.exchange import Exchange, Inbound
from toolbridge.gateway.gateway import Gateway
from toolbridge.gateway.warm_up import warm_up
from toolbridge.protocols.responses.websocket import ClientEvent, Ending, ending_in
from toolbridge.protocols.responses.write_reply import ResponsesWriter, response_id_of

type Send = Callable[[bytes, str], Awaitable[None]]  # an event, and its stream id


class Turn:
    def __init__(self, event: ClientEvent, send: Send) -> None:
        self.event = event
        self.exchange: Exchange | None = None  # once the request is being recorded
        self.ending: Ending | None = None
        self.is_interrupted = False
        self._send = send
        self._unsent: deque[bytes] = deque()  # kept here, so that a cancelled write loses no event

    def is_writing(self, response_id: str) -> bool:
        has_id = self.exchange is not None and response_id == response_id_of(self.exchange.record.id)
        return has_id and not (self.ending or self.is_interrupted)

    async def run(self, gateway: Gateway, inbound: Inbound) -> None:
        """Send the response's events. Raises ApiError if none has been sent.

        To interrupt it, set `is_interrupted` and cancel its task.
        """
        if self.event.get("generate", bool | None) is False:
            return await self._write(await warm_up(gateway, inbound))
        inbound.open_stream = self._open_stream
        self.exchange = Exchange(gateway, inbound)
        try:
            if stream := await self.exchange.run():
                await self._write(stream)
        except asyncio.CancelledError:
            if not (self.is_interrupted and isinstance(writer := self.exchange.writer, ResponsesWriter)):
                raise
            writer.interrupt()
            await self._write(writer.take())

    async def _open_stream(self) -> Write:
        return self._write

    async def _write(self, stream: bytes) -> None:
        """Send each event as a message. They come as server-sent events, which is how a trace holds them."""
        events = sse.Parser(len(stream)).feed(stream)
        self.ending = ending_in(events[-1])
        self._unsent += events
        while self._unsent:
            await self._send(self._unsent.popleft(), self.event.stream_id)
