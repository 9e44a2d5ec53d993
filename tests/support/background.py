"""Servers for tests that are not async themselves."""

import asyncio
import threading
from concurrent.futures import Future


class Background:
    """Holds an async context manager open on an event loop of its own, in a thread. `value` is what it gave."""

    def __init__(self, context):
        entered, self._left = Future(), Future()
        threading.Thread(target=self._run, args=[context, entered], daemon=True).start()
        self.value = entered.result(60)

    def _run(self, context, entered):
        async def hold():
            self.loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
            async with context as value:
                entered.set_result(value)
                await self._stopping.wait()

        try:
            asyncio.run(hold())
        except BaseException as error:
            (self._left if entered.done() else entered).set_exception(error)
        else:
            self._left.set_result(None)

    def stop(self):
        if not self._left.done():
            self.loop.call_soon_threadsafe(self._stopping.set)
            self._left.result(60)
