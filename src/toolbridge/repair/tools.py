"""Offering the client's tools in a form that the upstream takes."""

import re
from functools import lru_cache

from msgspec import Raw
from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.ids import stable_id
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import ToolCall
from toolbridge.conversation.request import HostedTool, Request, Tool, ToolChoice, qualified
from toolbridge.jsontext import plain
from toolbridge.repair import schemas
from toolbridge.repair.context import TranslationContext

_ONE_STRING = Raw(
    b'{"type":"object","properties":{"input":{"type":"string","description":"The tool\'s whole input, as raw text."}},'
    b'"required":["input"],"additionalProperties":false}'
)
_NO_SEARCH = "Web search is not available here. Say so plainly, and do not make up results."


class Tools:
    """The tools as the upstream gets them, and the client's tool for each name."""

    def __init__(self, request: Request, loaded: list[Tool], context: TranslationContext) -> None:
        """`loaded` are those of the request's tools that the model may see."""
        self._context = context
        self.names: dict[tuple[str, str], str] = {}  # the upstream's, by the client's namespace and name
        self._namespaces: set[str] = set()
        self.offered: dict[str, Tool] = {}  # the client's tool, by each name that the model may call it
        self.instructions: list[str] = []  # what the model must be told about tools that it lacks
        self.freeform = {tool.name for tool in loaded if tool.kind == "freeform"}
        choice = request.tool_choice
        allowed = choice.allowed if choice else None
        self.sent = [self._offer(tool) for tool in loaded if allowed is None or tool.name in allowed]
        if len(self.names) < len(self.sent):
            context.notes.repair(NoteCode.TOOL_REPEATED, "a tool that was declared twice was offered once")
            self.sent = list({(tool.namespace, tool.name): tool for tool in self.sent}.values())
        if len(loaded) < len(request.tools):
            context.notes.repair(NoteCode.TOOL_SEARCH_EMULATED, "deferred tools that no search found were left out")
        self._allow_short_names()
        self.hosted = self._hosted(request)
        self.choice = self._choice(choice) if choice else None

    def upstream_name(self, call: ToolCall) -> tuple[str, str]:
        """Return the namespace and the name that the upstream gets for a call in the history."""
        known, pattern = self.names.get((call.namespace, call.name)), self._context.quirks.tool_names
        if self._context.native_features:
            return call.namespace, call.name if known else _legal_name("", call.name, pattern)
        return "", known or _legal_name(call.namespace, call.name, pattern)

    def _offer(self, tool: Tool) -> Tool:
        context = self._context
        space = tool.namespace.name if tool.namespace else ""
        name = _legal_name(space, tool.name, context.quirks.tool_names)
        if name in self.offered and (space, tool.name) not in self.names:
            name = _hashed(name, f"{space} {tool.name}")
        self.offered[name], self.names[space, tool.name] = tool, name
        schema = tool.schema and schemas.fit(tool.schema, context.quirks)
        is_plain = tool.kind == "function" and not (space or tool.deferred or tool.inline or tool.extras)
        if is_plain and name == tool.name and schema is tool.schema:
            return tool
        sent = replace(tool, schema=schema, extras=context.extras(tool.extras))
        if tool.kind == "freeform" and not context.quirks.freeform_tools:
            sent = replace(sent, description=_described(tool), schema=_ONE_STRING, kind="function", grammar=None)
            context.notes.repair(NoteCode.FREEFORM_LOWERED, f"{tool.name} was offered as a function of one string")
        if schema is not tool.schema:
            context.notes.repair(NoteCode.SCHEMA_REWRITTEN, f"the schema of {tool.name} was simplified")
        if not context.native_features:
            self._flatten(sent, name)
        return sent

    def _flatten(self, tool: Tool, name: str) -> None:
        if space := tool.namespace:
            is_first = space.name not in self._namespaces
            self._namespaces.add(space.name)
            if is_first and space.description:
                tool.description = f"{plain(tool.description)}\n\nAbout the {space.name} tools: {space.description}"
            self._context.notes.repair(
                NoteCode.NAMESPACE_FLATTENED, f"the tools of {space.name} were offered one by one"
            )
        elif name != tool.name:
            self._context.notes.repair(NoteCode.TOOL_RENAMED, f"{tool.name} was offered as {name}")
        tool.name, tool.namespace, tool.deferred, tool.inline = name, None, False, False
        if tool.kind == "search":
            tool.kind = "function"

    def _allow_short_names(self) -> None:
        """Accept a tool's name without its namespace where that is unambiguous, since prompts use that name."""
        short: dict[str, Tool | None] = {}
        for name, tool in self.offered.items():
            if name != tool.name and tool.name not in self.offered:
                short[tool.name] = None if tool.name in short else tool
        self.offered |= {name: tool for name, tool in short.items() if tool}

    def _hosted(self, request: Request) -> list[HostedTool]:
        context, kept = self._context, []
        forced = request.tool_choice is not None and request.tool_choice.mode == "hosted"
        for tool in request.hosted_tools:
            is_the_task = tool.is_search and (forced or not request.tools)
            if context.native and context.quirks.hosted_tools and tool.kind not in context.quirks.drop_items:
                kept.append(tool)
            elif is_the_task and context.quirks.web_search and context.quirks.hosted_tools and not context.native:
                kept.append(HostedTool("web_search", {}, is_search=True))
            elif tool.client_runs_it:
                message = f"The built-in tool `{tool.kind}` exists only at its own vendor. Declare it as a function."
                raise ApiError("invalid_request", message, param="tools")
            else:
                context.notes.loss(NoteCode.HOSTED_TOOL_DROPPED, f"the upstream has no hosted tool `{tool.kind}`")
                self.instructions = [_NO_SEARCH] if is_the_task else self.instructions
        return kept

    def _choice(self, choice: ToolChoice) -> ToolChoice | None:
        if choice.mode == "hosted":
            if not self.hosted:
                return None
            return choice if self._context.native else ToolChoice("hosted")
        if choice.mode != "tool":
            return ToolChoice(choice.mode) if self.sent or self.hosted else None
        named = (key for key in self.names if key[1] == choice.name and choice.namespace in ("", key[0]))
        if (key := min(named, default=None)) is None:
            message = f"`tool_choice` names the tool `{choice.name}`, which the request does not offer."
            raise ApiError("invalid_request", message, param="tool_choice")
        return choice if self._context.native_features else ToolChoice("tool", self.names[key])


def _described(tool: Tool) -> str:
    text = f"{plain(tool.description)}\n\nHere this tool is a function: put its whole raw text in the string `input`."
    if grammar := tool.grammar:
        text += f" That text must follow this {grammar.syntax} grammar:\n{grammar.definition}"
    return text.lstrip()


@lru_cache(maxsize=4096)
def _legal_name(namespace: str, name: str, pattern: str) -> str:
    name = qualified(namespace, name)
    return name if re.fullmatch(pattern, name) else _hashed(name, name)


def _hashed(name: str, identity: str) -> str:
    """Return a name that every upstream takes. Both ends are kept, since an MCP server's tools differ at the end."""
    safe = re.sub(r"^(?![a-zA-Z_])|[^a-zA-Z0-9_-]", "_", name)
    return f"{safe if len(safe) <= 55 else f'{safe[:24]}_{safe[-30:]}'}_{stable_id(identity, 8)}"
