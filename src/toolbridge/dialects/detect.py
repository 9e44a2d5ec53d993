"""Questions about a whole reply's text: is it plain, does it look like a call, is it one call in a code fence?"""

import re
from collections.abc import Callable, Iterable

from toolbridge.conversation.events import Reply
from toolbridge.conversation.parts import ToolCall
from toolbridge.conversation.request import Tool
from toolbridge.dialects.arguments import fits
from toolbridge.dialects.families import FAMILIES
from toolbridge.dialects.lexicon import lexicon
from toolbridge.dialects.quoting import Quoting
from toolbridge.dialects.scanner import Scanner, begins_plainly
from toolbridge.jsonstream import Markers

# Harmony has no opener of its own for a call: the recipient in a header makes it one.
_OPENERS = Markers("to=functions.", *(tag for dialect in FAMILIES for tag in dialect.openers | dialect.wrappers))
_FENCE = re.compile(r"(`{3,}+|~{3,}+)[\w+-]*+")
_BARE_CALL = re.compile(
    r"""(?:<\w++>)?[\s\[]*+\{\s*+(?:["']type["'][^,]{0,20},\s*+)?["'](?:name|arguments|parameters|function)["']\s*+:"""
)
_CALL_KEYS = (re.compile(r"""["']name["']\s*+:"""), re.compile(r"""["'](?:arguments|parameters|args)["']\s*+:"""))


def is_plain(text: str, parser: str, offered: dict[str, Tool]) -> bool:
    """Whether a whole answer, which must not be empty, surely has nothing to lift."""
    known = lexicon(parser)
    return begins_plainly(text, known, offered) and not known.markers.pattern.search(text)


def looks_like_call(text: str) -> bool:
    """Whether the text has a dialect's opener that is not quoted, or is nothing but a call, fenced or in bare JSON."""
    text = inside_fence(text) or text.strip()
    if _BARE_CALL.match(text) and text.endswith(("}", "]", ">")) and all(key.search(text) for key in _CALL_KEYS):
        return True
    if not _OPENERS.pattern.search(text):
        return False
    quoting, start = Quoting(), 0
    for opener in _OPENERS.pattern.finditer(text):
        quoting.prose.append(text[start : opener.start()])
        start = opener.start()
        if not quoting.is_quoted():
            return True
    return False


def fenced_call(
    text: str, offered: dict[str, Tool], *, results: Callable[[], Iterable[str]] = tuple
) -> ToolCall | None:
    """The call, with no id yet, if the text is nothing but one code fence around one call that fits an offered tool.

    `results` gives the tool results and user messages. A call that repeats one of them does not count.
    """
    if not (code := inside_fence(text)):
        return None
    reply = Reply()
    scanner = Scanner(reply.send, offered, results=results, recovery=True)
    scanner.feed(code)
    scanner.close()
    match reply.parts:
        case [ToolCall() as call] if not scanner.error and fits(call, offered[call.name]):
            return call
    return None


def inside_fence(text: str) -> str:
    """The code, if the text is nothing but one code fence."""
    text = text.strip()
    opener = text.endswith(("```", "~~~")) and _FENCE.match(text)
    return text[opener.end() : -len(opener[1])].strip() if opener and text.endswith(opener[1]) else ""
