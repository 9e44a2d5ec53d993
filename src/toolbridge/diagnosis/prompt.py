"""Findings about the prompt: the server silently cut it, or its start changed since the previous turn.

These checks run on every request, so each reads no more of the history than it needs for its answer.
"""

import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

from toolbridge.conversation.parts import Part, Text, ToolCall, ToolResult
from toolbridge.conversation.prefixes import shared_prefix_length
from toolbridge.conversation.request import Message, Request
from toolbridge.diagnosis.texts import text_in
from toolbridge.diagnosis.turn import Turn
from toolbridge.display import excerpt
from toolbridge.jsontext import plain
from toolbridge.store.records import Finding, RequestRecord

_MIN_WORDS = 1000
_MIN_GROWTH = 2000  # bytes
_TOKENS_PER_WORD = 0.7  # no tokenizer needs fewer
_BYTES_PER_WORD = 4.5  # no prompt has fewer, so smaller growth needs no counting
_WORD = re.compile(r"\w{2,}")
_CHARACTERS_AT_ONCE = 4000
_NEWEST_MESSAGES = 12  # where the end of the turn before is looked for
_CUT_ADVICE = (
    "Set the model's context_window to what the server takes, so that the agent compacts in time, or raise the "
    "server's context length. A chat template with no place for tools has the same effect."
)


class _Piece(NamedTuple):
    place: str
    text: str


class Difference(NamedTuple):
    """Where a prompt stops being the earlier one."""

    place: str
    quote: str = ""  # the old and the new text there


def silent_cut(turn: Turn, before: RequestRecord | None) -> Iterator[Finding]:
    record = turn.record
    can_show_a_cut = before or record.request_bytes > _MIN_WORDS * _BYTES_PER_WORD
    if not (can_show_a_cut and (tokens := _counted_tokens(record))):
        return
    growth = record.request_bytes - (before.request_bytes if before else 0)
    new_tokens = tokens - (_counted_tokens(before) if before else 0)
    earlier_cuts = [one for one in (before and before.findings) or [] if one.code == "context_cut"]
    was_whole = not before or (before.findings is not None and not earlier_cuts)
    too_many = max(_MIN_WORDS, int(tokens / _TOKENS_PER_WORD))
    if earlier_cuts and not new_tokens:
        yield from earlier_cuts
    elif growth > _MIN_GROWTH and not new_tokens:
        yield _context_cut(f"the request grew by {growth:,} bytes and is still {tokens:,} tokens")
    elif was_whole and growth <= max(_MIN_GROWTH, new_tokens / _TOKENS_PER_WORD * _BYTES_PER_WORD):
        return  # the count kept up with what was added
    elif turn.sent and record.request_bytes > too_many * _BYTES_PER_WORD and _has_more_words(turn.sent, too_many):
        yield _context_cut(f"it counted {tokens:,} tokens for more than {too_many:,} words")


def _context_cut(evidence: str) -> Finding:
    return Finding("error", "context_cut", f"The server seems to drop part of the prompt: {evidence}.", _CUT_ADVICE)


def _counted_tokens(record: RequestRecord) -> int:
    return record.usage.input if record.usage and not record.usage.estimated else 0


def _has_more_words(request: Request, limit: int) -> bool:
    """Whether the text that every server shows to its model has more words than this."""
    tools = (plain(tool.description) + bytes(tool.schema).decode() for tool in request.tools if not tool.deferred)
    parts = (part for message in request.messages for part in message.parts)
    shown = (text_in(part) for part in parts if isinstance(part, (Text, ToolCall, ToolResult)))
    texts: list[str] = []
    size = 0
    # Sizes first: a request that is large only for its images is cleared without a search.
    for text in (remaining := chain(tools, shown)):
        texts.append(text)
        if (size := size + len(text)) > limit * _BYTES_PER_WORD:
            break
    else:
        return False
    words = 0
    for text in chain(texts, remaining):
        for start in range(0, len(text), _CHARACTERS_AT_ONCE):
            if (words := words + len(_WORD.findall(text, start, start + _CHARACTERS_AT_ONCE))) > limit:
                return True
    return False


