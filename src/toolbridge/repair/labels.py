"""The reply stage that labels parts for the client: its own tool names, unique call ids, and who issued reasoning."""

from msgspec.structs import replace

from toolbridge.conversation.events import Event, PartEnd, PartStart, Send
from toolbridge.conversation.parts import Reasoning, ReasoningState, ToolCall
from toolbridge.repair.context import TranslationContext
from toolbridge.repair.ids import CallIds
from toolbridge.repair.request import Repaired


class Labeller:
    def __init__(self, send: Send, repaired: Repaired, context: TranslationContext) -> None:
        self._send = send
        self._offered, self._ids = repaired.offered, CallIds(context, repaired.call_ids)
        self._context = context
        self._call_ids: dict[int, str] = {}
        self._has_unmarked_reasoning = False

    def send(self, event: Event) -> None:
        if type(event) is PartStart or type(event) is PartEnd:
            if isinstance(event.part, ToolCall):
                event = type(event)(event.index, self._call(event.index, event.part))
            elif isinstance(event.part, Reasoning):
                self._has_unmarked_reasoning = not self._call_ids
                event = type(event)(event.index, self._reasoning(event.part))
        self._send(event)

    def _call(self, index: int, call: ToolCall) -> ToolCall:
        if index not in self._call_ids:
            self._call_ids[index] = self._ids.for_client(call.id, after_reasoning=self._has_unmarked_reasoning)
            self._has_unmarked_reasoning = False
        call = replace(call, id=self._call_ids[index])
        if not call.namespace and (tool := self._offered.get(call.name)):
            call.name, call.namespace = tool.name, tool.namespace.name if tool.namespace else ""
            call.kind = "search" if tool.kind == "search" else call.kind
        return call

    def _reasoning(self, part: Reasoning) -> Reasoning:
        """Name the state's issuer. Within one protocol it has none, so the conversation also works without us."""
        context = self._context
        if part.state and context.native:
            return part
        return replace(part, state=replace(part.state or ReasoningState(context.protocol), issuer=context.issuer))
