"""The parts of a request or reply, as text."""

from toolbridge.conversation.parts import Media, Native, Part, Reasoning, Text, ToolCall, ToolResult
from toolbridge.conversation.request import Request, opening_parts
from toolbridge.display import first_words

_TASK_CHARACTERS = 200


def text_in(part: Part) -> str:
    """The part's text. An image is named and never loaded, since its address could be anyone's."""
    match part:
        case Text() | Reasoning():
            return part.text
        case ToolCall():
            return part.arguments
        case ToolResult():
            return "\n".join(map(text_in, part.content))
        case Media():
            return f"[{part.media_type}, {part.url or f'{len(part.data) * 3 // 4:,} bytes'}]"
        case Native():
            return "\n".join(map(text_in, part.substitute or [])) or f"[{part.kind}]"


def described_part(part: Part) -> str:
    """The part's text, after a label if it is not an answer."""
    text = text_in(part)
    match part:
        case Reasoning():
            return text and f"[reasoning] {text}"
        case ToolCall():
            return f"[call {part.name}] {text}"
        case ToolResult():
            return f"[result of {part.call_id}] {text}"
    return text


def task_in(request: Request) -> str:
    """The start of what the user first asked for. Agents put their own words ahead of that, or in tags."""
    said = [part for part in opening_parts(request.messages) if isinstance(part, (Text, Native))]
    task = next((text for text in map(text_in, reversed(said)) if not text.lstrip().startswith("<")), None)
    return first_words(task or (text_in(said[-1]) if said else ""), _TASK_CHARACTERS)
