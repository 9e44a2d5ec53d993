"""An agent sends its whole history on every turn. The part that it has sent before need not be read again."""

import msgspec
from msgspec import Raw, Struct

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.request import Message, Request, Settled
from toolbridge.protocols.protocol import Protocol

_LEAST_BYTES = 2**15
_LEAST_MESSAGES = 12
_UNSETTLED_MESSAGES = 4  # cache marks move through the last few
_MOST_GROWTH = 1.25  # beyond which a history is read whole again, and settles further on
_SAMPLE_BYTES = 64
_MOST_HISTORIES = 256
_MOST_BYTES = 24 * 2**20


class _Known(Struct):
    """A body whose history's first messages are `body[start:end]`."""

    owner: tuple[str, str]
    body: bytes
    start: int
    end: int
    messages: list[Message]
    settled: Settled

    def begins(self, body: bytes) -> bool:
        # Conversations share their prompts and tools, so the far end tells them apart soonest.
        known, near_end = memoryview(self.body), self.end - _SAMPLE_BYTES
        return body.startswith(known[near_end : self.end], near_end) and body.startswith(known[: self.end])


class ResentHistories:
    """Reads requests exactly as their protocols do, only sooner."""

    def __init__(self) -> None:
        self._known: list[_Known] = []  # the most recently used first

    def read(self, protocol: Protocol, body: bytes, key: str) -> Request:
        if len(body) < _LEAST_BYTES:
            return protocol.read_request(body)
        owner = (key, protocol.name)
        at = next((at for at, known in enumerate(self._known) if known.owner == owner and known.begins(body)), None)
        if at is not None:
            known = self._known.pop(at)
            if len(body) < len(known.body) * _MOST_GROWTH and (request := _read_the_rest(protocol, body, known)):
                self._known.insert(0, known)
                return request
        request = protocol.read_request(body)
        if len(body) < _MOST_BYTES and (new := _settle(protocol, body, request, owner)):
            request.settled = new.settled
            self._known.insert(0, new)
            while len(self._known) > _MOST_HISTORIES or sum(len(one.body) for one in self._known) > _MOST_BYTES:
                self._known.pop()
        return request


def _read_the_rest(protocol: Protocol, body: bytes, known: _Known) -> Request | None:
    try:
        request = protocol.read_request(body[: known.start] + body[known.end :])
    except ApiError:
        return None  # the whole body gives the error its true place
    rest = request.messages[request.preamble :]
    if not rest or rest[0].role != "assistant":
        return None
    request.messages[request.preamble : request.preamble] = known.messages
    request.settled = known.settled
    return request


def _settle(protocol: Protocol, body: bytes, request: Request, owner: tuple[str, str]) -> _Known | None:
    """Cut the history where a turn of the model's begins, since nothing after that bears on how it is read."""
    history = request.messages[request.preamble :]
    cuts = range(len(history) - _UNSETTLED_MESSAGES, _LEAST_MESSAGES, -1)
    count = next((at for at in cuts if history[at].role == "assistant" and history[at - 1].role == "user"), None)
    if count is None:
        return None
    try:
        entries: list[Raw] = protocol.history_entries(body)
    except msgspec.DecodeError:
        return None
    if len(entries) != len(history):
        return None
    start, end = body.find(entries[0]), len(body)
    for entry in reversed(entries[count:]):
        end = body.rfind(entry, 0, end)
    known = _Known(owner, body, start, end, history[:count], Settled(count))
    # The proof that the places are right, and that nothing else came from this part, such as tools declared in it.
    again = _read_the_rest(protocol, body, known)
    if again is None or (again.messages, again.tools, again.hosted_tools) != (
        request.messages,
        request.tools,
        request.hosted_tools,
    ):
        return None
    return known
