"""A repaired request, written as Responses."""

from typing import assert_never

from toolbridge.conversation.ids import stable_id
from toolbridge.conversation.notes import NoteCode, Notes
from toolbridge.conversation.parts import (
    Media,
    Native,
    Part,
    Reasoning,
    ReasoningState,
    Text,
    ToolCall,
    ToolResult,
    text_of,
)
from toolbridge.conversation.request import Message, Request, ToolChoice, count_system_messages
from toolbridge.jsontext import Json, LazyStr, encode, pre_encoded, present
from toolbridge.protocols import openai
from toolbridge.protocols.responses.items import call_item, tool_list
from toolbridge.protocols.responses.read_request import NAME
from toolbridge.quirks import Quirks

_MIN_OUTPUT = 16


def write_request(request: Request, turns: list[Json], quirks: Quirks, notes: Notes) -> Json:
    native, limit = request.protocol == NAME, request.max_tokens
    # Left out, `store` is true, and the upstream would keep a conversation that nobody asked it to keep.
    body: Json = {"model": request.model, **request.extras, "store": bool(request.store)}
    body |= present(
        {
            "stream": request.stream or None,
            quirks.max_tokens_field: limit if native else limit and max(limit, _MIN_OUTPUT),
            "temperature": request.temperature,
            "top_p": request.top_p,
        }
    )
    for name, value in (("top_k", request.top_k), ("seed", request.seed)):
        if value is not None:
            notes.loss(NoteCode.FIELD_DROPPED, f"`{name}` has no form in {NAME}")
    if not native:
        body["include"] = ["reasoning.encrypted_content"]
    if quirks.cache_key and request.session:
        body.setdefault("prompt_cache_key", request.session[:64])
    if thinking := request.thinking:
        wanted = {"effort": thinking.level or None, "summary": "auto" if thinking.visible else None}
        if reasoning := thinking.extras or present(wanted):
            body["reasoning"] = reasoning
    if output := request.output_format:
        described = {"type": "json_schema", "strict": False, **openai.write_schema_format(output)}
        body["text"] = body.get("text", {}) | {"format": described if output.schema else {"type": "json_object"}}
    _write_tools(body, request, quirks)
    system = request.messages[: count_system_messages(request.messages)]
    if system and _is_instructions(system[0], quirks):
        body["instructions"] = text_of(system.pop(0).parts)
    elif quirks.needs_instructions:
        body["instructions"] = "Follow the conversation."
    body["input"] = write_turns(system, native, quirks) + turns if system else turns
    return body


def write_turns(messages: list[Message], native: bool, quirks: Quirks) -> list[Json]:
    freeform_calls: set[str] = set()
    if quirks.native_features and not native:
        messages = [_with_phase(message) if message.role == "assistant" else message for message in messages]
    items = [item for message in messages for item in _items(message, freeform_calls)]
    if quirks.item_ids:
        items = [_with_id(item) for item in items]
    if quirks.needs_instructions:  # such a relay takes a system prompt nowhere else
        return [item | {"role": "developer"} if item.get("role") == "system" else item for item in items]
    return items


def _with_phase(message: Message) -> Message:
    """Return an assistant turn with its `phase`, which OpenAI's models need back and other protocols cannot carry."""
    has_calls = any(type(part) is ToolCall for part in message.parts)
    return Message(message.role, message.parts, {"phase": "commentary" if has_calls else "final_answer"})


def _with_id(item: Json) -> Json:
    """Return an item of the model's with the fields of an output item, which vLLM 0.15 requires of it."""
    if item.get("type") == "reasoning":
        return {"id": f"rs_{stable_id(encode(item))}"} | item
    if item.get("role") == "assistant":
        return {"id": f"msg_{stable_id(encode(item))}", "status": "completed"} | item
    return item


def _is_instructions(message: Message, quirks: Quirks) -> bool:
    wanted = message.role == "system" or (message.role == "developer" and quirks.needs_instructions)
    return wanted and all(isinstance(part, Text) for part in message.parts)


