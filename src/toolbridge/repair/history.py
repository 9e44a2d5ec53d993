"""Repairing a history so that the strictest upstream accepts it.

One system prompt leads. An assistant turn is one message, and one user message with a result for each of its calls
follows at once. What a message becomes depends only on its own turn and those before, so a longer history only appends.
"""

from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Media, Native, Part, Reasoning, Text, ToolCall, ToolResult
from toolbridge.conversation.request import Message, Role, count_system_messages
from toolbridge.jsontext import Json, as_object, dumps, is_blank, is_object
from toolbridge.repair.context import TranslationContext
from toolbridge.repair.ids import CallIds
from toolbridge.repair.tools import Tools

_NO_RESULT: list[Part] = [Text("No result was recorded for this call. It may have been interrupted.")]
_ORPHAN = Text("The result of an earlier tool call:")
_MEDIA_FOLLOWS = Text("The result is attached to the next message.")
_MEDIA_OF_RESULTS = Text("Attached by the tool results above:")
_EMPTY = Text("(empty)")


def can_split(messages: list[Message], at: int) -> bool:
    """Whether the messages before and from this index can be repaired apart, whatever the upstream.

    That is so between a system prompt of plain text and the first user message, and where an assistant turn begins.
    A message that may be dropped proves neither, since its neighbours could then be joined.
    """
    if at >= len(messages):
        return False
    if messages[at].role == "user":
        is_first = at == count_system_messages(messages)
        return is_first and _is_input(messages[at]) and all(_is_text(message.parts) for message in messages[:at])
    if at == 0 or not _is_input(messages[at - 1]):
        return False
    while at < len(messages) and messages[at].role == "assistant":
        if any(type(part) is ToolCall or _has_words(part) for part in messages[at].parts):
            return True
        at += 1
    return False


def _is_input(message: Message) -> bool:
    """Whether this is a user message that ends the assistant's turn for every upstream."""
    parts, kinds = message.parts, set(map(type, message.parts))
    return (
        message.role == "user"
        and kinds.isdisjoint((ToolCall, Reasoning))
        and (ToolResult in kinds or Media in kinds or any(map(_has_words, parts)))
    )


def _is_text(parts: list[Part]) -> bool:
    return all(type(part) is Text or (type(part) is Native and _is_text(part.substitute or [])) for part in parts)


def _has_words(part: Part) -> bool:
    return type(part) is Text and not is_blank(part.encoded)


def closing_messages(messages: list[Message], context: TranslationContext) -> list[Message]:
    """Return the user message that the upstream needs after a repaired history, if it needs one."""
    if not messages or (not context.native and count_system_messages(messages) == len(messages)):
        return [Message("user", [_EMPTY])]
    if messages[-1].role == "assistant" and not context.quirks.prefill:
        return [Message("user", [Text("Continue.")])]
    return []


