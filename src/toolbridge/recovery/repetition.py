"""The reply stage that ends a reply whose text or reasoning has turned into exact repetition."""

import re

from toolbridge.conversation.errors import model_error
from toolbridge.conversation.events import Delta, Event, Failure, PartStart, Send
from toolbridge.conversation.parts import Reasoning, Text
from toolbridge.conversation.request import Request

PROSE_CHARACTERS = 8192  # this many in a row must be one passage, repeated
_CODE_CHARACTERS = 65536  # in a code block, where data may well repeat
_MIN_REPEATS = 4
_CHECK_EVERY = 2048  # characters
_ASKS_FOR_REPEATS = re.compile(r"\brepeat\b|\d\d[\d,]* times|重复|\d\d+ ?[遍次]", re.IGNORECASE)


class RepetitionGuard:
    """Fails a reply that keeps repeating itself.

    It comes after the lifter, so it never sees a call's arguments, which may well hold a repetitive file.
    """

    def __init__(self, send: Send, request: Request) -> None:
        self._send = send
        self._request = request
        self._index: int | None = None  # of the latest text or reasoning
        self._pieces: list[str] = []
        self._until_check = 0
        self._tail = ""
        self._fences = 0
        self._has_failed = False

    def send(self, event: Event) -> None:
        if self._has_failed:
            return
        if type(event) is Delta:
            if event.index == self._index:
                self._pieces.append(event.text)
                self._until_check -= len(event.text)
                if self._until_check <= 0 and self._is_repeating():
                    self._fail(event)
                    return
        elif type(event) is PartStart and type(event.part) in (Text, Reasoning):
            self._index, self._pieces, self._tail, self._fences = event.index, [], "", 0
            self._until_check = PROSE_CHARACTERS
        self._send(event)

    def _is_repeating(self) -> bool:
        text = self._tail + "".join(self._pieces)
        self._fences += text.count("```") - self._tail.count("```")
        self._tail, self._pieces, self._until_check = text[-_CODE_CHARACTERS:], [], _CHECK_EVERY
        return bool(_period(text, _CODE_CHARACTERS if self._fences % 2 else PROSE_CHARACTERS)) and not self._was_asked()

    def _was_asked(self) -> bool:
        last = self._request.messages[-1]
        return any(type(part) is Text and _ASKS_FOR_REPEATS.search(part.text) for part in last.parts)

    def _fail(self, delta: Delta) -> None:
        self._has_failed = True
        if (before := without_repeats(delta.text)) != delta.text:  # a reply that came all at once
            self._send(Delta(delta.index, before))
        self._send(Failure(model_error("repetition", "The model's reply kept repeating the same text.")))


def without_repeats(text: str) -> str:
    """Return the text up to where it begins to repeat, with the repeated passage once."""
    if not (period := _period(text, PROSE_CHARACTERS)):
        return text
    low, high = 0, len(text) - PROSE_CHARACTERS  # the repetition starts somewhere between these
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if text.startswith(text[middle + period :], middle) else (middle + 1, high)
    return text[: low + period]


def _period(text: str, length: int) -> int:
    """Return the length of the passage that the last `length` characters repeat, or 0 if they do not."""
    if len(text) < length:
        return 0
    tail = text[-length:]
    period = tail.find(tail[: length // 2], 1)
    return period if 0 < period <= length // _MIN_REPEATS and tail.startswith(tail[period:]) else 0
