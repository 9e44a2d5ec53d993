"""A reply, as the events of a stream. A whole reply is a fold over the same events.

    Start?  (PartStart | Delta | PartEnd | Unknown)*  (Finish | Failure)

An index names one part of the reply; it means nothing else, and parts are in the order in which they start. Parts may
overlap. A part's deltas add up to the text or arguments in its PartEnd. Every part ends before Finish, except a call
that was cut short: a call without a PartEnd must never be run. Nothing follows Finish or Failure.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct, field

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.parts import Part
from toolbridge.jsontext import Json

# "paused" is a hosted tool's turn that the client should send back to have it continued.
FinishReason: TypeAlias = Literal["stop", "tool_calls", "length", "filtered", "paused"]


class Usage(Struct):
    """Token counts. The first four do not overlap; `reasoning` is a share of `output`."""

    fresh_input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    estimated: bool = False
    extras: Json | None = None

    @property
    def input(self) -> int:
        return self.fresh_input + self.cache_read + self.cache_write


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


Event: TypeAlias = Start | PartStart | Delta | PartEnd | Unknown | Finish | Failure
# A stage of the reply's path takes events through its own `send` and passes them to the next stage's.
Send: TypeAlias = Callable[[Event], None]


class Reply(Struct):
    """The fold: what a stream of events comes to."""

    start: Start = field(default_factory=Start)
    ending: Finish | Failure | None = None
    slots: dict[int, Part | None] = field(default_factory=dict)

    @property
    def parts(self) -> list[Part]:
        """The parts that ended, in the order in which they started."""
        return [part for part in self.slots.values() if part is not None]

    def send(self, event: Event) -> None:
        match event:
            case PartStart():
                self.slots[event.index] = None
            case PartEnd():
                self.slots[event.index] = event.part
            case Start():
                self.start = event
            case Finish() | Failure():
                self.ending = event
