"""Finds calls and reasoning in a model's text, in one pass and as it arrives.

The scanner reads prose up to a marker. At an opener it runs a dialect's grammar, which reports to a `Call` (call.py
has that object's states), and both write to an `Output`. Between markers the text is in one of these sections:

    START      Nothing visible has been read. Only here does a think tag open reasoning.
    THINKING   Inside think tags. Their closer leads to ANSWER.
    ASSUMED    Like THINKING, but the opening tag is assumed to be in the prompt. If no closer comes, it was the answer.
    ANSWER     Plain prose, or reasoning that the server has already set apart.
    MESSAGES   The reply is a series of messages whose headers say what each is. A header leads here from any section.
"""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto

from toolbridge.conversation.errors import ApiError, model_error
from toolbridge.conversation.events import Send
from toolbridge.conversation.notes import NoteCode, Notes
from toolbridge.conversation.parts import Text
from toolbridge.conversation.request import Tool
from toolbridge.dialects import bare
from toolbridge.dialects.attempts import ends_like_a_call, names_a_tool, starts_like_a_call
from toolbridge.dialects.call import BARE, Call
from toolbridge.dialects.context import ReplyContext
from toolbridge.dialects.grammar import JSON_CALL_STARTS
from toolbridge.dialects.lexicon import Choices, Lexicon, lexicon
from toolbridge.dialects.output import Output, Prose
from toolbridge.dialects.quoting import Quoting
from toolbridge.dialects.think_tags import THINK_CLOSERS, THINK_TAGS
from toolbridge.jsonstream import Cursor, Malformed, Reading

MAX_HELD = 8 * 1024 * 1024  # characters
_TAG_SUFFIX = re.compile(r"[\w-]*")
_REST_OF_INLINE_CODE = re.compile(r"[^`\n]{0,200}")
_PLAIN_TEXT = Text("")


class _Section(Enum):
    START = auto()
    THINKING = auto()
    ASSUMED = auto()
    ANSWER = auto()
    MESSAGES = auto()


START, THINKING, ASSUMED, ANSWER, MESSAGES = _Section


def begins_plainly(text: str, known: Lexicon, offered: dict[str, Tool]) -> bool:
    """Whether an answer's first character rules out all that counts only at the start: reasoning and bare calls."""
    first = text[0]
    return not (first.isspace() or first in known.start_characters or bare.starts(first, offered))


class Scanner:
    """Feed it a reply's text, then close it. It sends the events of Text, Reasoning and ToolCall parts."""

    def __init__(
        self,
        send: Send,
        offered: dict[str, Tool],
        *,
        parser: str = "auto",
        results: Callable[[], Iterable[str]] = tuple,
        starts_in_reasoning: bool = False,
        notes: Notes | None = None,
        recovery: bool = False,
    ) -> None:
        self._reply = ReplyContext(send, offered, results, notes or Notes(), recovery=recovery)
        self._part = PartScanner(self._reply, lexicon(parser), _PLAIN_TEXT, starts_in_reasoning=starts_in_reasoning)
        self.feed: Callable[[str], None] = self._part.feed

    def close(self, *, finished: bool = True) -> None:
        """End the text. `finished` is false if the model was stopped, as by the token limit."""
        self._part.close(_PLAIN_TEXT, finished=finished)
        self._reply.calls.end()

    @property
    def error(self) -> str:
        """Why a call was started and never ended, or ""."""
        return str(self._reply.calls.error or "")


