"""A Chat Completions request, read into the intermediate form."""

from typing import Any, ClassVar, Literal

from msgspec import Raw

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.parts import Media, Native, Part, Reasoning, ReasoningState, Text, ToolCall, ToolResult
from toolbridge.conversation.request import Grammar, HostedTool, Message, Request, Thinking, Tool
from toolbridge.jsontext import ABSENT, NULL, STRING, Json, dumps, encode, opener, present
from toolbridge.protocols import envelope, openai
from toolbridge.protocols.chat import cursor
from toolbridge.protocols.shapes import Shape, invalid, read, schema, string

NAME = "openai-chat"


class _Image(Shape):
    url: str
    detail: str | None = None


class _Content(Shape):
    passing: ClassVar = ("cache_control",)
    type: str
    text: Raw = ABSENT
    refusal: str | None = None
    image_url: _Image | str | None = None
    file: dict[str, str | None] | None = None
    input_audio: dict[str, str] | None = None
    cache_control: Any = None


class _Invocation(Shape):
    name: str
    arguments: str | Json | None = None
    input: str = ""


class _Call(Shape):
    id: str | None = None
    type: str | None = None
    function: _Invocation | None = None
    custom: _Invocation | None = None
    index: int | None = None
    extra_content: Json | None = None


class _Message(Shape):
    passing: ClassVar = ("name",)
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Raw = ABSENT
    name: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    refusal: str | None = None
    annotations: Any = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None


class _Definition(Shape):
    name: str
    description: Raw = ABSENT
    parameters: Raw = ABSENT
    strict: bool | None = None
    format: dict[str, str | dict[str, str]] | None = None


class _Tool(Shape):
    type: str = "function"
    function: _Definition | None = None
    custom: _Definition | None = None


class _Body(Shape):
    passing: ClassVar = (
        *("prompt_cache_key", "user", "metadata", "frequency_penalty", "presence_penalty", "chat_template_kwargs"),
        "stream_options",
    )
    model: str
    messages: list[_Message]
    stream: bool | None = None
    stream_options: Json | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    n: int | None = None
    reasoning_effort: str | None = None
    reasoning: Json | None = None
    thinking: Json | None = None
    response_format: Json | None = None
    web_search_options: Json | None = None
    functions: list[Json] | None = None
    store: bool | None = None
    prompt_cache_key: str | None = None
    user: Any = None
    metadata: Any = None
    frequency_penalty: Any = None
    presence_penalty: Any = None
    chat_template_kwargs: Any = None


def read_request(data: bytes) -> Request:
    try:
        return _read_chat(data)
    except ApiError:
        body = read(data, dict[str, Any])
        if (rewritten := cursor.as_chat(body)) == body:
            raise
    request = _read_chat(encode(rewritten))
    request.echo["freeform_as_function"] = True  # Cursor reads a call's name and text only from `function`
    return request


def _read_chat(data: bytes) -> Request:
    body = read(data, _Body)
    choice_type = body.tool_choice.get("type") if isinstance(body.tool_choice, dict) else None
    if (body.unknown or {}).get("system") or choice_type in ("auto", "any", "none", "tool"):
        raise invalid("The request has a `system` or `tool_choice` in the shape of Messages")
    if body.n not in (None, 1):
        raise ApiError("invalid_request", "`n` must be 1. Send the request several times instead.", param="n")
    if body.functions:
        raise ApiError("invalid_request", "`functions` is deprecated. Send `tools` instead.", param="functions")
    extras = body.extras() or {}
    options = dict(extras.pop("stream_options", {}))
    wants_usage = bool(options.pop("include_usage", False))
    if options:
        extras["stream_options"] = options
    request = Request(
        protocol=NAME,
        model=body.model,
        messages=[_message(message, at) for at, message in enumerate(body.messages)],
        stream=bool(body.stream),
        tool_choice=openai.read_choice(body.tool_choice),
        parallel_calls=body.parallel_tool_calls,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        seed=body.seed,
        stop=[body.stop] if isinstance(body.stop, str) else body.stop or [],
        thinking=_thinking(body),
        session=body.prompt_cache_key or "",
        store=body.store,
        extras=extras,
        echo={"usage": wants_usage},
    )
    if wanted := body.response_format:
        if (kind := wanted.get("type")) in (None, "text", "json_object", "json_schema"):
            request.output_format = openai.read_format(kind, wanted.get("json_schema"), "response_format")
        else:
            extras["response_format"] = wanted  # a server's own kind, such as a grammar
    for at, tool in enumerate(body.tools or ()):
        if tool.type in ("function", "custom"):
            request.tools.append(_tool(tool, f"tools[{at}]"))
        else:
            request.hosted_tools.append(HostedTool(tool.type, tool.as_json(), is_search="web_search" in tool.type))
    if body.web_search_options is not None:
        request.hosted_tools.append(HostedTool("web_search_options", body.web_search_options, is_search=True))
    return request