def continues(old: Request, new: Request) -> bool:
    """Whether `new` is a later turn of `old`. Subagents may share a conversation, each with a history of its own."""
    if not (old.messages and len(new.messages) > len(old.messages)):
        return False  # another task, a retry or a compaction
    last = old.messages[-1]
    same_place = new.messages[len(old.messages) - 1]
    return any(_begins_with(message, last) for message in (same_place, *new.messages[-_NEWEST_MESSAGES:]))


def changed_prefix(turn: Turn, before: Turn) -> tuple[Finding, str] | None:
    """A finding if the prompt does not start with that of the turn before, with a quote of the change."""
    if not (turn.sent and before.sent) or (before.sent.tools and not turn.sent.tools):
        return None  # Codex leaves out its tools, once, to ask for a summary
    if not (difference := _first_difference(before.sent, turn.sent)):
        return None
    if turn.request and before.request and not _first_difference(before.request, turn.request):
        advice = (
            "The agent only added to its history, so the gateway made the change: a setting or a learned quirk "
            "differs between the two requests. Compare their notes."
        )
    else:
        advice = (
            "The agent made the change. If it does so on every turn, move what varies, such as a clock, to the end."
        )
    summary = (
        f"The prompt's start changed since request {before.record.id[:8]}, so the server's cache is of no use from "
        f"{difference.place}."
    )
    return Finding("warning", "prefix_changed", summary, advice), difference.quote


def _first_difference(old: Request, new: Request) -> Difference | None:
    """Return the first difference, in the order in which servers lay out a prompt.

    Extras, such as cache marks, do not count.
    """
    if old.tools != new.tools and (found := _compare(_tool_pieces(old), _tool_pieces(new))):
        return found
    if old.messages == new.messages[: len(old.messages)]:
        return None
    for number, (was, now) in enumerate(zip(old.messages, new.messages, strict=False), 1):
        if was is not now and (was.role != now.role or was.parts != now.parts):
            before, after = _message_pieces(was, number), _message_pieces(now, number)
            is_last = number == len(old.messages)  # which may have gained parts
            if found := _compare(before, after[: len(before)] if is_last else after):
                return found
    return None


def _compare(old: list[_Piece], new: list[_Piece]) -> Difference | None:
    was, now = next(((was, now) for was, now in zip_longest(old, new) if was != now), (None, None))
    if was is None:
        return Difference(f"{now.place}, where something was added") if now else None
    if now is None or was.place != now.place:
        successor = f" ({now.place} stands there now)" if now else ""
        return Difference(f"{was.place}, which was removed or moved{successor}")
    at = shared_prefix_length(was.text, now.text)
    before, after = (excerpt(piece.text[max(at - 20, 0) : at + 40]) for piece in (was, now))
    return Difference(f"{was.place}, character {at + 1:,}", f'"{before}" became "{after}"')


def _begins_with(message: Message, start: Message) -> bool:
    if message.role != start.role:
        return False
    parts = message.parts[: len(start.parts)]
    return parts == start.parts or [*map(_text, parts)] == [*map(_text, start.parts)]


def _tool_pieces(request: Request) -> list[_Piece]:
    return [
        _Piece(f"the tool {tool.name}", f"{plain(tool.description)} {bytes(tool.schema).decode()}")
        for tool in request.tools
    ]


def _message_pieces(message: Message, number: int) -> list[_Piece]:
    return [_Piece(f"message {number} ({message.role})", _text(part)) for part in message.parts]


def _text(part: Part) -> str:
    match part:
        case ToolCall():
            return f"{part.id} {part.name} {part.arguments}"
        case ToolResult():
            return f"{part.call_id} {text_in(part)}"
    return text_in(part)