class History:
    """Repairs one run of messages."""

    def __init__(self, context: TranslationContext, tools: Tools, ids: CallIds) -> None:
        self._context = context
        self._tools = tools
        self._ids = ids
        late = context.quirks.late_system
        self._keeps_system = late == "keep" or (late == "same_protocol" and context.native)
        # Some servers take an empty string for a missing one.
        is_required = context.quirks.reasoning_history == "required"
        self._filler = Reasoning(" ") if is_required else None
        self._out: list[Message] = []
        self._is_leading = True
        # The assistant turn that is open, and what must follow it.
        self._turn: list[Part] | None = None
        self._turn_extras: Json | None = None
        self._results: list[Part] = []  # one for each call, in the calls' order
        self._waiting: dict[str, list[ToolResult]] = {}  # those still empty, by the client's id
        self._beside_results: list[Part] = []
        self._media: list[Part] = []
        self._later: list[Message] = []
        self._answered = False

    def repaired(self, messages: list[Message]) -> list[Message]:
        for message in messages:
            parts = message.parts
            if message.role == "assistant":
                self._assistant(message)
            elif len(parts) != 1 or type(only := parts[0]) is not ToolResult or not self._pair(only):
                self._non_assistant(message)
        self._close_turn()
        return self._out

    def _assistant(self, message: Message) -> None:
        parts = message.parts
        if len(parts) != 1 or type(parts[0]) is not ToolCall:
            parts = self._context.parts(parts, takes_media=False)
        if not parts:
            return
        extras = message.extras and self._context.extras(message.extras)
        # Two messages with fields of their own stay two, unless calls bind them into one turn.
        if self._answered or (extras and self._turn_extras and not self._results):
            self._close_turn()
        if self._turn is None:
            self._turn, self._is_leading = [], False
        turn = self._turn
        self._turn_extras = self._turn_extras or extras
        for part in parts:
            if type(part) is ToolCall:
                call = self._call(part)
                result = ToolResult(call.id, _NO_RESULT)
                turn.append(call)
                self._results.append(result)
                self._waiting.setdefault(part.id, []).append(result)
            elif type(part) is ToolResult:
                turn += self._content(part)
            else:
                turn.append(part)

    def _call(self, call: ToolCall) -> ToolCall:
        """Return a call of the history as the upstream would have written it."""
        context, notes = self._context, self._context.notes
        namespace, name = self._tools.upstream_name(call)
        arguments, kind = call.arguments, call.kind
        if call.name in self._tools.freeform and kind == "function" and not is_object(arguments):
            kind = "freeform"  # Cursor keeps such a call's raw text in `function.arguments`
        if kind != "freeform":
            if not is_object(arguments):
                arguments = dumps(as_object(arguments))
                notes.repair(NoteCode.HISTORY_ARGUMENTS_MENDED, f"an earlier call of {call.name} had broken arguments")
        elif not (context.quirks.freeform_tools and context.quirks.freeform_history):
            arguments, kind = dumps({"input": arguments}), "function"
            notes.repair(NoteCode.FREEFORM_HISTORY_LOWERED, f"earlier calls of {name} were sent as function calls")
        extras = call.extras and context.extras(call.extras)
        return ToolCall(self._ids.for_upstream(call.id, name), name, arguments, kind, namespace, extras)

    def _non_assistant(self, message: Message) -> None:
        rest: list[Part] = []
        has_results = False
        for part in self._context.parts(message.parts):
            if type(part) is ToolResult:
                if self._pair(part):
                    has_results = True
                    continue
                self._context.notes.repair(NoteCode.ORPHAN_RESULT, "a result with no call was sent as the user's text")
                rest += [_ORPHAN, *self._content(part)]
            elif type(part) is ToolCall or type(part) is Reasoning:
                self._assistant(Message("assistant", [part]))
            else:
                rest.append(part)
        if has_results:
            self._beside_results += rest
        elif rest:
            self._add_message(message.role, rest, message.extras and self._context.extras(message.extras))
        elif message.role == "user" and not self._results and (self._turn is not None or self._is_leading):
            self._add_message("user", [_EMPTY], None)  # without it, the model would be asked to continue its own turn

    def _pair(self, result: ToolResult) -> bool:
        """Give the result to the call that waits for it. Returns False if there is none."""
        waiting = self._waiting.get(result.call_id)
        if not waiting:
            return False
        slot, context = waiting.pop(0), self._context
        content = result.content
        if len(content) == 1 and type(text := content[0]) is Text and not text.extras and not is_blank(text.encoded):
            slot.content = content
        else:
            slot.content = self._without_media(self._content(result))
        slot.is_error, slot.extras = result.is_error, result.extras and context.extras(result.extras)
        self._answered = True
        return True

    def _content(self, result: ToolResult) -> list[Part]:
        return [part for part in self._context.parts(result.content) if isinstance(part, (Text, Media, Native))]

    def _without_media(self, content: list[Part]) -> list[Part]:
        if self._context.quirks.result_images or not (media := [part for part in content if type(part) is Media]):
            return content
        self._context.notes.repair(NoteCode.RESULT_MEDIA_MOVED, "images in tool results were moved to a user message")
        self._media += media
        return [part for part in content if type(part) is not Media] or [_MEDIA_FOLLOWS]

    def _add_message(self, role: Role, parts: list[Part], extras: Json | None) -> None:
        is_notice = role != "user"
        if is_notice and not self._keeps_system:
            if self._is_leading and not any(type(part) is Media for part in parts):
                self._add_to_system_prompt(parts, extras)
                return
            self._context.notes.repair(
                NoteCode.LATE_SYSTEM, "a system message was sent where it stood, as the user's text"
            )
            role, parts, extras = "user", [_as_reminder(part) for part in parts], None
        self._is_leading = self._is_leading and role != "user"
        if self._results:
            self._later.append(Message(role, parts, extras))
            self._answered = self._answered or not is_notice  # a notice may land in the middle of a turn
        else:
            self._close_turn()
            self._out.append(Message(role, parts, extras))

    def _add_to_system_prompt(self, parts: list[Part], extras: Json | None) -> None:
        if self._out:
            self._out[0].parts.extend(parts)
        else:
            self._out.append(Message("system", parts, extras))

    def _close_turn(self) -> None:
        if self._turn is None:
            return
        turn, results, out = Message("assistant", self._turn, self._turn_extras), self._results, self._out
        self._turn, self._turn_extras, self._answered = None, None, False
        if not results and all(type(part) is Reasoning for part in turn.parts):
            return
        if self._filler and not any(type(part) is Reasoning for part in turn.parts):
            self._context.notes.repair(NoteCode.REASONING_FILLED, "a turn without reasoning was given a blank one")
            turn.parts.insert(0, self._filler)
        if not results:
            out.append(turn)
            return
        if any(self._waiting.values()):
            self._context.notes.repair(NoteCode.MISSING_RESULT, "a call with no result was given one that says so")
        if len(results) > 1 and self._context.quirks.one_call_per_turn:
            out += _in_pairs(turn, results)
        else:
            out += (turn, Message("user", results))
        if self._media or self._beside_results or self._later:
            out[-1].parts.extend(([_MEDIA_OF_RESULTS, *self._media] if self._media else []) + self._beside_results)
            out += self._later
            self._media, self._beside_results, self._later = [], [], []
        self._results, self._waiting = [], {}