def _thinking(body: _Body) -> Thinking | None:
    """Read OpenAI's `reasoning_effort`, OpenRouter's `reasoning`, or the `thinking` of DeepSeek, Kimi and Z.ai."""
    if body.reasoning_effort is None and body.reasoning is None and body.thinking is None:
        return None
    said = present({"reasoning_effort": body.reasoning_effort, "reasoning": body.reasoning, "thinking": body.thinking})
    settings = (body.reasoning or {}) | (body.thinking or {})
    off = settings.get("enabled") is False or settings.get("type") == "disabled"
    effort = "none" if off else body.reasoning_effort or str(settings.get("effort") or "")
    budget = settings.get("max_tokens") or settings.get("budget_tokens")
    return Thinking(effort, budget if isinstance(budget, int) else None, not settings.get("exclude"), said)


def _message(message: _Message, at: int) -> Message:
    first = opener(message.content)
    parts: list[Part]
    if first == STRING:
        parts = [Text(message.content)]
    elif first in (0, NULL):
        parts = []
    else:
        path = f"messages[{at}].content"
        parts = [_part(content, path) for content in read(message.content, list[_Content], path)]
    if message.role == "tool":
        return Message(
            "user", [ToolResult(message.tool_call_id or "", parts, bool(message.is_error), message.extras())]
        )
    if message.role == "assistant":
        if message.reasoning_content or message.reasoning or message.reasoning_details:
            parts[:0] = _reasoning(message)
        if message.refusal:
            parts.append(Text(message.refusal, refusal=True))
        for call in message.tool_calls or ():
            if call.extra_content:
                parts.append(Reasoning("", ReasoningState(NAME, dumps(call.extra_content), "extra_content")))
            parts.append(_call(call, at))
    return Message(message.role, parts, message.extras())


def _reasoning(message: _Message) -> list[Reasoning]:
    details = message.reasoning_details or []
    ours = [
        data for detail in details if isinstance(data := detail.get("data"), str) and data.startswith(envelope.PREFIX)
    ]
    if ours:
        return [part for data in ours for part in envelope.unpack(data)]
    state = ReasoningState(NAME, dumps(details), "reasoning_details") if details else None
    return [Reasoning(message.reasoning_content or message.reasoning or "", state)]


def _call(call: _Call, at: int) -> ToolCall:
    if function := call.function:
        arguments = function.arguments or ""
        text = arguments if isinstance(arguments, str) else dumps(arguments)
        return ToolCall(call.id or "", function.name, text, "function", "", call.unknown)
    if custom := call.custom:
        return ToolCall(call.id or "", custom.name, custom.input, "freeform", "", call.unknown)
    raise invalid("A tool call needs `function` or `custom`", f"messages[{at}].tool_calls")


def _part(content: _Content, path: str) -> Part:
    media = None
    match content:
        case _Content(type="text" | "input_text" | "output_text"):
            return Text(string(content.text, path), content.extras())
        case _Content(type="refusal"):
            return Text(content.refusal or "", refusal=True)
        case _Content(type="image_url", image_url=str(url)):
            media = Media.from_url(url, "image/*")
        case _Content(type="image_url", image_url=_Image(url=url, detail=detail)):
            media = Media.from_url(url, "image/*")
            media.detail = detail or ""
        case _Content(type="file", file={"file_data": str(data), **rest}):
            media = Media.from_url(data, "application/pdf") if ":" in data[:8] else Media("application/pdf", data)
            media.filename = str(rest.get("filename") or "")
        case _Content(type="input_audio", input_audio={"data": data, "format": sound}):
            media = Media(f"audio/{sound}", data)
        case _Content(type="tool_use" | "tool_result" | "input_image") | _Content(type="image", unknown={"source": _}):
            raise invalid(f"A `{content.type}` part is incomplete, or belongs to another protocol", path)
        case _:
            return Native(content.type, content.as_json())
    media.extras = content.extras()
    return media


def _tool(tool: _Tool, path: str) -> Tool:
    definition = tool.function if tool.type == "function" else tool.custom
    if definition is None:
        raise invalid(f"Object missing required field `{tool.type}`", path)
    extras = None
    if tool.unknown or definition.unknown:
        extras = {**(tool.unknown or {}), **({"function": definition.unknown} if definition.unknown else {})}
    description = string(definition.description, path)
    if tool.type == "function":
        parameters = schema(definition.parameters, path)
        return Tool(definition.name, description, parameters, strict=definition.strict, extras=extras)
    match definition.format:
        case {"grammar": {"syntax": str(syntax), "definition": str(rules)}}:
            return Tool(definition.name, description, kind="freeform", grammar=Grammar(syntax, rules))
    return Tool(definition.name, description, kind="freeform")
