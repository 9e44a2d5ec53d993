"""A cache that is bounded by the bytes it holds."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Forgets what was used least recently, but always keeps the newest entry."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        if entry := self._entries.get(key):
            self._entries.move_to_end(key)
            return entry[0]
        return None

    def put(self, key: K, value: V, size: int) -> None:
        self.discard(key)
        self._entries[key] = value, size
        self._room -= size
        while self._room < 0 and len(self._entries) > 1:
            self.discard(next(iter(self._entries)))

    def discard(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._room += entry[1]
