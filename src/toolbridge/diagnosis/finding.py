"""What a diagnosis is made of."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    severity: Literal["error", "warning"]  # an error stops or misleads the agent; a warning may
    code: str  # from a small fixed set; with spaces for its underscores, it is the finding's short label
    summary: str  # may quote the model, so it must be shown as text
    advice: str


def excerpt(text: str, length: int = 120) -> str:
    """The start of the text, on one line."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 1] + "…"
