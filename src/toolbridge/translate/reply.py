"""The way of a reply: read, stop, lift, repair, label, unmask, and on to the client's writer."""

from collections.abc import Iterator

from toolbridge import sse
from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Delta, Event, Failure, Finish, PartStart, Reply, Send, Usage
from toolbridge.conversation.parts import Part, Reasoning, Text, ToolCall, ToolResult
from toolbridge.conversation.tokens import estimate_reply, estimate_request
from toolbridge.dialects.lifter import Lifter
from toolbridge.firewall.restore import Restorer
from toolbridge.protocols.assembler import Assembler
from toolbridge.protocols.decoder import ReplyDecoder
from toolbridge.protocols.responses.compaction import Compactor
from toolbridge.quirks import Overrides
from toolbridge.quirks.presets import FAMILIES
from toolbridge.repair.arguments import ArgumentRepair
from toolbridge.repair.labels import Labeller
from toolbridge.repair.stops import StopSequences
from toolbridge.translate.request import Prepared


class ReplyPath:
    """Takes an upstream's bytes, folds the events into `reply`, and passes them to `send` if the client streams.

    Nothing is passed on before the first part, so until `has_output` the request may be tried again with the same
    writer. A failure is never passed on: it is left in `reply.ending`, for the caller to report or recover from.
    """

    def __init__(self, prepared: Prepared, send: Send | None, limit: int = sse.MAX_EVENT_BYTES) -> None:
        self.reply = Reply()
        self.has_output = False
        self._prepared = prepared
        self._client = send
        self._held: list[Event] = []
        crossing, request, quirks = prepared.crossing, prepared.request, prepared.target.quirks
        notes, offered = crossing.notes, prepared.repaired.offered
        self._assembler = Assembler(
            notes, native=crossing.native, output_limit=prepared.fields.get(quirks.max_tokens_field)
        )
        self._decoder = ReplyDecoder(prepared.target.protocol, self._assembler, limit)

        head: Send = self._deliver
        if request.compact:
            head = Compactor(head).send
        if prepared.secrets:
            head = Restorer(head, prepared.secrets).send
        head = Labeller(head, prepared.repaired, crossing).send
        if offered:
            head = ArgumentRepair(head, offered=offered, notes=notes).send
        if quirks.tool_call_parser != "off":
            may_call = not request.tool_choice or request.tool_choice.mode != "none"
            head = Lifter(
                head,
                parser=quirks.tool_call_parser,
                offered=offered if may_call else {},
                results=lambda: _result_texts([part for message in request.messages for part in message.parts]),
                starts_in_reasoning=quirks.starts_in_reasoning,
                notes=notes,
            ).send
        # The upstream's own protocol is trusted with the sequences that it was sent.
        is_trusted = not request.stop or (crossing.native and prepared.repaired.request.stop == request.stop)
        self._stops = None if is_trusted else StopSequences(head, request.stop)
        self._head = self._stops.send if self._stops else head

    def feed(self, chunk: bytes) -> None:
        head = self._head
        for event in self._decoder.feed(chunk):
            head(event)
        if self._stops and self._stops.hit is not None and not self.reply.ending:
            head(Finish("stop"))

    def close(self) -> None:
        if not self.reply.ending:
            for event in self._decoder.close():
                self._head(event)

    def fail(self, error: ApiError) -> None:
        """The reply cannot be read to its end. One that the upstream had already finished still counts."""
        if not self.reply.ending:
            for event in self._decoder.close():
                self._head(Failure(error, event.usage) if isinstance(event, Failure) else event)

    def lessons(self) -> Overrides:
        """The quirks that this reply gave away."""
        lessons = self._assembler.lessons
        for note in self._prepared.crossing.notes:
            if note.code in ("orphan_think_closer", "think_closer_missing"):
                lessons["starts_in_reasoning"] = note.code == "orphan_think_closer"
            elif note.code == "call_lifted":
                lessons |= FAMILIES.get(note.detail.rpartition("(")[2].rstrip(")"), {})
        return lessons

    def _deliver(self, event: Event) -> None:
        if type(event) is not Delta:
            if self.reply.ending:
                return
            if isinstance(event, Finish):
                event = self._checked(event)
            self.reply.send(event)
        if self._client is None or type(event) is Failure:
            return
        if self.has_output:
            self._client(event)
        else:
            self._held.append(event)
            if isinstance(event, PartStart | Finish):
                self.has_output = True
                for held in self._held:
                    self._client(held)

    def _checked(self, finish: Finish) -> Finish | Failure:
        parts = self.reply.parts
        if finish.usage is None or not finish.usage.input + finish.usage.output:
            # Agents go by these counts to know when to compact.
            sent = estimate_request(self._prepared.repaired.request)
            finish.usage = Usage(fresh_input=sent, output=estimate_reply(parts), estimated=True)
        if finish.reason == "stop" and any(isinstance(part, ToolCall) for part in parts):
            finish.reason = "tool_calls"
        crossing = self._prepared.crossing
        may_be_empty = self._prepared.request.stop or (crossing.native and crossing.quirks.empty_replies)
        if finish.reason == "stop" and not may_be_empty and all(isinstance(part, Reasoning) for part in parts):
            what = "reasoning, but no answer and no tool call" if parts else "nothing"
            return Failure(ApiError("server", f"The model's reply holds {what}.", code="empty_reply"), finish.usage)
        return finish


def _result_texts(parts: list[Part]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, ToolResult):
            yield "".join(entry.text for entry in part.content if isinstance(entry, Text))
