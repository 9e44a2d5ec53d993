"""A request for one reply."""

from typing import Literal

from msgspec import Raw, Struct, field

from toolbridge.conversation.ids import new_id
from toolbridge.conversation.parts import CallKind, Part
from toolbridge.jsontext import ABSENT, Json, LazyStr

type Role = Literal["system", "developer", "user", "assistant"]
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
BUDGETS = dict(zip(EFFORTS, (0, 1024, 2048, 8192, 16384, 24576, 32768), strict=True))


class Message(Struct, frozen=True, gc=False):
    """Tool results are parts of a user message."""

    role: Role
    parts: list[Part]
    extras: Json | None = None


def count_system_messages(messages: list[Message]) -> int:
    """Return how many system and developer messages come before the first other one."""
    for at, message in enumerate(messages):
        if message.role in ("user", "assistant"):
            return at
    return len(messages)


def opening_parts(messages: list[Message]) -> list[Part]:
    """Return all that the user said before the first reply."""
    parts: list[Part] = []
    for message in messages:
        if message.role == "assistant":
            break
        if message.role == "user":
            parts += message.parts
    return parts


class Grammar(Struct):
    syntax: str
    definition: str


class Namespace(Struct, frozen=True):
    name: str
    description: str = ""


def qualified(namespace: str, name: str) -> str:
    """Return one name for a tool in a namespace. Codex puts its top-level tools under `functions`."""
    return name if namespace in ("", "functions") else f"{namespace.removesuffix('__')}__{name}"


class Tool(Struct, gc=False):
    """A tool that the client runs."""

    name: str
    description: LazyStr = ""
    schema: Raw = ABSENT  # JSON Schema of a function's arguments
    kind: CallKind = "function"
    strict: bool | None = None
    grammar: Grammar | None = None  # of a freeform tool's text
    namespace: Namespace | None = None
    deferred: bool = False  # hidden from the model until a tool search finds it
    inline: bool = False  # declared by a native part of the history, not in the list of tools
    extras: Json | None = None

    @property
    def qualified_name(self) -> str:
        return qualified(self.namespace.name if self.namespace else "", self.name)


class HostedTool(Struct):
    """A tool that one vendor defines, kept as it came."""

    kind: str
    extras: Json  # empty for the upstream's own web search, when it replaces another vendor's
    is_search: bool = False
    client_runs_it: bool = False


class ToolChoice(Struct):
    mode: Literal["auto", "none", "required", "tool", "hosted"] = "auto"
    name: str = ""
    namespace: str = ""
    allowed: list[str] | None = None  # the only tools that may be called


class Thinking(Struct):
    """How hard to reason, as the client put it. With neither an effort nor a budget, the model decides."""

    effort: str = ""  # one of EFFORTS; "none" switches reasoning off
    budget: int | None = None
    visible: bool = False  # the client asked to read the reasoning
    extras: Json | None = None  # the client's own fields, kept until a repair changes the setting

    @property
    def level(self) -> str:
        """The effort, or the one nearest to the budget."""
        if self.effort or self.budget is None:
            return self.effort
        return next((effort for effort in EFFORTS[2:5] if self.budget < 2 * BUDGETS[effort]), "high")

    @property
    def tokens(self) -> int:
        """The budget, or the one that the effort stands for."""
        return self.budget if self.budget is not None else BUDGETS.get(self.effort, BUDGETS["medium"])


class OutputFormat(Struct):
    """The reply must be JSON: any object, or one that fits `schema`."""

    schema: Raw = ABSENT
    name: str = "output"
    description: str = ""
    strict: bool | None = None


class Request(Struct, kw_only=True):
    id: str = field(default_factory=new_id)  # names the reply, and the request in its trace
    protocol: str  # the one that it was read from, which all its extras belong to
    model: str
    messages: list[Message]
    preamble: int = 0  # how many of the first messages came from other fields than the history's list
    stream: bool = False
    tools: list[Tool] = field(default_factory=list)
    hosted_tools: list[HostedTool] = field(default_factory=list)
    tool_choice: ToolChoice | None = None
    parallel_calls: bool | None = None
    max_tokens: int | None = None  # of the reply, reasoning included
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: list[str] = field(default_factory=list)
    thinking: Thinking | None = None
    output_format: OutputFormat | None = None
    session: str = ""  # the client's own name for the conversation, which prefix caches are keyed by
    previous_response: str = ""
    item_references: list[str] = field(default_factory=list)  # ids of stored items that the history refers to
    store: bool | None = None
    compact: bool = False  # asks for the history to be compacted, not answered
    extras: Json = field(default_factory=dict)
    # What the protocol's reader leaves for its own reply writer, such as the settings that a reply repeats.
    echo: Json = field(default_factory=dict)