def _as_reminder(part: Part) -> Part:
    if type(part) is not Text or (text := part.text).startswith("<system-reminder>"):
        return part
    return Text(f"<system-reminder>\n{text}\n</system-reminder>", part.extras)


def _in_pairs(turn: Message, results: list[Part]) -> list[Message]:
    """Split a turn into one for each call, for chat templates that show only one call of a message."""
    pairs: list[Message] = []
    words = [part for part in turn.parts if type(part) is not ToolCall]
    for call, result in zip((part for part in turn.parts if type(part) is ToolCall), results, strict=True):
        pairs += (Message("assistant", [call] if pairs else [*words, call], turn.extras), Message("user", [result]))
    return pairs


def alternating(messages: list[Message], last_role: Role) -> list[Message]:
    """Make the user and the assistant take turns, with only the assistant after a result. Some templates need this.

    `last_role` is that of the message before these.
    """
    out: list[Message] = []
    for message in messages:
        results: list[Part] = [part for part in message.parts if type(part) is ToolResult]
        words: list[Part] = [part for part in message.parts if type(part) is not ToolResult]
        if results:
            out.append(Message("user", results))
        if not words:
            continue
        before = out[-1] if out and out[-1].role != "system" else None
        if message.role == "assistant" and (out[-1].role if out else last_role) == "system":
            out.append(Message("user", [_EMPTY]))
        elif before and message.role == "user" and type(before.parts[0]) is ToolResult:
            out.append(Message("assistant", [Text("Noted.")]))
        elif before and before.role == message.role:
            before.parts.extend(words)
            continue
        out.append(Message(message.role, words, message.extras))
    return out
