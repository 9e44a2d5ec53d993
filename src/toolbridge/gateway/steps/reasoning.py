"""Reasoning that a client does not send back: it is stored with its call, and put back in later turns."""

from msgspec.structs import replace

from toolbridge.conversation.notes import NoteCode, Notes
from toolbridge.conversation.parts import Part, Reasoning, ToolCall
from toolbridge.conversation.request import Message, Request
from toolbridge.gateway.responder import Answered, Context, Outcome, Responder
from toolbridge.protocols import envelope
from toolbridge.repair.ids import is_marked
from toolbridge.store.store import StoreError
from toolbridge.translate.prefix_cache import run_step
from toolbridge.translate.reply_builder import ReplyBuilder


async def restore_reasoning(request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder) -> Outcome:
    runs, _ = run_step("reasoning", _marked_calls, None, request.messages, 0, context.notes, context.prefix)
    if any(runs):
        request = await _with_reasoning(request, dict([*run for run in runs]), context)
    outcome = await inner(request, reply, context)
    if isinstance(outcome, Answered):
        reply.accept()
        if reply.reply.has_calls:
            await _store(reply.reply.parts, context)
    return outcome


def _marked_calls(messages: list[Message], first: int, _: Notes) -> tuple[list[tuple[int, str]], int]:
    """Return the message's index and the id of each call whose reasoning was stored, and came without its state.

    `first` is the index of the first of these messages, and the index after the last is returned too.
    """
    calls = []
    has_state = False
    for at, message in enumerate(messages, first):
        if message.role != "assistant":
            has_state = False
            continue
        for part in message.parts:
            if type(part) is ToolCall:
                if not has_state and is_marked(part.id):
                    calls.append((at, part.id))
            elif type(part) is Reasoning and part.state:
                has_state = True
    return calls, first + len(messages)


async def _with_reasoning(request: Request, call_ids: dict[int, str], context: Context) -> Request:
    """Return the request with the stored reasoning of these calls put back in their turns."""
    issuer = context.upstream.target().issuer
    wanted = {at: _name(issuer, call_id) for at, call_id in call_ids.items()}
    try:
        found = await context.gateway.store.recall(context.record.key, list(wanted.values()))
    except StoreError as error:
        context.notes.warning(NoteCode.STORE_UNAVAILABLE, f"earlier reasoning could not be looked up: {error}")
        return request
    messages = list(request.messages)
    for at, name in wanted.items():
        if name in found:
            _restore(messages, at, envelope.unpack(found[name].decode()))
            context.notes.repair(NoteCode.REASONING_RESTORED, "reasoning that the client left out was put back")
    return replace(request, messages=messages)


async def _store(parts: list[Part], context: Context) -> None:
    if call := next((part for part in parts if type(part) is ToolCall and is_marked(part.id)), None):
        issuer = context.upstream.target().issuer
        reasoning = envelope.pack([part for part in parts if type(part) is Reasoning])
        try:
            await context.gateway.store.remember(context.record.key, _name(issuer, call.id), reasoning.encode())
        except StoreError as error:
            context.notes.warning(NoteCode.STORE_UNAVAILABLE, f"reasoning could not be stored for later turns: {error}")


def _name(issuer: str, call_id: str) -> str:
    return f"reasoning {issuer} {call_id}"


def _restore(messages: list[Message], at: int, reasoning: list[Reasoning]) -> None:
    """Put the stored reasoning at the start of the turn, in place of any text of it that the client kept."""
    first = at
    while first and messages[first - 1].role == "assistant":
        first -= 1
    for position in range(first, at + 1):
        message = messages[position]
        parts: list[Part] = [part for part in message.parts if not isinstance(part, Reasoning)]
        messages[position] = Message("assistant", [*reasoning, *parts] if position == first else parts, message.extras)
