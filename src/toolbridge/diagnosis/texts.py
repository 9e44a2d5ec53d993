"""The parts of a recorded call, as text."""

from toolbridge.conversation.parts import Media, Native, Part, Reasoning, Text, ToolCall, ToolResult


def text_in(part: Part) -> str:
    """An image is named and never loaded: its address could be anyone's."""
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
            return f"[{part.kind}]"
