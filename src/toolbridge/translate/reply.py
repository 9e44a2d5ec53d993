"""The stages of a reply: read, stop, lift, repair, label, unmask, watch for repetition, and build."""

from functools import partial

from msgspec.structs import replace

from toolbridge import sse
from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Delta, Event, Failure, Finish, PartEnd, PartStart, Send, Start, Usage
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Part, Text, ToolCall, text_of
from toolbridge.conversation.tokens import estimate_reply
from toolbridge.dialects.detect import fenced_call, is_plain
from toolbridge.dialects.echoes import quotable_texts
from toolbridge.dialects.lifter import Lifter
from toolbridge.jsontext import plain
from toolbridge.protocols import responses
from toolbridge.protocols.assembler import Assembler
from toolbridge.protocols.decoder import ReplyDecoder
from toolbridge.protocols.responses.compaction import Compactor
from toolbridge.quirks import Overrides
from toolbridge.recovery import may_ask_again
from toolbridge.recovery.repetition import PROSE_CHARACTERS, RepetitionGuard
from toolbridge.repair.arguments import ArgumentRepair
from toolbridge.repair.labels import Labeller
from toolbridge.repair.stops import StopSequences
from toolbridge.secrets.restore import Restorer
from toolbridge.translate.endings import checked, completed_usage
from toolbridge.translate.reply_builder import HELD_CHARACTERS, ReplyBuilder
from toolbridge.translate.request import Prepared

_ONE_PART = (Start, PartStart, Delta, PartEnd, Finish)


