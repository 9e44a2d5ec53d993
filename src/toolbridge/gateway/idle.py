"""Timeouts for attempts whose upstream sends nothing for too long.

Noting the time of each read costs less than moving a timer, and one timer for all attempts less than one for each.
"""

import asyncio
import math
import time

from toolbridge.config.settings import Model
from toolbridge.conversation.errors import ApiError


class IdleTimeout:
    """How long one attempt may go without a read. `timeout` is what ends it."""

    def __init__(self, model: Model, timeout: asyncio.Timeout) -> None:
        self.model = model
        self.timeout = timeout
        self.last_read = time.monotonic()
        self.has_begun = False
        self.is_writing = False  # then it is the client that holds things up

    @property
    def limit(self) -> float:
        return self.model.idle_timeout if self.has_begun else self.model.first_byte_timeout

    def error(self, url: str) -> ApiError:
        setting = "idle_timeout" if self.has_begun else "first_byte_timeout"
        what = "The client read nothing" if self.is_writing else f"Nothing came from {url}"
        return ApiError("timeout", f"{what} for {self.limit:g} s ({setting}).", code=setting)


class IdleTimer:
    """Expires each of the timeouts that it watches once its limit has passed since its last read."""

    def __init__(self) -> None:
        self._watched: set[IdleTimeout] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    def watch(self, idle: IdleTimeout, now: float) -> None:
        self._watched.add(idle)
        # The reply may begin at any moment, and have the other limit from then on.
        due = min(idle.last_read + idle.limit, now + idle.model.idle_timeout)
        if due < self._due:
            if self._timer:
                self._timer.cancel()
            self._timer, self._due = asyncio.get_running_loop().call_later(due - now, self._check), due

    def forget(self, idle: IdleTimeout) -> None:
        self._watched.discard(idle)

    def _check(self) -> None:
        watched, now = self._watched, time.monotonic()
        self._watched, self._due = set(), math.inf
        for idle in watched:
            if idle.last_read + idle.limit <= now:
                idle.timeout.reschedule(0)
            else:
                self.watch(idle, now)
