"""An answer that is nothing but calls in JSON or Python, with no markers or in a wrapper that no dialect has."""

import re
from collections.abc import Iterable

from toolbridge.dialects.call import Call
from toolbridge.dialects.grammar import json_call, python_call
from toolbridge.jsonstream import Cursor, Malformed, Reading

_FIRST_CHARACTERS = ("{", "[", "<")
_TAG_NAME = re.compile(r"[\w:-]*")
_WRAPPER = re.compile("tool|func|call|action|invoke|json|xml|response", re.IGNORECASE)


def starts(first: str, tool_names: Iterable[str]) -> list[str]:
    """The ways in which a bare call can start with this character."""
    return [first] if first in _FIRST_CHARACTERS else [f"{name}(" for name in tool_names if name[:1] == first]


def bare_calls(cursor: Cursor, call: Call) -> Reading[None]:
    wrapper = ""
    if (yield from cursor.take("<")):
        wrapper = yield from cursor.run(_TAG_NAME)
        if not (_WRAPPER.search(wrapper) and (yield from cursor.take(">"))):
            raise Malformed("this tag is no wrapper of calls")
    in_list = yield from cursor.accept("[")
    while True:
        yield from cursor.blank()
        call.starts_here()
        if (yield from cursor.peek("{")):
            yield from json_call(cursor, call, needs_arguments=True)
            call.close()
        else:
            yield from python_call(cursor, call)
        if not (in_list and (yield from cursor.accept(","))):
            break
    if in_list:
        yield from cursor.expect("]")
    if wrapper:
        yield from cursor.accept(f"</{wrapper}>")
