"""The client's one reply, built from any number of upstream replies.

Each upstream reply starts with `begin`, and its events come through `send`. The builder gives the parts new indexes,
and passes on one Start in all. It never passes on an ending: whoever decides that the reply is over calls `finish` or
`fail`. A part is held until it is *released* to the client, and until then it can still be taken back:

- text and reasoning, until they have a visible character;
- a call, with `hold_calls`, until its reply is accepted or its arguments pass HELD_CHARACTERS;
- whatever follows a held call, so that the order stays, within the same limit;
- everything, for a client that does not stream.
"""

from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import (
    Delta,
    Event,
    Failure,
    Finish,
    PartEnd,
    PartStart,
    Reply,
    Send,
    Start,
    Unknown,
)
from toolbridge.conversation.parts import Native, Part, Reasoning, Text, ToolCall, with_streamed_text

HELD_CHARACTERS = 1024
_ABOUT_A_PART = (PartStart, Delta, PartEnd, Unknown)


class _Slot:
    """One part of the current upstream reply."""

    __slots__ = ("has_ended", "index", "is_dropped", "is_visible", "part", "pieces", "size")

    def __init__(self, part: Part) -> None:
        self.part = part
        self.index: int | None = None  # in the client's reply, once the part is released
        self.pieces: list[str] = []
        self.size = 0  # of what is held
        self.is_visible = self.has_ended = self.is_dropped = False


class ReplyBuilder:
    def __init__(self, client: Send | None = None) -> None:
        """`client` takes the events of a stream. Without it, the reply is only collected in `reply`."""
        self.reply = Reply()
        self.current = Reply()  # the current upstream reply, with all its parts and its own ending
        self.has_output = False  # some of the current upstream reply has reached the client
        self.is_committed = False  # some of any upstream reply has
        self.has_sent_call = False
        self.calls_only = False  # take nothing from an upstream reply but its calls, and the state that they need
        self.hidden_tool = ""  # a tool that the gateway runs itself, whose calls the client never sees
        self._client = client
        self._has_started = self._hold_calls = self._is_holding_call = False
        self._slots: dict[int, _Slot] = {}
        self._held: list[Event] = []

    @property
    def has_text(self) -> bool:
        """Whether the client's reply has any text so far."""
        return any(type(part) is Text for part in self.reply.parts)

    def begin(self, *, hold_calls: bool = False) -> None:
        """Start on a new upstream reply, and drop what is still held of the one before."""
        self.current, self._slots, self._held = Reply(), {}, []
        self._hold_calls = hold_calls
        self.has_output = self._is_holding_call = False

    def send(self, event: Event) -> None:
        if type(event) is Delta:
            slot = self._slots[event.index]
            slot.pieces.append(event.text)
            if slot.index is None:
                self._hold_delta(slot, event)
            elif self._client:
                self._client(event if slot.index == event.index else Delta(slot.index, event.text))
        elif self.current.ending is None:
            self.current.send(event)
            if type(event) is PartStart:
                self._start_part(event)
            elif type(event) is PartEnd:
                self._end_part(event)
            elif type(event) is Start:
                (self._emit if self.has_output else self._held.append)(event)
            elif type(event) is Unknown:
                is_released = self.has_output if event.index is None else self._slots[event.index].index is not None
                (self._emit if is_released else self._held.append)(event)

    def accept(self) -> None:
        """Release all that is held. A call that was cut short is dropped, since the client has not seen it."""
        if self._held:
            for slot in self._slots.values():
                if not slot.has_ended and slot.index is None and type(slot.part) is ToolCall:
                    slot.is_dropped = True
            self._release()

    def prepare_retry(self) -> None:
        """Keep the current reply's visible text and reasoning, and drop the rest, so that another can follow it."""
        for index, slot in self._slots.items():
            is_prose = isinstance(slot.part, Text | Reasoning)
            slot.is_dropped |= slot.index is None and (self.calls_only or not (is_prose and slot.is_visible))
            if is_prose and not slot.has_ended:
                self._end_part(PartEnd(index, with_streamed_text(slot.part, "".join(slot.pieces))))
        if any(not slot.is_dropped for slot in self._slots.values()):
            self._release()
        self.calls_only = False
        self.begin()

    def add(self, part: Text | Native) -> None:
        """Add a whole part that is not from the current upstream reply."""
        index = -1 - len(self._slots)
        self._start_part(PartStart(index, Text("") if isinstance(part, Text) else part))
        if isinstance(part, Text):
            self.send(Delta(index, part.text))
        self._end_part(PartEnd(index, part))

    def clear(self) -> None:
        """Forget everything, so that another model can answer. The reply must not be committed."""
        self.reply, self._has_started, self.calls_only = Reply(), False, False
        self.begin()

    def finish(self, ending: Finish) -> None:
        self.accept()
        for slot in self._slots.values():
            if not slot.has_ended and type(slot.part) is not ToolCall:
                raise RuntimeError("the reply finished with a part still open")
        self._emit(ending)

    def fail(self, error: ApiError) -> None:
        if not self.reply.ending:
            self._emit(Failure(error))

    def _start_part(self, event: PartStart) -> None:
        if event.index in self._slots:
            raise RuntimeError(f"part {event.index} started twice")
        slot = self._slots[event.index] = _Slot(event.part)
        self._held.append(event)
        if type(event.part) is ToolCall:
            if self.hidden_tool and event.part.name == self.hidden_tool:
                slot.is_dropped = True
                return
            self._is_holding_call = self._hold_calls
        if self._client and not (self._is_holding_call or self.calls_only) and type(event.part) in (ToolCall, Native):
            self._release()

    def _hold_delta(self, slot: _Slot, event: Delta) -> None:
        slot.is_visible = slot.is_visible or not event.text.isspace()
        if self._client is None:  # a whole reply is made of its PartEnds
            return
        self._held.append(event)
        slot.size += len(event.text)
        if self.calls_only and type(slot.part) is not ToolCall:
            return
        if slot.size > HELD_CHARACTERS if self._is_holding_call else slot.is_visible:
            self._release()

    def _end_part(self, event: PartEnd) -> None:
        slot = self._slots[event.index]
        if slot.has_ended:
            raise RuntimeError(f"part {event.index} ended twice")
        slot.part, slot.has_ended = event.part, True
        (self._held.append if slot.index is None else self._emit)(event)

    def _release(self) -> None:
        if self.calls_only:
            for slot in self._slots.values():
                slot.is_dropped |= slot.index is None and not _is_needed_by_call(slot.part)
        held, self._held, self._is_holding_call = self._held, [], False
        for event in held:
            self._emit(event)

    def _emit(self, event: Event) -> None:
        """Pass an event on, under its index in the client's reply."""
        if type(event) is Start and self._has_started:
            return
        if isinstance(event, _ABOUT_A_PART) and event.index is not None:
            slot = self._slots[event.index]
            if slot.is_dropped:
                return
            if slot.index is None:
                slot.index = len(self.reply.slots)
                self.has_output = self.is_committed = self._client is not None
                self.has_sent_call |= self.has_output and type(slot.part) is ToolCall
            if slot.index != event.index:
                event = replace(event, index=slot.index)
        self._has_started = True
        self.reply.send(event)
        if self._client:
            self._client(event)


def _is_needed_by_call(part: Part) -> bool:
    """Whether a part is a call, or reasoning state that must go back to the upstream with the call after it."""
    return type(part) is ToolCall or (type(part) is Reasoning and bool(part.state and part.state.data))
