"""Takes a patch out of the code fence, heredoc or JSON that a model put around it. The patch itself is not touched."""

import re

import msgspec

from toolbridge.conversation.request import Tool
from toolbridge.jsonstream import Sink
from toolbridge.jsontext import decode

_BEGIN = "*** Begin Patch"
WRAPPER_STARTS = ("```", "~~~", "{", '"', "<<", "apply_patch", "applypatch", "cat ")
_LONGEST_PREAMBLE = 512
_FENCE = re.compile(r"(?P<closer>`{3,}+|~{3,}+)[^\n`]*+\n")
_HEREDOC = re.compile(r"""(?:apply_?patch|cat)? *+<<-? *+(['"]?)(?P<closer>\w++)\1[ \r]*+\n""")


def takes_patches(tool: Tool) -> bool:
    return "patch" in tool.name.lower() or (tool.grammar is not None and _BEGIN in tool.grammar.definition)


def unwrap(text: str, tool: Tool) -> str:
    """The patch inside the text, or else the text as it is."""
    inside: str | None = text
    for _ in range(4):  # wrappers nest, as a heredoc in a fence does
        if inside is None:
            break
        if inside.lstrip().startswith(_BEGIN):
            return text if inside is text else inside.lstrip()
        inside = _inside(inside.strip(), tool)
    return text


def _inside(text: str, tool: Tool) -> str | None:
    # To a tool that runs shell scripts, a heredoc is the command itself.
    if opening := _FENCE.match(text) or (_HEREDOC.match(text) if takes_patches(tool) else None):
        body, newline, last_line = text[opening.end() :].rpartition("\n")
        closer, last_line = opening["closer"], last_line.strip()
        closes = last_line.startswith(closer) and not last_line[len(closer) :].strip("`~")
        return body + newline if closes else None
    try:
        value: object = decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    values = list(value.values()) if isinstance(value, dict) else [value]
    if takes_patches(tool):  # as in {"command": ["apply_patch", "..."]}
        values = [item for value in values for item in (value if isinstance(value, list) else [value])]
    elif len(values) > 1:
        return None
    patches = [value for value in values if isinstance(value, str) and _BEGIN in value]
    return patches[0] if len(patches) == 1 else None


class PatchFilter:
    """Passes a freeform tool's text on as it comes, unless it starts like a wrapped patch."""

    def __init__(self, tool: Tool, sink: Sink) -> None:
        self._tool = tool
        self._sink = sink
        self._held: list[str] | None = []
        self._wrapped = False

    @property
    def passes_all(self) -> bool:
        return self._held is None

    def write(self, text: str) -> None:
        if self._held is None:
            self._sink(text)
            return
        self._held.append(text)
        if self._wrapped:
            return
        held = "".join(self._held)
        start = held[:_LONGEST_PREAMBLE].lstrip()
        may_be_wrapper = any(start.startswith(wrapper) or wrapper.startswith(start) for wrapper in WRAPPER_STARTS)
        self._wrapped = may_be_wrapper and _BEGIN in start
        if not self._wrapped and (not may_be_wrapper or len(held) >= _LONGEST_PREAMBLE):
            self._held = None
            self._sink(held)

    def finish(self) -> bool:
        """Returns whether a patch was unwrapped."""
        held = "".join(self._held or ())
        text = unwrap(held, self._tool) if self._wrapped else held
        if text:
            self._sink(text)
        return text != held
