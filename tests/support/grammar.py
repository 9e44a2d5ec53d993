"""The grammar that every stream of events keeps."""

from toolbridge.conversation.events import Delta, Failure, Finish, PartEnd, PartStart, Start, Unknown
from toolbridge.conversation.parts import Reasoning, Text, ToolCall


def _content(part):
    if isinstance(part, ToolCall):
        return part.arguments
    return part.text if isinstance(part, Text | Reasoning) else ""


def check(events):
    assert events, "no events"
    *body, ending = events
    assert isinstance(ending, Finish | Failure), f"the last event is {ending}"
    started, deltas = {}, {}
    for position, event in enumerate(body):
        match event:
            case Start():
                assert position == 0, "Start is not the first event"
            case PartStart(index, part):
                assert index not in started, f"part {index} starts twice"
                assert not _content(part), f"part {index} starts with content"
                started[index], deltas[index] = part, []
            case Delta(index, text):
                assert index in deltas, f"a delta for part {index}, which is not open"
                deltas[index].append(text)
            case PartEnd(index, part):
                assert index in deltas, f"the end of part {index}, which is not open"
                assert type(part) is type(started[index]), f"part {index} changes its type"
                assert getattr(part, "kind", None) == getattr(started[index], "kind", None)
                sent = "".join(deltas.pop(index))
                assert sent == _content(part), f"part {index}: the deltas add up to {sent!r}, not {_content(part)!r}"
            case Unknown(_, index):
                assert index is None or index in started, f"an event about part {index}, which has not started"
            case _:
                raise AssertionError(f"{event} is not the last event")
    if isinstance(ending, Finish):
        for index in deltas:
            assert isinstance(started[index], ToolCall), f"part {index} never ends"
