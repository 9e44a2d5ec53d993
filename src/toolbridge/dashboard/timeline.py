"""A conversation as one call saw it: its history and then its reply, with each result under its call."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from toolbridge.conversation.parts import Part, Reasoning, Text, ToolCall, ToolResult
from toolbridge.diagnosis.exchange import Exchange
from toolbridge.diagnosis.finding import Finding
from toolbridge.diagnosis.texts import text_in
from toolbridge.diagnosis.tool_calls import hazards
from toolbridge.display import excerpt
from toolbridge.store.database import Database
from toolbridge.store.queries import Filter, find_call, list_calls

_LARGEST_OPENING = 250_000  # bytes; a list reads one for each of its rows


@dataclass
class Step:
    number: int
    role: str
    part: Part
    is_reply: bool = False
    result: ToolResult | None = None

    @property
    def kind(self) -> str:
        kinds = {ToolCall: "call", ToolResult: "result", Reasoning: "reasoning"}
        return kinds.get(type(self.part), "system" if self.role == "developer" else self.role)

    @property
    def hazards(self) -> list[Finding]:
        return list(hazards([self.part])) if isinstance(self.part, ToolCall) else []

    def whole(self) -> str:
        return text_in(self.part) + (f"\n\n{text_in(self.result)}" if self.result else "")


def steps_of(exchange: Exchange) -> list[Step]:
    request = exchange.client_request
    if request and request.previous_response:  # the client sent only what is new
        request = exchange.upstream_request or request
    history = [(message.role, part) for message in (request.messages if request else []) for part in message.parts]
    steps: list[Step] = []
    unanswered: dict[str, list[Step]] = {}  # ids may collide
    for at, (role, part) in enumerate([*history, *(("assistant", part) for part in exchange.reply)]):
        if isinstance(part, ToolResult) and unanswered.get(part.call_id):
            unanswered[part.call_id].pop(0).result = part
        elif not isinstance(part, Text | Reasoning) or part.text.strip():
            steps.append(Step(len(steps) + 1, role, part, is_reply=at >= len(history)))
            if isinstance(part, ToolCall):
                unanswered.setdefault(part.id, []).append(steps[-1])
    return steps


@lru_cache(maxsize=256)
def task_of(database: Database, conversation: str, started: float) -> str:
    """What the user first asked for. Agents put their own words ahead of that, or in tags."""
    first = list_calls(database, Filter(conversation=conversation, before=started + 0.001), 1)
    call = find_call(database, first[0].id) if first and first[0].request_bytes <= _LARGEST_OPENING else None
    if not (call and (request := Exchange(call).client_request)):
        return ""
    opening = takewhile(lambda message: message.role != "assistant", request.messages)
    said = [part.text for one in opening if one.role == "user" for part in one.parts if isinstance(part, Text)]
    return excerpt(max(reversed(said), key=lambda text: not text.lstrip().startswith("<"), default=""), 90)
