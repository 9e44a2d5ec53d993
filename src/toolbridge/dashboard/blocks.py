"""Texts as a page shows them: cut to a size, and patches as diffs."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from toolbridge.conversation.parts import ToolCall
from toolbridge.display import excerpt
from toolbridge.jsontext import Json, decode, dumps

_CHARACTERS = 3000
_LINES = 60
_FIELDS = 8
_PATCH = re.compile(r"^(?:\*\*\* Begin Patch|@@ -\d)", re.MULTILINE)
_LINE_KINDS = {"*** ": "file", "diff ": "file", "--- ": "file", "+++ ": "file", "@@": "hunk", "+": "add", "-": "cut"}
_EDITS = (("old_string", "new_string"), ("oldString", "newString"), ("old_str", "new_str"))


class Block(NamedTuple):
    label: str
    text: str
    diff: list[tuple[str, str]]  # each line's kind and text, if the text is a patch
    left_out: int  # characters


def block(text: str, label: str = "") -> Block:
    shown = _start(text)
    diff = [(_line_kind(line), line) for line in shown.rstrip().split("\n")] if _PATCH.search(shown) else []
    return Block(label, shown.strip("\n"), diff, len(text) - len(shown))


def fields_in(text: str) -> Json | None:
    """None unless the text is a JSON object."""
    try:
        return value if isinstance(value := decode(text), dict) else None
    except (ValueError, RecursionError):
        return None


def call_blocks(call: ToolCall) -> tuple[str, list[Block]]:
    """A line that says what the call is about, and the arguments that do not fit on it."""
    fields = fields_in(call.arguments)
    if fields is None or len(fields) > _FIELDS:
        fields = {"": call.arguments}
    edits = []
    for old, new in _EDITS:
        if isinstance(fields.get(old), str) and isinstance(fields.get(new), str):
            edits.append(_edit(fields.pop(old), fields.pop(new)))
    texts = {excerpt(name, 40): value if isinstance(value, str) else dumps(value) for name, value in fields.items()}
    brief = {name: text for name, text in texts.items() if len(text) <= 100 and "\n" not in text}
    line = "  ".join(text if len(texts) == 1 else f"{name}={text}" for name, text in brief.items())
    return line, [block(text, name) for name, text in texts.items() if name not in brief] + edits


def _edit(old: str, new: str) -> Block:
    before, after = _start(old), _start(new)
    was, now = before.splitlines(), after.splitlines()
    lines = []
    for change, was_from, was_to, now_from, now_to in SequenceMatcher(None, was, now).get_opcodes():
        if change == "equal":
            lines += [("", f" {line}") for line in was[was_from:was_to]]
        else:
            lines += [("cut", f"-{line}") for line in was[was_from:was_to]]
            lines += [("add", f"+{line}") for line in now[now_from:now_to]]
    return Block("", "", lines, len(old) + len(new) - len(before) - len(after))


def _start(text: str) -> str:
    return "\n".join(text[:_CHARACTERS].split("\n")[:_LINES])


def _line_kind(line: str) -> str:
    return next((kind for start, kind in _LINE_KINDS.items() if line.startswith(start)), "")
