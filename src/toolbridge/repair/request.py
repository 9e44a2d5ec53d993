"""Fitting a request's settings to an upstream. The client's request is not changed: another attempt may need it."""

from collections.abc import Set

from msgspec import Struct
from msgspec.structs import replace

from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Part, Reasoning, Text, ToolResult
from toolbridge.conversation.request import EFFORTS, Message, OutputFormat, Request, Thinking, Tool, ToolChoice
from toolbridge.quirks import Quirks
from toolbridge.repair.context import TranslationContext
from toolbridge.repair.tools import Tools


class Repaired(Struct):
    request: Request
    offered: dict[str, Tool]  # the client's tool, by each name that the model may call it
    call_ids: Set[str]  # of the history's calls


def repair(request: Request, model: str, messages: list[Message], tools: Tools, context: TranslationContext) -> Request:
    """Return the request for the upstream, given its repaired messages and tools."""
    quirks = context.quirks
    sent = replace(
        request,
        model=model,
        messages=messages,
        stream=request.stream or quirks.stream_only,
        tools=tools.sent,
        hosted_tools=tools.hosted,
        tool_choice=tools.choice,
        stop=request.stop[: quirks.max_stop_sequences],
        extras=context.extras(request.extras) or {},
    )
    if sent.max_tokens and quirks.max_output_tokens and sent.max_tokens > quirks.max_output_tokens:
        context.notes.repair(
            NoteCode.SETTING_CLAMPED, f"the output limit {sent.max_tokens} became {quirks.max_output_tokens}"
        )
        sent.max_tokens = quirks.max_output_tokens
    if sent.tool_choice and sent.tool_choice.mode in ("required", "tool"):
        _fit_forced_choice(sent, sent.tool_choice, context)
    if sent.thinking:
        sent.thinking = _fit_thinking(sent.thinking, sent.messages, context)
    if instructions := tools.instructions + (_fit_format(sent, context) if sent.output_format else []):
        sent.messages = with_instructions(messages, instructions)
    return sent


def _fit_forced_choice(request: Request, choice: ToolChoice, context: TranslationContext) -> None:
    allowed = context.quirks.forced_choice
    if allowed in ("never", "unnamed") and choice.mode == "tool":
        request.tools = [tool for tool in request.tools if tool.name == choice.name]
        request.tool_choice = ToolChoice("required")
    if allowed == "never":
        context.notes.loss(
            NoteCode.CHOICE_RELAXED, "the model cannot be made to call a tool, so the choice was left to it"
        )
        request.tool_choice = None
    elif request.thinking and _conflicts_with_forced_choice(request.thinking, context.quirks):
        context.notes.repair(NoteCode.THINKING_OFF, "thinking was switched off, so that a tool call could be forced")
        request.thinking = Thinking("none")


def _conflicts_with_forced_choice(thinking: Thinking, quirks: Quirks) -> bool:
    has_budget = quirks.thinking == "budget" or (quirks.thinking == "any" and thinking.budget is not None)
    conflicts = quirks.forced_choice == "without_thinking" or (quirks.forced_choice == "without_budget" and has_budget)
    return conflicts and thinking.effort != "none"


def _fit_thinking(thinking: Thinking, messages: list[Message], context: TranslationContext) -> Thinking | None:
    quirks, asked = context.quirks, thinking.level
    if quirks.thinking_opens_turn and asked != "none" and _loop_began_without_thinking(messages):
        context.notes.repair(NoteCode.THINKING_OFF, "thinking was switched off for a tool loop that began without it")
        return Thinking("none")
    if asked and asked not in quirks.efforts and (asked in EFFORTS or not context.native):
        nearest = _nearest_effort(asked, quirks.efforts)
        context.notes.repair(NoteCode.EFFORT_MAPPED, f"the effort {asked[:20]} became {nearest or 'the default'}")
        return Thinking(nearest, thinking.budget, thinking.visible) if nearest else None
    return thinking if context.native else replace(thinking, extras=None)


def _nearest_effort(asked: str, efforts: tuple[str, ...]) -> str:
    """Return the nearest effort that the upstream takes, and the greater one in a tie. Never "none"."""
    if asked not in EFFORTS:
        return ""
    known = [effort for effort in reversed(EFFORTS) if effort in efforts and effort != "none"]
    return min(known, key=lambda effort: abs(EFFORTS.index(effort) - EFFORTS.index(asked)), default="")


def _loop_began_without_thinking(messages: list[Message]) -> bool:
    opening = None
    for message in reversed(messages):
        if message.role == "assistant":
            opening = message
        elif type(message.parts[0]) is not ToolResult:
            break
    return opening is not None and type(opening.parts[0]) is not Reasoning


def _fit_format(request: Request, context: TranslationContext) -> list[str]:
    """Return what the model must be told, where the upstream cannot hold it to the format."""
    output, quirks = request.output_format, context.quirks
    assert output is not None
    if quirks.json_schema if output.schema else quirks.json_object:
        return []
    context.notes.loss(
        NoteCode.FORMAT_RELAXED, "the upstream cannot enforce the output format, so the model was asked for it"
    )
    request.output_format = OutputFormat() if quirks.json_object else None
    fitting = f" It must fit this JSON Schema: {str(output.schema, 'utf-8')}" if output.schema else ""
    return [f"Reply with one JSON object and nothing else.{fitting}"]


def with_instructions(messages: list[Message], instructions: list[str]) -> list[Message]:
    """Return the messages with the instructions at the end of the system prompt."""
    added: list[Part] = [Text(text) for text in instructions]
    if messages[0].role == "system":
        return [replace(messages[0], parts=messages[0].parts + added), *messages[1:]]
    return [Message("system", added), *messages]