class PartScanner:
    """Scans one text or reasoning part of an upstream's reply."""

    def __init__(self, reply: ReplyContext, known: Lexicon, part: Prose, *, starts_in_reasoning: bool) -> None:
        self.output = Output(reply, part)
        self.is_overfull = False  # too much is held back, so there is no use in feeding it more
        self._reply = reply
        self._lexicon = known
        self._starts_in_reasoning = starts_in_reasoning
        self._section = ANSWER if self.output.is_native_reasoning or reply.answered else START
        reply.reasoned |= self._section is ANSWER
        self._closers: tuple[str, ...] = ()  # the markers that end the section
        self._quoting = Quoting() if self.output.is_native_reasoning else reply.quoting
        self._may_start_marker = known.markers.first_character.search
        self._idle = self._section is ANSWER  # in prose, with nothing unread
        self._held = 0
        self._reader: Reading[None] | None = None  # most replies are plain text, and never need one

    @property
    def is_decided(self) -> bool:
        """Whether the text so far means the same however the reply goes on."""
        return self._idle and self.output.is_decided and self._section is not ASSUMED

    def feed(self, text: str) -> None:
        output = self.output
        if self._idle and not (self._may_start_marker(text) and self._lexicon.markers.touch(text)):
            self._quoting.prose.append(text)
            output.write(text)
            return
        if not text or self.is_overfull:
            return
        if self._reader is None:
            may_be_plain = self._section is START and not self._starts_in_reasoning
            if may_be_plain and begins_plainly(text, self._lexicon, self._reply.offered):
                self._section, self._idle = ANSWER, True
                self.feed(text)
                return
            self._cursor = Cursor()
            self._call = Call(self._cursor, output, self._reply)
            self._reader, self._idle = self._read(), False
        output.has_sent = False
        shortcut = self._cursor.shortcut
        if shortcut and not shortcut[0].search(text):
            if not self._call.is_live:
                self._cursor.record(text)
            shortcut[1](text)
        else:
            self._cursor.feed(text)
            next(self._reader, None)
        self._held = 0 if output.has_sent else self._held + len(text)
        if self._held > MAX_HELD:
            self.is_overfull, self._idle = True, False
            message = f"The model wrote more than {MAX_HELD} characters of markup that could not be passed on."
            self._reply.calls.fail(ApiError("server", message))

    def close(self, ending: Prose | None, *, finished: bool) -> None:
        """End the text. `ending` is the upstream's part, or None if that never ended."""
        if self._reader:
            self._call.end_input(finished=finished)
            if not self.is_overfull:
                next(self._reader, None)
            self._reader.close()
            self._call.release()
        if self._section is ASSUMED and finished:
            self.output.repeat_as_answer()
        self.output.close(ending, finished=finished and not self._reply.calls.error)

    # Prose

    def _read(self) -> Reading[None]:
        cursor = self._cursor
        if self._section is START:
            yield from self._start()
        while True:
            marker = self._lexicon.markers.find(cursor, self._prose)
            cursor.drain()
            if marker:
                yield from self._marker(marker)
            elif cursor.ended:
                return
            else:
                self._idle = cursor.position == len(cursor.text)
                yield
                self._idle = False

    def _prose(self, text: str) -> None:
        if text:
            self._quoting.prose.append(text)
            self.output.write(text)

    def _pass(self, marker: str) -> None:
        self._prose(self._cursor.advance(self._cursor.position + len(marker)))

    def _start(self) -> Reading[None]:
        cursor = self._cursor
        self._prose((yield from cursor.blank()))
        cursor.drain()
        start = yield from self._lexicon.markers.peek(cursor)
        if start in THINK_TAGS:
            yield from self._enter(THINKING, start, (THINK_TAGS[start],))
            return
        if start in THINK_CLOSERS:
            yield from self._enter(ANSWER, start)
        elif self._starts_in_reasoning:
            self._section, self._closers = ASSUMED, THINK_CLOSERS
            self.output.switch(thinking=True)
            return
        self._section = ANSWER
        yield from self._answer_start()

    def _enter(self, section: _Section, tag: str, closers: tuple[str, ...] = ()) -> Reading[None]:
        """Read a tag that starts a section."""
        cursor = self._cursor
        cursor.position += len(tag)
        if tag.endswith(":"):
            yield from cursor.run(_TAG_SUFFIX)
            yield from cursor.take(">")
        cursor.drain()
        self._section, self._closers, self._reply.reasoned = section, closers, True
        self._quoting.reset()
        self.output.switch(thinking=section is THINKING)

    def _last_character(self) -> str:
        """The character before the marker that is next, or a newline at the start."""
        prose = self._quoting.prose
        return next((piece[-1] for piece in reversed(prose) if piece), "\n")

    def _marker(self, marker: str) -> Reading[None]:
        quoted = self._quoting.is_quoted()
        if marker in self._closers:
            if quoted and (self._quoting.in_fence or (yield from self._inline_code_closes())):
                self._pass(marker)
            elif self._section is MESSAGES:
                yield from self._enter(MESSAGES, marker, self._closers)
            else:
                yield from self._enter(ANSWER, marker)
                yield from self._answer_start()
        elif marker not in self._lexicon.openers:
            if marker in THINK_CLOSERS and not (self._reply.reasoned or quoted or self._last_character() == " "):
                self._reply.notes.warning(NoteCode.ORPHAN_THINK_CLOSER, f"{marker} came with no opening tag")
            self._reply.reasoned |= marker in THINK_TAGS
            self._pass(marker)
        elif quoted:
            self._reply.notes.warning(NoteCode.MARKUP_NOT_LIFTED, "the markup is quoted")
            self._pass(marker)
        else:
            yield from self._markup(marker)

    def _inline_code_closes(self) -> Reading[bool]:
        """Whether a backtick follows on this line. A stray one must not hide the end of reasoning, and the answer."""
        cursor = self._cursor
        while True:
            found = _REST_OF_INLINE_CODE.match(cursor.text, cursor.position)
            if found and (found.end() < len(cursor.text) or cursor.ended):
                return cursor.text.startswith("`", found.end())
            yield

    def _answer_start(self) -> Reading[None]:
        """Read the calls that count only at the start of an answer."""
        cursor, known = self._cursor, self._lexicon
        self._prose((yield from cursor.blank()))
        cursor.drain()
        if (yield from known.markers.peek(cursor)):
            return
        if start := (yield from cursor.peek(*known.beginnings)):
            yield from self._calls(start, known.beginnings[start])
        elif self._reply.lifts_bare_calls:
            starts = bare.starts((yield from cursor.char()), self._reply.offered)
            if (yield from cursor.peek(*starts)):
                yield from self._calls(BARE, [("bare", bare.bare_calls)])

    # Markup

    def _markup(self, opener: str) -> Reading[None]:
        """Read calls that follow one another, and the wrappers around them."""
        cursor, known, family = self._cursor, self._lexicon, ""
        while opener:
            self._call.starts_here()
            cursor.position += len(opener)
            yield from cursor.blank()
            if opener in known.wrappers and (inner := (yield from known.openers.peek(cursor))):
                opener, family = inner, known.wrappers[opener]
                continue
            choices = sorted(known.grammars.get(opener, []), key=lambda choice: choice[0] != family)
            if not (yield from self._calls(opener, choices)):
                return
            # Hermes 2 Pro often leaves out the opener of a later call.
            while self._call.dialect == "hermes" and (yield from cursor.peek(*JSON_CALL_STARTS)):
                if not (yield from self._calls(opener, choices)):
                    return
            opener = yield from known.openers.peek(cursor)

    def _calls(self, opener: str, choices: Choices) -> Reading[bool]:
        """Read what an opener starts, and the closers after that. Returns whether it was a well-formed call."""
        cursor, call = self._cursor, self._call
        call.begin(opener)
        if problem := (yield from self._run_grammars(choices)):
            yield from self._malformed(problem)
            return False
        self._quoting.reset()
        if call.was_header:
            self._section, self._closers, self._reply.reasoned = MESSAGES, self._lexicon.message_ends, True
            return False
        while True:
            call.flush()
            self._prose((yield from cursor.blank()))
            cursor.drain()
            if not (closer := (yield from self._lexicon.closers.peek(cursor))):
                return True
            cursor.position += len(closer)

    def _run_grammars(self, choices: Choices) -> Reading[str]:
        """Try each grammar until one reads something. Returns what is wrong with the markup, or ""."""
        cursor, call = self._cursor, self._call
        start, problem = cursor.offset, "no call follows"
        for call.dialect, grammar in choices:
            try:
                yield from grammar(cursor, call)
                return ""
            except Malformed as error:
                problem = str(error)
                if cursor.offset > start:
                    break
        return problem

    def _malformed(self, problem: str) -> Reading[None]:
        cursor, call = self._cursor, self._call
        was_open, is_unclosed = call.is_open, cursor.ended
        markup = call.abandon()
        if call.is_bare or (call.opener in self._lexicon.beginnings and not was_open):
            self.output.release_held()
            self._prose(markup or "")
            return
        self._reply.notes.warning(NoteCode.MARKUP_NOT_LIFTED, f"the markup is malformed or cut short ({problem})")
        is_known = was_open and call.tool.name in self._reply.offered
        subject = f"The call to {call.tool.name}" if is_known else "The tool call"
        problem = "it is not closed" if is_unclosed else problem
        error = model_error("broken_call", f"{subject} cannot be run: {problem}.")
        if markup is None:
            self._reply.calls.fail(error)
            yield from cursor.rest(lambda _: cursor.drain())
        elif self._reply.offered and not self.output.thinking and (was_open or (yield from self._is_attempt(markup))):
            yield from self._after_attempt(markup, error, is_unclosed=is_unclosed)
        elif was_open:
            self.output.write(markup)  # backticks inside a call quote nothing
        else:
            self._prose(markup)

    def _is_attempt(self, markup: str) -> Reading[bool]:
        _, opener, body = markup.partition(self._call.opener)
        following = yield from self._cursor.char()
        starts_line = self._last_character() == "\n"
        return starts_like_a_call(body if opener else markup, following, self._reply.offered, starts_line=starts_line)

    def _after_attempt(self, markup: str, error: ApiError, *, is_unclosed: bool) -> Reading[None]:
        """Read the rest of the text after a broken call. Nothing in it is lifted, since it may be inside a value."""
        cursor, reply, pieces = self._cursor, self._reply, [markup]
        if not reply.recovery:
            self._prose(markup)
        sink = pieces.append if reply.recovery else self._prose
        yield from cursor.rest(lambda _: sink(cursor.drain()))
        if not reply.recovery:
            return
        text = "".join(pieces)
        was_meant = not reply.answered or names_a_tool(text, reply.offered)
        is_last = is_unclosed or ends_like_a_call(text)
        if was_meant and is_last and not reply.sources.repeat(text, self._call.opener):
            self.output.hold_failure(text, error)
        else:
            self._prose(text)
