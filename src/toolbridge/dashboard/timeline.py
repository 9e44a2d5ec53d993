"""A conversation as one call saw it: its history and then its reply, with each result under its call."""

from dataclasses import dataclass

from toolbridge.conversation.parts import Part, Reasoning, ToolCall, ToolResult
from toolbridge.dashboard.blocks import text_in
from toolbridge.diagnosis.exchange import Exchange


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
        elif not isinstance(part, Reasoning) or part.text:
            steps.append(Step(len(steps) + 1, role, part, is_reply=at >= len(history)))
            if isinstance(part, ToolCall):
                unanswered.setdefault(part.id, []).append(steps[-1])
    return steps
