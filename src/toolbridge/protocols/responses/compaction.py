"""Compaction on any upstream: the model writes a summary, and the client keeps it as an opaque item."""

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Event, Failure, Finish, PartEnd, PartStart, Reply, Send
from toolbridge.conversation.parts import Native, Reasoning, text_of
from toolbridge.jsontext import Json, decode, encode, plain
from toolbridge.protocols import envelope
from toolbridge.protocols.shapes import read

TRIGGER = "compaction_trigger"
PROMPT = (
    "The conversation above is about to be replaced by your summary of it. Write that summary now, as plain text, "
    "and call no tool. Whoever continues will see nothing else, so give: what the user asked for and every "
    "constraint they set; what has been done, with the files, commands and results that matter; what was decided "
    "or ruled out, and why; and what remains, starting with the very next step."
)
_INTRODUCTION = "This is a summary of the conversation so far, which it replaces. Carry on from it.\n\n"


def summary_in(encrypted_content: str) -> str | None:
    """The summary in a compaction item of ours, worded for the model; None if the item is another vendor's."""
    parts = envelope.unpack(encrypted_content) if encrypted_content.startswith(envelope.PREFIX) else []
    return _INTRODUCTION + parts[0].text if parts else None


def with_trigger(compact_request: bytes) -> tuple[bytes, list[Json]]:
    """The ordinary request that does the work of `/responses/compact`, and the user's messages, which are kept."""
    body = read(compact_request, dict[str, object])
    given = body.get("input") or []
    items = given if isinstance(given, list) else [{"role": "user", "content": given}]
    kept = [_as_output(item) for item in items if isinstance(item, dict) and item.get("role") == "user"]
    return encode(body | {"input": [*items, {"type": TRIGGER}], "stream": False, "store": False}), kept


def compacted(response: bytes, kept: list[Json]) -> bytes:
    """The answer of `/responses/compact`, from that of the ordinary request."""
    body = decode(response)
    kept = [{"id": f"msg_tb{body['id'][5:]}k{at}"} | item for at, item in enumerate(kept)]
    fields = {name: body[name] for name in ("id", "created_at", "usage")}
    return encode(fields | {"object": "response.compaction", "output": [*kept, *body["output"]]})


def _as_output(message: Json) -> Json:
    content = message.get("content")
    parts = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
    return {"type": "message", "status": "completed"} | message | {"content": parts}


class Compactor:
    """A reply stage that gives exactly one compaction item in place of whatever the model wrote."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._reply = Reply()

    def send(self, event: Event) -> None:
        self._reply.send(event)
        if isinstance(event, Failure):
            self._send(event)
        elif isinstance(event, Finish):
            self._finish(event)

    def _finish(self, finish: Finish) -> None:
        parts = self._reply.parts
        item = next((part for part in parts if isinstance(part, Native) and part.kind == "compaction"), None)
        summary = plain(text_of(parts)).strip()
        if item is None and summary and finish.reason in ("stop", "tool_calls"):
            fields = {"type": "compaction", "encrypted_content": envelope.pack([Reasoning(summary)])}
            item = Native("compaction", fields, is_item=True)
        if item is None:
            self._send(Failure(ApiError("server", "The model did not finish a summary to compact the history to.")))
            return
        for event in (self._reply.start, PartStart(0, item), PartEnd(0, item), Finish("stop", finish.usage)):
            self._send(event)
