"""The stream to a client. It opens late, so that an early failure can have its own status, and sends keep-alives."""

import asyncio
from collections.abc import Awaitable, Callable, Sized
from contextlib import suppress

from toolbridge.protocols.protocol import StreamWriter

KEEP_ALIVE_SECONDS = 5.0
MAX_RECORDED_BYTES = 16 * 2**20  # of one reply, in its trace
_INTERVAL_MS_PER_REQUEST = 3
_LONGEST_INTERVAL_MS = 33
Write = Callable[[bytes], Awaitable[None]]


class ClientStream:
    def __init__(
        self,
        writer: StreamWriter,
        open_stream: Callable[[], Awaitable[Write]],
        recorded: list[bytes] | None,
        active: Sized,
    ) -> None:
        self.writer = writer
        self._open_stream = open_stream
        self._recorded = recorded
        self._size = 0
        self._active = active  # all requests in flight
        self._write: Write | None = None
        self._is_busy = False  # something was written since the timer last fired, or is being written
        self._keep_alive_task: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._tick)

    @property
    def is_open(self) -> bool:
        return self._write is not None

    @property
    def write_interval_ms(self) -> int:
        """How long to let tokens collect between writes.

        Waking up costs more than translating, so a busy gateway sends a few at a time. The only stream in flight never
        waits.
        """
        return min((len(self._active) - 1) * _INTERVAL_MS_PER_REQUEST, _LONGEST_INTERVAL_MS)

    def take(self) -> bytes:
        """Return what the writer has, and add it to the trace."""
        data = self.writer.take()
        self._size += len(data)
        if self._recorded is not None and self._size <= MAX_RECORDED_BYTES:
            self._recorded.append(data)
        return data

    async def flush(self) -> None:
        """Write what the writer has. This waits for a slow client, and so slows the upstream."""
        if self.writer.output:
            data, self._is_busy = self.take(), True
            if self._write is None:
                self._write = await self._open_stream()
            await self._write(data)

    def stop_keep_alives(self) -> None:
        self._timer.cancel()
        if self._keep_alive_task:
            self._keep_alive_task.cancel()

    def _tick(self) -> None:
        if not self._is_busy and (self._keep_alive_task is None or self._keep_alive_task.done()):
            self._keep_alive_task = asyncio.create_task(self._keep_alive())
        self._is_busy = False
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._tick)

    async def _keep_alive(self) -> None:
        if self.writer.output:  # the ending, which is about to be sent and which nothing may follow
            return
        self.writer.keep_alive()
        with suppress(ConnectionError):  # the client has left, and the request is being cancelled
            await self.flush()
        self._is_busy = False
