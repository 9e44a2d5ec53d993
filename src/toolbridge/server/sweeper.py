"""Giving back the memory of finished requests.

An error and its traceback refer to each other, so the bodies of a request that met one stay until the cycle collector
runs. That goes by the number of objects, and a history of many megabytes is only a few of those.
And the allocator keeps the space of freed bodies until it is told to return it.
"""

import asyncio
import gc
from collections.abc import Sized

from toolbridge.server import process
from toolbridge.store.records import RequestRecord

_BYTES_PER_FAILED_REQUEST = 30_000  # beside its body
_YOUNG_BYTES = 8 * 2**20
_OLD_BYTES = 128 * 2**20  # a full collection takes tens of milliseconds
_UNWIND_SECONDS = 0.005  # for the request that has just ended to let go of its objects
_REST_SECONDS = 3
_BURST_BYTES = 8 * 2**20  # of bodies; less leaves little free space behind
_BURST_SECONDS = 10  # longer than a tool call, since memory that was given back is slow to use again


class Sweeper:
    def __init__(self, active: Sized) -> None:
        self._active = active
        self._young = 0
        self._old = 0
        self._rest: asyncio.TimerHandle | None = None
        self._body_bytes = 0  # since free memory was last looked at
        self._has_burst = False

    def request_ended(self, record: RequestRecord, body_bytes: int) -> None:
        self._body_bytes += body_bytes
        if self._body_bytes >= _BURST_BYTES and not self._has_burst:
            self._has_burst = True
            self._wait_for_end_of_burst()
        if record.error or len(record.attempts) > 1:
            self._young += body_bytes + _BYTES_PER_FAILED_REQUEST
        if self._young < _YOUNG_BYTES:
            return
        self._old, self._young = self._old + self._young, 0
        loop = asyncio.get_running_loop()
        loop.call_later(_UNWIND_SECONDS, gc.collect, 2 if self._old >= _OLD_BYTES else 1)
        self._old %= _OLD_BYTES
        self._wait_for_rest()

    def _wait_for_end_of_burst(self) -> None:
        self._body_bytes = 0
        asyncio.get_running_loop().call_later(_BURST_SECONDS, self._after_burst)

    def _after_burst(self) -> None:
        if self._body_bytes >= _BURST_BYTES:
            self._wait_for_end_of_burst()
        else:
            self._has_burst = False
            process.return_free_memory()

    def _wait_for_rest(self) -> None:
        if self._rest:
            self._rest.cancel()
        self._rest = asyncio.get_running_loop().call_later(_REST_SECONDS, self._at_rest, self._young)

    def _at_rest(self, young_before: int) -> None:
        if self._active or self._young != young_before:
            self._wait_for_rest()
        else:
            self._old = self._young = 0
            gc.collect()
            process.return_free_memory()
