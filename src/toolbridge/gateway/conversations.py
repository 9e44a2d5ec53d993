"""Places a finished request in its conversation, for the traces."""

from contextlib import suppress

from cachetools import LRUCache

from toolbridge.conversation.ids import stable_id
from toolbridge.conversation.parts import Part, Text, ToolCall
from toolbridge.conversation.request import Message, Request
from toolbridge.diagnosis.texts import task_in
from toolbridge.gateway.caller import Caller
from toolbridge.store.records import RequestRecord

_REMEMBERED = 4096
_REPLY_CHARACTERS = 200


class Conversations:
    def __init__(self) -> None:
        self._latest_runs: LRUCache[str, str] = LRUCache(_REMEMBERED)  # by how they began
        self._with_task: LRUCache[str, None] = LRUCache(_REMEMBERED)

    def assign(self, record: RequestRecord, caller: Caller, request: Request | None, reply: list[Part]) -> None:
        """Set the record's conversation, parent, task and length of history."""
        if request is None or not record.conversation:
            return
        record.messages, record.parent = len(request.messages), caller.parent_conversation()
        first_reply = _first_reply(request.messages)
        with suppress(ValueError):  # a string that nothing had decoded yet may be invalid
            if (first_reply or reply) and caller.session(request) in ("", record.conversation):  # it has no name
                record.conversation = self._run_of(record, first_reply, reply)
            if record.wire and not (first_reply and record.conversation in self._with_task):
                record.task = task_in(request)
                if first_reply:  # many a first request is the only one
                    self._with_task[record.conversation] = None

    def _run_of(self, record: RequestRecord, first_reply: list[Part], reply: list[Part]) -> str:
        """Return an id that separates runs with the same first message, by the model's first reply.

        Every later request repeats that reply, so any process finds the same id. Only when two runs also got the same
        reply does this process's memory decide.
        """
        beginning = stable_id(record.conversation + _fingerprint(first_reply or reply, record.protocol))
        if first_reply:
            return self._latest_runs.get(beginning, beginning)
        name = self._latest_runs[beginning] = stable_id(record.id) if beginning in self._latest_runs else beginning
        return name


def _first_reply(messages: list[Message]) -> list[Part]:
    parts: list[Part] = []
    for message in messages:
        if message.role == "assistant":
            parts += message.parts
        elif parts:
            break
    return parts


def _fingerprint(reply: list[Part], protocol: str) -> str:
    """What an agent sends back unchanged: its first call's id, or else the text. Gemini's clients may drop ids."""
    for part in reply:
        if type(part) is ToolCall:
            return part.name if protocol == "gemini" else part.id
    text = "".join([part.text for part in reply if isinstance(part, Text)])
    return "".join(text[: 4 * _REPLY_CHARACTERS].split())[:_REPLY_CHARACTERS]