class ReplyPath:
    """Takes an upstream's bytes, and passes their events through each stage to the builder of the client's reply.

    No stage refers to the one before it. With no cycle, a long history is freed as soon as its reply is over.
    """

    def __init__(self, prepared: Prepared, builder: ReplyBuilder, limit: int = sse.MAX_EVENT_BYTES) -> None:
        context, request, target = prepared.context, prepared.request, prepared.target
        quirks, may_call = target.quirks, not request.tool_choice or request.tool_choice.mode != "none"
        self._recovery = target.recovery and may_ask_again(request)
        builder.begin(hold_calls=self._recovery)
        self.reply = builder.current
        self.prepared = prepared
        self._builder = builder
        self._offered = prepared.repaired.offered if may_call else {}
        self._parser = (
            "hermes" if quirks.tool_call_parser == "off" and quirks.prompted_tools else quirks.tool_call_parser
        )
        self._assembler = Assembler(
            context.notes, native=context.native, output_limit=prepared.fields.get(quirks.max_tokens_field)
        )
        self._decoder = ReplyDecoder(target.protocol, self._assembler, limit)
        self._head: Send | None = None  # the first stage, once the first events have come
        self._lifter: Lifter | None = None
        self._stops: StopSequences | None = None

    @property
    def answer(self) -> str:
        """The reply's text, as the client gets it."""
        return plain(text_of(self.reply.parts, ""))

    @property
    def withheld(self) -> str:
        """The markup of a call that could not be lifted, and was kept out of the text."""
        return self._lifter.withheld if self._lifter else ""

    @property
    def promised_call(self) -> bool:
        """Whether the finish reason said that there was a call, and none came."""
        return self._assembler.promised_call

    @property
    def has_lifted_call(self) -> bool:
        return any(note.code == NoteCode.CALL_LIFTED for note in self.prepared.context.notes)

    @property
    def written(self) -> list[Part]:
        """The parts as the upstream wrote them, whole or not, before anything was lifted or repaired."""
        return self._assembler.written

    @property
    def usage(self) -> Usage:
        """What the reply has cost so far. The counts that an interrupted reply never gave are estimated."""
        ending = self.reply.ending
        usage = (ending and ending.usage) or self._assembler.usage
        if not isinstance(ending, Finish) and usage and usage.output <= 1 and (output := estimate_reply(self.written)):
            usage = replace(usage, output=output, estimated=True)
        return usage if usage and usage.input else completed_usage(usage, self.written, self.prepared)

    @property
    def text(self) -> str | None:
        """The text that both streams deliver in pieces, for redaction. None if they may hold other text too."""
        is_read_to_its_end = isinstance(self.reply.ending, Finish) and self._assembler.ended
        return self._assembler.text if is_read_to_its_end and not self.prepared.secrets else None

    def fenced_call(self) -> ToolCall | None:
        """Return the call, if the reply's text is nothing but one call in a code fence."""
        if self._parser == "off":
            return None
        return fenced_call(self.answer, self._offered, results=partial(quotable_texts, self.prepared.request.messages))

    def with_only(self, call: ToolCall, builder: ReplyBuilder) -> ReplyPath:
        """Return a finished path whose reply, in place of this one's, is just this call."""
        path, opening = ReplyPath(self.prepared, builder), PartStart(0, replace(call, arguments=""))
        self.prepared.context.notes.repair(NoteCode.CALL_LIFTED, f"{call.name} (code fence)")
        path._send([Start(), opening, Delta(0, call.arguments), PartEnd(0, call), Finish("stop", self.usage)])
        return path

    def feed(self, chunk: bytes) -> None:
        self._send(self._decoder.feed(chunk))
        if self._stops and self._stops.hit is not None and not self.reply.ending:
            self._send([Finish("stop")])

    def close(self) -> None:
        if not self.reply.ending:
            self._send(self._decoder.close())

    def fail(self, error: ApiError) -> None:
        """End a reply that cannot be read to its end. One that the upstream had already finished still counts."""
        if not self.reply.ending:
            events = self._decoder.close()
            self._send([Failure(error, event.usage) if isinstance(event, Failure) else event for event in events])

    def _send(self, events: list[Event]) -> None:
        if not events:
            return
        if (head := self._head) is None:
            head = self._head = self._builder.send if self._is_plain_answer(events) else self._stages()
        for event in events:
            head(event)
        reply = self.reply
        if type(reply.ending) is Finish:
            reply.ending = checked(reply.ending, reply.parts, self.prepared)

    def _is_plain_answer(self, events: list[Event]) -> bool:
        """Whether the events are a whole reply of one text that no stage would change, so that none is needed."""
        if (
            tuple(map(type, events)) != _ONE_PART
            or type(end := events[-2]) is not PartEnd
            or type(end.part) is not Text
        ):
            return False
        prepared, request = self.prepared, self.prepared.request
        if request.stop or request.compact or prepared.secrets or prepared.target.quirks.starts_in_reasoning:
            return False
        text = end.part.text
        return 0 < len(text) < PROSE_CHARACTERS and (
            self._parser == "off" or is_plain(text, self._parser, self._offered)
        )

    def _stages(self) -> Send:
        """Chain the stages that the request calls for, from the last to the first, and return the first."""
        prepared, recovery = self.prepared, self._recovery
        context, request, notes = prepared.context, prepared.request, prepared.context.notes
        head: Send = self._builder.send
        if request.compact:
            head = Compactor(head).send
        if recovery:
            head = RepetitionGuard(head, request).send
        if prepared.secrets:
            head = Restorer(head, prepared.secrets).send
        head = Labeller(head, prepared.repaired, context).send
        if offered := prepared.repaired.offered:
            hold = HELD_CHARACTERS if recovery else 0
            whole_numbers = request.protocol == responses.NAME  # Codex declares `number`, and then reads integers
            head = ArgumentRepair(head, offered=offered, notes=notes, hold=hold, whole_numbers=whole_numbers).send
        if self._parser != "off":
            self._lifter = Lifter(
                head,
                parser=self._parser,
                offered=self._offered,
                results=partial(quotable_texts, request.messages),
                starts_in_reasoning=prepared.target.quirks.starts_in_reasoning,
                notes=notes,
                recovery=recovery,
                json_output=request.output_format is not None,
            )
            head = self._lifter.send
        # The upstream's own protocol is trusted with the sequences that it was sent.
        if request.stop and not (context.native and prepared.repaired.request.stop == request.stop):
            self._stops = StopSequences(head, request.stop)
            head = self._stops.send
        return head

    def detected_quirks(self) -> Overrides:
        """Return the quirks that this reply shows its upstream to have."""
        quirks = self._assembler.detected_quirks
        for note in self.prepared.context.notes:
            if note.code in (NoteCode.ORPHAN_THINK_CLOSER, NoteCode.THINK_CLOSER_MISSING):
                quirks["starts_in_reasoning"] = note.code == NoteCode.ORPHAN_THINK_CLOSER
        return quirks
