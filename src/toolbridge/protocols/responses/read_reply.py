"""A Responses reply, read into events. Servers leave out deltas, item events or the final output, so all are read."""

from collections import Counter

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.parts import Native, Reasoning, ReasoningState, Text, ToolCall
from toolbridge.jsontext import Json, dumps, unnamed
from toolbridge.protocols import openai
from toolbridge.protocols.assembler import Assembler, Draft, UnreadableReply
from toolbridge.protocols.errors import error_from
from toolbridge.protocols.protocol import ReplyReader
from toolbridge.protocols.responses.read_request import NAME, reasoning_text
from toolbridge.protocols.responses.read_tools import TOOL_SEARCH

# The type of item that each kind of delta belongs to.
_DELTAS = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.function_call_arguments.delta": "function_call",
    "response.custom_tool_call_input.delta": "custom_tool_call",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
}
_RESTATEMENTS = {
    "response.output_text.done": ("message", "text"),
    "response.function_call_arguments.done": ("function_call", "arguments"),
    "response.custom_tool_call_input.done": ("custom_tool_call", "input"),
}
_PART_ENDS = {"response.content_part.done", "response.reasoning_text.done"}
_REDUNDANT = {
    *(name.replace(".delta", ".done") for name in _DELTAS),
    *(
        f"response.{part}_part.{edge}"
        for part in ("content", "reasoning", "reasoning_summary")
        for edge in ("added", "done")
    ),
    *("response.in_progress", "response.queued", "keepalive", "ping"),
}
_CONTENT_FIELDS = {"type", "text", "refusal"}
_ITEM_FIELDS = {"type", "id", "status", "role", "content", "summary", "encrypted_content"}
_CALL_FIELDS = {"type", "id", "status", "call_id", "name", "namespace", "arguments", "input", "execution"}
_RESPONSE_FIELDS = {
    *(
        "id",
        "object",
        "created_at",
        "completed_at",
        "status",
        "incomplete_details",
        "error",
        "model",
        "output",
        "usage",
    ),
    *("instructions", "tools", "tool_choice", "store", "previous_response_id", "prompt_cache_key"),
}


