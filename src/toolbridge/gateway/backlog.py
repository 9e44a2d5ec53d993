"""Work that can wait a moment, done in batches on the event loop.

Code that runs once between other work finds the processor's caches cold, and takes several times as long as it does
when it runs again at once.
"""

import asyncio
import logging
from collections.abc import Callable

log = logging.getLogger("toolbridge")
WAIT_SECONDS = 0.2
_MAX_BYTES = 4_000_000
_LEAST_BYTES = 80_000  # counted for any work, so that a batch holds streams up for only a few milliseconds


class Backlog:
    def __init__(self) -> None:
        self._waiting: list[Callable[[], None]] = []
        self._bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, work: Callable[[], None], size: int, *, may_wait: bool) -> None:
        """Do the work after all that was added before it: within WAIT_SECONDS if it may wait, and else now.

        `size` is the memory that it holds until then.
        """
        self._waiting.append(work)
        self._bytes += max(size, _LEAST_BYTES)
        if not may_wait or self._bytes >= _MAX_BYTES:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(WAIT_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        waiting, self._waiting, self._bytes, self._timer = self._waiting, [], 0, None
        for work in waiting:
            try:
                work()
            except Exception:
                log.exception("Internal error:")
