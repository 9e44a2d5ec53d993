"""What a diagnosis is made of."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    severity: Literal["error", "warning"]  # an error stops or misleads the agent; a warning may
    code: str  # from a small fixed set; with spaces for its underscores, it is the finding's short label
    summary: str  # may quote the model, so it must be shown as text
    advice: str
