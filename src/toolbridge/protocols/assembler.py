"""Builds well-formed events from whatever a reply reader finds, so that the grammar is kept in one place.

It also decides whether a tool call is whole. When a reader ends a call, the call is one of these:

- whole: a JSON object with members. It gets its PartEnd at once.
- broken: it has no name, or its JSON is not closed. It gets no PartEnd, and the reply cannot finish well.
- unconfirmed: its text cannot show whether it was cut. That is so for raw text and for no arguments, and for `{}`,
  which vLLM supplies for a call that was cut after its name. It gets its PartEnd when the model goes on to another
  part, or when the reply finishes without having been cut.
"""

import re

from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError, model_error
from toolbridge.conversation.events import (
    TRUNCATED,
    Delta,
    Event,
    Failure,
    Finish,
    FinishReason,
    PartEnd,
    PartStart,
    Start,
    Unknown,
    Usage,
)
from toolbridge.conversation.literals import to_json
from toolbridge.conversation.notes import NoteCode, Notes
from toolbridge.conversation.parts import Native, Part, Reasoning, ToolCall, with_streamed_text
from toolbridge.jsontext import Json, is_object, same_object
from toolbridge.quirks import Overrides

# What servers give as the finish reason when the context window is full, in any protocol.
WINDOW_FULL = ("model_context_window_exceeded", "model_length", "context_length_exceeded", "context_length")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+("|\\?\Z)', re.DOTALL)
_EMPTY_OBJECT = re.compile(r"\s*\{\s*\}\s*")


class UnreadableReply(Exception):
    """The upstream's reply breaks its protocol."""


class Draft:
    """A part that is being written. Its reader may change `part` until it ends."""

    __slots__ = ("closed", "index", "part", "pieces")

    def __init__(self, part: Part) -> None:
        self.part = part
        self.pieces: list[str] = []
        self.index: int | None = None  # given once there is something to show
        self.closed = False

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Assembler:
    """`native` says that the client speaks the upstream's protocol, and so can use what only that protocol has."""

    def __init__(self, notes: Notes, *, native: bool, output_limit: int | None = None) -> None:
        self.native = native
        self.output_limit = output_limit  # as it was sent
        self.notes = notes
        self.usage: Usage | None = None
        self.detected_quirks: Overrides = {}
        self.started = self.ended = False
        self.promised_call = False  # the finish reason said that there were tool calls, and none came
        self._events: list[Event] = []
        self._drafts: list[Draft] = []
        self._has_unknown = False
        self._count = 0
        self._last_whole_call = -1  # its index
        self._open: dict[Draft, None] = {}  # an ordered set, like the next one
        self._unconfirmed: dict[Draft, None] = {}
        self._broken: dict[Draft, str] = {}  # each with what is wrong
        # Deltas of one part that arrive in one read are joined, which saves work in every later stage.
        self._run: list[str] = []
        self._run_of: Draft | None = None

    @property
    def text(self) -> str | None:
        """The text of every part, whole or not; None if the reply had events that were not understood."""
        return None if self._has_unknown else "\n".join([draft.text for draft in self._drafts])

    @property
    def written(self) -> list[Part]:
        """Every part as the upstream has written it so far, whole or not."""
        return [with_streamed_text(draft.part, draft.text) for draft in self._drafts]

    @property
    def reached_limit(self) -> bool:
        """Whether the reply has as many tokens as it was allowed. Some servers give no other sign of a cut."""
        return self.usage is not None and self.usage.output == self.output_limit

    def take(self) -> list[Event]:
        self._end_run()
        events, self._events = self._events, []
        return events

    def start(self, extras: Json | None = None) -> None:
        if not self.started:
            self.started = True
            self._events.append(Start(self.usage, extras if self.native else None))

    def open(self, part: Part) -> Draft:
        draft = Draft(part)
        self._drafts.append(draft)
        self._open[draft] = None
        if isinstance(part, Native) and not self.native:
            self.notes.loss(
                NoteCode.REPLY_PART_DROPPED, f"the reply's `{part.kind}` has no form in the client's protocol"
            )
        elif isinstance(part, Native) or (isinstance(part, ToolCall) and part.name):
            self._show(draft)
        return draft

    def add(self, draft: Draft, text: str) -> None:
        if type(text) is not str:
            raise _not_text(text)
        if not text:
            return
        if draft.closed:
            if text.strip():
                raise UnreadableReply("a part went on after its end")
            return
        draft.pieces.append(text)
        if draft is self._run_of:
            self._run.append(text)
        elif draft.index is not None:
            self._end_run()
            self._run_of, self._run = draft, [text]
        elif not isinstance(draft.part, ToolCall) or draft.part.name:
            self._show(draft)

    def complete(self, draft: Draft, whole: str) -> None:
        """Take a part's text as the upstream has now stated it whole, and add what the deltas left out.

        If a call's deltas said something else, the whole text is the right one. The call is then abandoned, and starts
        again under a new index.
        """
        if type(whole) is not str:
            raise _not_text(whole)
        text = draft.text
        if whole.startswith(text) and not draft.closed:
            self.add(draft, whole[len(text) :])
        elif isinstance(draft.part, ToolCall) and self._is_contradicted(draft, draft.part, whole):
            self._restart(draft, whole)

    def end(self, draft: Draft) -> None:
        if not self._close(draft):
            return
        part = draft.part
        if isinstance(part, ToolCall):
            self._judge_call(draft, part)
            return
        if draft.index is None and isinstance(part, Reasoning) and part.state and part.state.data:  # state alone
            self._show(draft)
        if draft.index is not None:
            self._end(draft)

    def cut(self, draft: Draft) -> None:
        """End a call that the upstream says is not whole."""
        if self._close(draft) or draft in self._unconfirmed:
            self._unconfirmed.pop(draft, None)
            self._broken[draft] = "it is not complete"

    def put(self, part: Part, text: str = "") -> None:
        """Add a part that arrives all at once."""
        draft = self.open(part)
        self.add(draft, text)
        self.end(draft)

    def unknown(self, payload: Json, draft: Draft | None = None) -> None:
        self._has_unknown = True
        if not self.native:
            self.notes.loss(
                NoteCode.REPLY_EVENT_DROPPED, f"the event `{payload.get('type')}` has no form in the client's protocol"
            )
            return
        if draft is not None and draft.closed:
            return
        if draft is not None and draft.index is None:
            self._show(draft)
        self._emit(Unknown(payload, draft.index if draft else None))

    def check_overflow(self, said: object) -> None:
        """Fail the reply as an overflow if its finish reason says that the window is full, and it has no output."""
        if said in WINDOW_FULL and not any(draft.text.strip() for draft in self._drafts):
            message = f"The prompt does not fit the model's context window (finish reason `{said}`)."
            self.fail(ApiError("context_overflow", message))

    def finish(self, reason: FinishReason | None, stop_sequence: str | None = None, extras: Json | None = None) -> None:
        """End the reply. The reason is None if the stream ended without one, as when a proxy closes a broken stream."""
        for draft in list(self._open):
            self.end(draft)
        is_promised = reason == "tool_calls" and self._last_whole_call < 0
        is_in_doubt = self._unconfirmed or self._broken or is_promised
        if is_in_doubt and reason in ("stop", "tool_calls", None) and self.reached_limit:
            reason = "length"
        if is_in_doubt and reason not in TRUNCATED:
            if error := self._call_error(is_finished=reason is not None):
                self.fail(error)
                return
            self._confirm_calls()
            self.promised_call = is_promised and self._last_whole_call < 0
        # Later stages add and remove calls, so it is `Reply.send` that sets "tool_calls".
        reason = "stop" if reason is None or reason == "tool_calls" else reason
        self._emit(Finish(reason, self._final_usage(), stop_sequence, extras if self.native else None))
        self.ended = True

    def fail(self, error: ApiError) -> None:
        self._emit(Failure(error, self._final_usage()))
        self.ended = True

    def _judge_call(self, draft: Draft, call: ToolCall) -> None:
        if not call.name:
            if draft.pieces:
                self._broken[draft] = "it names no tool"
            return
        if draft.index is None:
            self._show(draft)
        text = draft.text
        if call.kind == "freeform" or _EMPTY_OBJECT.fullmatch(text):
            self._unconfirmed[draft] = None
        elif is_object(text):
            self._end(draft)
        elif _is_unclosed(text):
            self._broken[draft] = "its arguments are not valid JSON, since a string or a bracket is not closed"
        else:
            self._unconfirmed[draft] = None

    def _call_error(self, *, is_finished: bool) -> ApiError | None:
        if is_finished:
            problem = next(iter(self._broken.values()), None)
            return model_error("broken_call", f"The model's tool call cannot be run: {problem}.") if problem else None
        if self._broken or not all(is_object(draft.text) for draft in self._unconfirmed):
            return ApiError("server", "The upstream's reply ended in the middle of a tool call.")
        return None

    def _confirm_calls(self) -> None:
        for draft in self._unconfirmed:
            assert isinstance(draft.part, ToolCall) and draft.index is not None
            if draft.part.kind != "freeform" and not draft.text.strip():
                draft.pieces.append("{}")
                self._emit(Delta(draft.index, "{}"))
            self._end(draft)
        self._unconfirmed.clear()

    def _is_contradicted(self, draft: Draft, call: ToolCall, whole: str) -> bool:
        """Whether the whole text should replace the call's deltas. It cannot once this call or a later one is out."""
        if draft.index is None or draft.index <= self._last_whole_call or whole == draft.text or not whole.strip():
            return False
        if call.kind == "freeform":
            return whole.strip() != draft.text.strip()
        return is_object(whole) and not _EMPTY_OBJECT.fullmatch(whole) and not same_object(whole, draft.text)

    def _restart(self, draft: Draft, whole: str) -> None:
        self._end_run()
        self._broken.pop(draft, None)
        self._unconfirmed.pop(draft, None)
        self._has_unknown = True  # the stream spells out text that no part has now
        draft.pieces, draft.closed = [whole], False
        self._open[draft] = None
        self._announce(draft)

    def _close(self, draft: Draft) -> bool:
        was_open, draft.closed = not draft.closed, True
        self._open.pop(draft, None)
        return was_open

    def _final_usage(self) -> Usage | None:
        return self.usage if self.native or self.usage is None else replace(self.usage, extras=None)

    def _show(self, draft: Draft) -> None:
        self._confirm_calls()  # the model went on, so they were whole
        self._announce(draft)

    def _announce(self, draft: Draft) -> None:
        draft.index = self._count
        self._count += 1
        self._emit(PartStart(draft.index, self._for_client(draft.part)))
        self._run_of, self._run = draft, list(draft.pieces)

    def _end(self, draft: Draft) -> None:
        assert draft.index is not None
        if isinstance(draft.part, ToolCall):
            self._last_whole_call = max(self._last_whole_call, draft.index)
        self._emit(PartEnd(draft.index, with_streamed_text(self._for_client(draft.part), draft.text)))

    def _for_client(self, part: Part) -> Part:
        return replace(part) if self.native else replace(part, extras=None)

    def _emit(self, event: Event) -> None:
        if not self.ended:
            if not self.started:
                self.start()
            if self._run_of is not None:
                self._end_run()
            self._events.append(event)

    def _end_run(self) -> None:
        if (draft := self._run_of) is not None:
            if self._run and draft.index is not None and not self.ended:
                self._events.append(Delta(draft.index, "".join(self._run)))
            self._run_of = None


def _not_text(value: object) -> UnreadableReply:
    return UnreadableReply(f"expected text, got {type(value).__name__}")


def _is_unclosed(arguments: str) -> bool:
    """Whether the arguments begin as JSON, and leave a string or a bracket open."""
    if not arguments.lstrip().startswith(("{", "[", '"')):
        return False
    bare = _JSON_STRING.sub(lambda found: "s" if found[1] == '"' else "{", arguments)
    has_more_openers = bare.count("{") + bare.count("[") > bare.count("}") + bare.count("]")
    return has_more_openers and to_json(arguments) is None  # the count is wrong for Python's quotes
