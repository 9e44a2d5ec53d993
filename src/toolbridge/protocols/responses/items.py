"""The items and tools that Responses spells the same in a request and in a reply."""

from toolbridge.conversation.parts import ToolCall
from toolbridge.conversation.request import Tool
from toolbridge.jsontext import Json, as_object
from toolbridge.protocols import openai


def call_item(call: ToolCall) -> Json:
    item: Json
    if call.kind == "function":
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
    elif call.kind == "freeform":
        item = {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": call.arguments}
    else:
        arguments = as_object(call.arguments)
        item = {"type": "tool_search_call", "call_id": call.id, "execution": "client", "arguments": arguments}
    if call.namespace:
        item["namespace"] = call.namespace
    return item | call.extras if call.extras else item


def tool_list(tools: list[Tool], *, default_strict: bool | None) -> list[Json]:
    written: list[Json] = []
    members: dict[str, list[Json]] = {}
    for tool in tools:
        if tool.inline:
            continue
        into = written
        if space := tool.namespace:
            if space.name not in members:
                members[space.name] = []
                fields = {"name": space.name, "description": space.description, "tools": members[space.name]}
                written.append({"type": "namespace", **fields})
            into = members[space.name]
        into.append(_tool(tool, default_strict))
    return written


def _tool(tool: Tool, default_strict: bool | None) -> Json:
    written: Json
    parameters = tool.schema or openai.NO_ARGUMENTS
    if tool.kind == "function":
        written = {"type": "function", "name": tool.name, "description": tool.description, "parameters": parameters}
        if (strict := default_strict if tool.strict is None else tool.strict) is not None:
            written["strict"] = strict
    elif tool.kind == "freeform":
        written = {"type": "custom", "name": tool.name, "description": tool.description}
        if grammar := tool.grammar:
            written["format"] = {"type": "grammar", "syntax": grammar.syntax, "definition": grammar.definition}
    else:
        written = {"type": "tool_search", "execution": "client", "description": tool.description}
        written["parameters"] = parameters
    if tool.deferred:
        written["defer_loading"] = True
    return written | tool.extras if tool.extras else written