class _Item:
    """An output item, with a draft for each of its content parts.

    Parts are told apart by the events that begin and end them. `content_index` cannot be used for that: vLLM 0.15
    raises it with every event.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.drafts: list[Draft] = []
        self.extras: Json = {}
        self.part_is_done = False  # the next text belongs to a new content part
        self.summary_index: object = None  # of the reasoning that is being written
        self.done = False


class ResponsesReader(ReplyReader):
    def __init__(self, out: Assembler) -> None:
        super().__init__(out)
        self._items: list[_Item] = []
        self._open: dict[str, list[_Item]] = {}  # by type; one that is done goes when it comes to the top
        self._known: dict[object, _Item] = {}  # by id, call id and output index, whichever the server uses
        self._ids_repeat = False
        self._run: tuple[object, Draft] | None = None  # the last event's place, if that was a delta, and its draft

    def event(self, payload: Json) -> None:
        name = payload.get("type") or ("error" if payload.get("error") else "")
        place = name, payload.get("item_id"), payload.get("output_index")
        if self._run and self._run[0] == place:  # most of any stream
            self.out.add(self._run[1], payload["delta"])
            return
        self._run = None
        if kind := _DELTAS.get(name):
            target = self._owner(payload, kind)
            self._delta(target, name, payload)
            if kind != "reasoning" and not target.done:
                self._run = place, target.drafts[-1]
        elif name in _RESTATEMENTS:
            kind, field = _RESTATEMENTS[name]
            self._restate(self._owner(payload, kind), payload.get(field) or "")
        elif name in _PART_ENDS:
            if item := self._known.get(payload.get("item_id")) or self._known.get(payload.get("output_index")):
                item.part_is_done = True
        elif name == "response.output_item.added":
            self._begin(payload["item"], payload.get("output_index"))
        elif name == "response.output_item.done":
            self._end(payload["item"], payload.get("output_index"))
        elif name in ("response.completed", "response.incomplete", "response.failed", "response.done"):
            self.whole({"status": name.removeprefix("response."), **(payload.get("response") or {})})
        elif name == "error":
            self.out.fail(error_from(payload))
        elif name == "response.created":
            self.out.start()
        elif name not in _REDUNDANT:
            owner = self._known.get(payload.get("item_id")) or self._known.get(payload.get("output_index"))
            self.out.unknown(payload, owner.drafts[-1] if owner and owner.drafts else None)

    def whole(self, body: Json) -> None:
        out, status = self.out, body.get("status")
        if usage := body.get("usage"):
            out.usage = openai.read_usage(usage, "input_tokens", "output_tokens")
        if status == "failed" or body.get("error"):
            out.fail(error_from(body.get("error") or "The upstream's response failed, with no reason given."))
            return
        if status is None and "output" not in body:
            raise KeyError("output")
        if status in ("queued", "in_progress", "cancelled"):
            out.fail(ApiError("server", f"The upstream's response is {status}, not finished."))
            return
        if self._items:
            self._complete_streamed(list(body.get("output") or ()))
        else:
            for fields in body.get("output") or ():
                self._complete(self._new_item(fields), fields)
        why = (body.get("incomplete_details") or {}).get("reason")
        out.check_overflow(why)
        is_cut = status == "incomplete" or out.reached_limit  # llama.cpp says "completed" even then
        extras = {name: value for name, value in body.items() if name not in _RESPONSE_FIELDS} if out.native else None
        out.finish("filtered" if why == "content_filter" else "length" if is_cut else "stop", None, extras)

    def close(self, *, said_done: bool) -> None:
        """Do nothing: only a final event finishes a response."""

    def _complete_streamed(self, output: list[Json]) -> None:
        """Match final items with streamed ones. Where ids repeat or change, the order in a type decides."""
        unmatched: dict[str, dict[_Item, None]] = {}
        for item in reversed(self._items):
            unmatched.setdefault(item.kind, {})[item] = None
        counts = Counter(fields["type"] for fields in output)
        in_order = {kind for kind, items in unmatched.items() if len(items) == counts[kind]}
        for fields in output:
            streamed, named = unmatched.get(fields["type"], {}), self._named(fields)
            if named is not None and named in streamed and (fields["type"] not in in_order or not self._ids_repeat):
                del streamed[named]
                item = named
            else:
                item = streamed.popitem()[0] if streamed else self._begin(fields, None)
            if item.done and (call := _call(fields)) and fields["type"] in in_order:
                self._correct_call(item.drafts[0], call, fields)
            self._complete(item, fields)

    def _correct_call(self, draft: Draft, call: ToolCall, fields: Json) -> None:
        """Correct a call from the final response. vLLM 0.23 streams broken JSON for a freeform tool."""
        assert isinstance(draft.part, ToolCall)
        if call.name == draft.part.name and fields.get("status") != "incomplete":
            self.out.complete(draft, _arguments(call, fields))
            self.out.end(draft)

    def _named(self, fields: Json) -> _Item | None:
        item = self._known.get(fields.get("id") or fields.get("call_id"))
        return item if item and item.kind == fields["type"] else None

    def _owner(self, event: Json, kind: str) -> _Item:
        item = self._known.get(event.get("item_id")) or self._known.get(event.get("output_index"))
        if item is None or item.kind != kind:
            item = self._latest_open(kind) or self._begin(
                {"type": kind, "id": event.get("item_id")}, event.get("output_index")
            )
        return item

    def _latest_open(self, kind: str) -> _Item | None:
        items = self._open.get(kind)
        while items and items[-1].done:
            items.pop()
        return items[-1] if items else None

    def _begin(self, fields: Json, index: int | None) -> _Item:
        """Open an item that later events may refer to."""
        self._ids_repeat |= self._named(fields) is not None
        item = self._new_item(fields)
        self._items.append(item)
        self._open.setdefault(item.kind, []).append(item)
        self._known |= {key: item for key in (fields.get("id"), fields.get("call_id"), index) if key not in (None, "")}
        return item

    def _new_item(self, fields: Json) -> _Item:
        item = _Item(fields["type"])
        if item.kind == "message":
            item.extras = unnamed(fields, _ITEM_FIELDS)
        elif item.kind == "reasoning":
            item.drafts.append(self.out.open(Reasoning("", ReasoningState(NAME, "", "summary"))))
        else:
            item.drafts.append(self.out.open(_call(fields) or Native(item.kind, fields, is_item=True)))
        return item

    def _text_draft(self, item: _Item, *, refusal: bool = False) -> Draft:
        """The content part of a message that text now belongs to."""
        last = item.drafts[-1].part if item.drafts and not item.part_is_done else None
        if not (isinstance(last, Text) and last.refusal == refusal):
            item.part_is_done = False
            item.drafts.append(self.out.open(Text("", {"message": item.extras} if item.extras else None, refusal)))
        return item.drafts[-1]

    def _restate(self, item: _Item, whole: str) -> None:
        if item.done:
            return
        if item.kind != "message":
            self.out.complete(item.drafts[0], whole)
        elif not (item.drafts and item.drafts[-1].text == whole):
            self.out.complete(self._text_draft(item), whole)
        item.part_is_done = True

    def _delta(self, item: _Item, name: str, event: Json) -> None:
        text = event["delta"]
        if item.kind == "message":
            if item.done and text.strip():
                raise UnreadableReply("a message went on after its end")
            self.out.add(self._text_draft(item, refusal=name == "response.refusal.delta"), text)
        elif item.kind != "reasoning":
            self.out.add(item.drafts[0], text)
        else:
            draft = item.drafts[0]
            assert isinstance(draft.part, Reasoning) and draft.part.state
            form = "summary" if "summary" in name else "content"
            if not draft.pieces:
                draft.part.state = ReasoningState(NAME, "", form)
            if draft.part.state.kind == form and text:  # the other form says the same again
                is_new = item.part_is_done or event.get("summary_index") != item.summary_index
                self.out.add(draft, f"\n\n{text}" if draft.pieces and is_new else text)
                item.part_is_done, item.summary_index = False, event.get("summary_index")

    def _end(self, fields: Json, index: int | None) -> None:
        named, placed = self._named(fields), self._known.get(index)
        item = named or placed
        # An item that is done may be said again, but a new id or a new index makes it another.
        is_another = named is None or (index is not None and placed is not named)
        if item is None or item.kind != fields["type"] or (item.done and is_another):
            item = self._latest_open(fields["type"]) or self._begin(fields, index)
        self._complete(item, fields)

    def _complete(self, item: _Item, fields: Json) -> None:
        if item.done:
            return
        item.done = True
        out = self.out
        if item.kind == "message":
            item.extras = unnamed(fields, _ITEM_FIELDS)
            self._complete_message(item, fields.get("content") or ())
            return
        draft = item.drafts[0]
        part = draft.part
        if isinstance(part, Reasoning):
            assert part.state is not None
            form = part.state.kind if draft.pieces else "content" if fields.get("content") else "summary"
            part.state = ReasoningState(NAME, fields.get("encrypted_content") or "", form)
            part.extras = {name: fields[name] for name in ("id", "summary", "content") if fields.get(name)}
            part.extras |= unnamed(fields, _ITEM_FIELDS)
            out.complete(draft, reasoning_text({form: fields.get(form)}))
        elif isinstance(part, ToolCall):
            whole = _call(fields)
            assert whole is not None
            part.name, part.id, part.extras = part.name or whole.name, part.id or whole.id, whole.extras
            out.complete(draft, _arguments(part, fields))
            if fields.get("status") == "incomplete":
                out.cut(draft)
        else:
            part.extras = fields
        out.end(draft)

    def _complete_message(self, item: _Item, content: list[Json] | tuple[()]) -> None:
        texts = [entry.get("text") or entry.get("refusal") or "" for entry in content]
        drafts = item.drafts
        streamed = [draft.text for draft in drafts]
        if len(drafts) <= len(texts) and all(map(str.startswith, texts, streamed, strict=False)):
            for at, entry in enumerate(content):
                item.part_is_done = True
                draft = (
                    drafts[at] if at < len(drafts) else self._text_draft(item, refusal=entry.get("type") == "refusal")
                )
                self.out.complete(draft, texts[at])
                draft.part.extras = unnamed(entry, _CONTENT_FIELDS) or None
        else:  # the stream divided the text in another way
            earlier = sum(map(len, streamed[:-1]))
            self.out.complete(drafts[-1], "".join(texts)[earlier:])
        for draft in drafts:
            if item.extras:
                draft.part.extras = (draft.part.extras or {}) | {"message": item.extras}
            self.out.end(draft)


def _arguments(call: ToolCall, fields: Json) -> str:
    text = fields.get("input" if call.kind == "freeform" else "arguments") or ""
    return text if isinstance(text, str) else dumps(text)


def _call(fields: Json) -> ToolCall | None:
    call_id, namespace = str(fields.get("call_id") or ""), str(fields.get("namespace") or "")
    name, extras = str(fields.get("name") or ""), unnamed(fields, _CALL_FIELDS) or None
    match fields["type"]:
        case "function_call":
            return ToolCall(call_id, name, "", "function", namespace, extras)
        case "custom_tool_call":
            return ToolCall(call_id, name, "", "freeform", namespace, extras)
        case "tool_search_call" if fields.get("execution") == "client":
            return ToolCall(call_id, TOOL_SEARCH, "", "search", namespace, extras)
    return None