def _write_tools(body: Json, request: Request, quirks: Quirks) -> None:
    # Left out, `strict` is on wherever the schema allows, and models then fill optional arguments with blanks.
    tools = tool_list(request.tools, default_strict=None if request.protocol == NAME else False)
    tools += [hosted.extras or {"type": "web_search"} for hosted in request.hosted_tools]
    if tools:
        body["tools"] = tools
    if tools or request.tools:
        if not quirks.parses_calls and (request.tool_choice or ToolChoice()).mode == "auto":
            body["tool_choice"] = "none"
        elif request.tool_choice:
            body["tool_choice"] = _choice(request.tool_choice, request)
        if request.parallel_calls is not None:
            body["parallel_tool_calls"] = request.parallel_calls


def _choice(choice: ToolChoice, request: Request) -> str | Json:
    if choice.mode == "hosted":  # the client's own may have more fields, such as an MCP server's label
        return request.echo["tool_choice"] if choice.name else {"type": "web_search"}
    if choice.mode != "tool":
        return choice.mode
    freeform = any(tool.name == choice.name and tool.kind == "freeform" for tool in request.tools)
    named = {"type": "custom" if freeform else "function", "name": choice.name, "namespace": choice.namespace or None}
    return present(named)


def _items(message: Message, freeform_calls: set[str]) -> list[Json]:
    items: list[Json] = []
    content: list[Json] | None = None  # of the message item that is being filled
    for part in message.parts:
        if type(part) is ToolCall:
            if part.kind == "freeform":
                freeform_calls.add(part.id)
            items.append(call_item(part))
        elif type(part) is ToolResult:
            kind = "custom_tool_call_output" if part.call_id in freeform_calls else "function_call_output"
            item = {"type": kind, "call_id": part.call_id, "output": _output(part)}
            items.append(item | part.extras if part.extras else item)
        elif type(part) is Reasoning:
            items.append(_reasoning(part))
        elif type(part) is Native and part.is_item:
            if part.extras:
                items.append(part.extras)
        else:
            own = (part.extras or {}).get("message")
            if content is None or own:
                content = []
                fields = {"type": "message", "role": message.role, "content": content}
                items.append(fields | (own or message.extras or {}))
            content.append(_part(part, message.role == "assistant"))
            continue
        content = None
    return items


def _output(result: ToolResult) -> LazyStr | list[Json]:
    if all(type(part) is Text for part in result.content):
        return result.text
    return [_part(part, False) for part in result.content]


def _part(part: Part, by_assistant: bool) -> Json:
    written: Json
    match part:
        case Text():
            if part.refusal:
                written = {"type": "refusal", "refusal": part.encoded}
            elif by_assistant:
                written = {"type": "output_text", "text": part.encoded, "annotations": []}
            else:
                written = {"type": "input_text", "text": part.encoded}
        case Media(is_image=True):
            written = {"type": "input_image", "image_url": pre_encoded(part.as_url()), "detail": part.detail or "auto"}
        case Media() if part.url:
            written = {"type": "input_file", "file_url": part.url}
        case Media():
            written = {
                "type": "input_file",
                "filename": part.filename or "document.pdf",
                "file_data": pre_encoded(part.as_url()),
            }
        case Native():
            written = {}
        case Reasoning() | ToolCall() | ToolResult():
            raise TypeError(f"{type(part).__name__} is not content.")
        case _:
            assert_never(part)
    if part.extras:
        written |= part.extras
        written.pop("message", None)
    return written


def _reasoning(part: Reasoning) -> Json:
    state = part.state or ReasoningState(NAME)
    item: Json = {"type": "reasoning", "summary": [], "encrypted_content": state.data or None}
    if part.extras:
        item |= part.extras
    elif state.kind == "summary":
        item["summary"] = [{"type": "summary_text", "text": part.text}] if part.text else []
    else:  # a self-hosted model's own words, which its server reads from `content`, and only beside an id
        item["content"] = [{"type": "reasoning_text", "text": part.text}]
        item["id"] = None if state.data else f"rs_{stable_id(part.text)}"
    return present(item)
