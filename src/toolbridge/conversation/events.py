"""A reply, as the events of a stream. A reply that is not streamed is collected from the same events.

    Start?  (PartStart | Delta | PartEnd | Unknown)*  (Finish | Failure)

An index names one part of the reply; it means nothing else, and parts are in the order in which they start. Parts may
overlap. A part's deltas add up to the text or arguments in its PartEnd. Every part ends before Finish, except a call
that was cut short or abandoned: a call without a PartEnd must never be run. Nothing follows Finish or Failure.
"""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.parts import Part, ToolCall
from toolbridge.jsontext import Json

# "paused" is a hosted tool's turn that the client should send back to have it continued.
type FinishReason = Literal["stop", "tool_calls", "length", "filtered", "paused"]
TRUNCATED = ("length", "filtered")  # the reasons of a reply that was cut short
_BILLED_COUNTS = ("fresh_input", "cache_read", "cache_write", "cache_write_hour", "output")


class Usage(Struct):
    """Token counts. The first four do not overlap; `reasoning` is a share of `output`."""

    fresh_input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    estimated: bool = False
    extras: Json | None = None
    cache_write_hour: int = 0  # the share of `cache_write` that is kept for an hour, and costs more
    cost: float | None = None  # in dollars, if the vendor stated it
    # The requests that the vendor made for this reply, if there were several. The counts above measure the context,
    # and leave out a server-side compaction; these are what is billed.
    iterations: tuple[Usage, ...] = ()

    @property
    def input(self) -> int:
        return self.fresh_input + self.cache_read + self.cache_write

    @property
    def billed(self) -> Usage:
        """The counts that the vendor bills for."""
        if not self.iterations:
            return self
        totals: Json = {name: sum(getattr(usage, name) for usage in self.iterations) for name in _BILLED_COUNTS}
        return replace(self, **totals, iterations=())


def token_count(stated: Any) -> int:
    """A count as an upstream stated it. One that is absent or below zero is zero."""
    return max(int(stated), 0) if stated else 0


class Start(Struct, gc=False):
    usage: Usage | None = None
    extras: Json | None = None


class PartStart(Struct, gc=False):
    index: int
    part: Part  # with no text or arguments yet


class Delta(Struct, gc=False):
    index: int
    text: str


class PartEnd(Struct, gc=False):
    index: int
    part: Part


class Unknown(Struct, gc=False):
    """An event, or the part of one, that only a client of the upstream's protocol can use."""

    payload: Json
    index: int | None = None  # the part that it is about


class Finish(Struct, gc=False):
    reason: FinishReason
    usage: Usage | None = None
    stop_sequence: str | None = None
    extras: Json | None = None


class Failure(Struct):
    error: ApiError
    usage: Usage | None = None


type Event = Start | PartStart | Delta | PartEnd | Unknown | Finish | Failure
# A stage of the reply's path takes events through its own `send` and passes them to the next stage's.
type Send = Callable[[Event], None]


class Reply(Struct):
    """A whole reply, collected from its events."""

    start: Start = field(default_factory=Start)
    ending: Finish | Failure | None = None
    slots: dict[int, Part | None] = field(default_factory=dict)

    @property
    def parts(self) -> list[Part]:
        """The parts that ended, in the order in which they started."""
        return [*filter(None, self.slots.values())]

    @property
    def has_calls(self) -> bool:
        return ToolCall in map(type, self.slots.values())

    def send(self, event: Event) -> None:
        """Add an event. A Finish that follows a call is changed, in place, from "stop" to "tool_calls"."""
        if type(event) is PartStart:
            self.slots[event.index] = None
        elif type(event) is PartEnd:
            self.slots[event.index] = event.part
        elif type(event) is Start:
            self.start = event
        elif type(event) is Finish:
            if event.reason == "stop" and self.has_calls:
                event.reason = "tool_calls"
            self.ending = event
        elif type(event) is Failure:
            self.ending = event
