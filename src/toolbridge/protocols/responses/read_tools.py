"""The tools of a Responses request, wherever in it they are declared."""

from msgspec import Raw

from toolbridge.conversation.request import Grammar, HostedTool, Namespace, Tool
from toolbridge.jsontext import ABSENT, Json, plain
from toolbridge.protocols.shapes import Shape, invalid, schema, string

TOOL_SEARCH = "tool_search"
_CLIENT_RUN = ("local_shell", "shell", "apply_patch", "computer", "computer_use_preview")


class ToolShape(Shape):
    type: str
    name: str | None = None
    description: Raw = ABSENT
    parameters: Raw = ABSENT
    strict: bool | None = None
    defer_loading: bool | None = None
    format: Json | None = None
    tools: list[ToolShape] | None = None
    execution: str | None = None
    external_web_access: bool | None = None


class Toolbox:
    """Gathers tools in the order of their first mention, so that a longer history only adds to them."""

    def __init__(self) -> None:
        self._tools: dict[tuple[str, str], Tool] = {}
        self.hosted: list[HostedTool] = []

    @property
    def tools(self) -> list[Tool]:
        return list(self._tools.values())

    def add(self, shapes: list[ToolShape], *, inline: bool, namespace: Namespace | None = None) -> list[str]:
        """Add the tools, and return their qualified names."""
        names = []
        for shape in shapes:
            if shape.type == "namespace":
                space = Namespace(_name(shape), plain(string(shape.description, "tools")))
                names += self.add(shape.tools or [], inline=inline, namespace=space)
            elif tool := _tool(shape):
                if namespace or inline:
                    tool.namespace, tool.inline = namespace, inline
                names.append(tool.qualified_name if namespace else tool.name)
                self._tools.setdefault((names[-1], tool.name), tool)
            else:
                is_search = shape.type.startswith("web_search")
                self.hosted.append(HostedTool(shape.type, shape.as_json(), is_search, shape.type in _CLIENT_RUN))
        return names


def _tool(shape: ToolShape) -> Tool | None:
    description, parameters = string(shape.description, "tools"), schema(shape.parameters, "tools")
    deferred = bool(shape.defer_loading)
    if shape.type == "function":
        return Tool(_name(shape), description, parameters, strict=shape.strict, deferred=deferred, extras=shape.unknown)
    if shape.type == "custom":
        wanted = shape.format or {}
        rules = wanted.get("definition")
        grammar = Grammar(str(wanted.get("syntax")), rules) if isinstance(rules, str) else None
        return Tool(
            _name(shape), description, kind="freeform", grammar=grammar, deferred=deferred, extras=shape.unknown
        )
    if shape.type == TOOL_SEARCH and shape.execution == "client":
        return Tool(TOOL_SEARCH, description, parameters, kind="search", extras=shape.unknown)
    return None


def _name(shape: ToolShape) -> str:
    if not shape.name:
        raise invalid(f"A tool of type `{shape.type}` needs a `name`", "tools")
    return shape.name
