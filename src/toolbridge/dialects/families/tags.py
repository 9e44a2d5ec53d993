"""Dialects that put each argument between tags, with no escapes."""

import re
from functools import partial

from toolbridge.dialects.arguments import FunctionArguments
from toolbridge.dialects.call import Call
from toolbridge.dialects.grammar import Dialect, Markers, close_json, json_arguments, raw_value, read_name
from toolbridge.jsonstream import Cursor, Malformed, Reading, Sink

_KEY = re.compile(r"[^<>\n]*")
_QUOTED = re.compile(r"""[^<>\n"']*""")
_UNQUOTED = re.compile(r"[^\s<>/]*")
_GLM_VALUE_END = Markers("</arg_value>")
_PARAMETER_END = Markers("</parameter>")
_FRAMED_PARAMETER_END = Markers("\n</parameter>", "</parameter>", "\n<parameter=")
_UNFRAMED_PARAMETER_END = Markers("</parameter>", "\n<parameter=")


def _glm(cursor: Cursor, call: Call) -> Reading[None]:
    name = yield from read_name(cursor)
    tag = yield from cursor.expect("<arg_key>", "</tool_call>")
    call.open(name)
    while tag == "<arg_key>":
        yield from cursor.blank()
        key = (yield from cursor.run(_KEY)).strip()
        yield from cursor.expect("</arg_key>")
        yield from cursor.expect("<arg_value>")
        tag = yield from raw_value(cursor, call.arguments.begin(key), _GLM_VALUE_END, "<arg_key>", "</tool_call>")
        call.arguments.end()
    call.close()


def _function(cursor: Cursor, call: Call, *, always_framed: bool) -> Reading[None]:
    name = yield from read_name(cursor)
    yield from cursor.expect(">")
    tag = yield from cursor.expect("<parameter=", "</function>")
    call.open(name)
    while tag == "<parameter=":
        key = (yield from cursor.run(_KEY)).strip()
        yield from cursor.expect(">")
        framed = (yield from cursor.take("\n")) or always_framed
        ends = _FRAMED_PARAMETER_END if framed else _UNFRAMED_PARAMETER_END
        tag = yield from _parameter_value(cursor, call, call.arguments.begin(key), ends)
        call.arguments.end()
    call.close()


def _parameter_value(cursor: Cursor, call: Call, sink: Sink, ends: Markers) -> Reading[str]:
    """Like `raw_value`, but the closer may be missing before a line that starts an argument which is still due."""
    tag = yield from ends.until(cursor, sink)
    while True:
        if tag == "\n<parameter=":
            due = call.arguments.awaited() if isinstance(call.arguments, FunctionArguments) else []
            if (yield from cursor.peek(*[f"{key}>" for key in due])):
                return "<parameter="
        else:
            tag += yield from cursor.blank()
            if follower := (yield from cursor.take("<parameter=", "</function>")):
                return follower
            # A closer that is the value's last line: the newline after it belongs to the next closer.
            if ends is _FRAMED_PARAMETER_END and tag.endswith("\n") and (yield from cursor.take("</parameter>")):
                sink(tag[:-1])
                tag = "\n</parameter>"
                continue
        sink(tag)
        tag = yield from ends.until(cursor, sink)


def _attributes(cursor: Cursor) -> Reading[tuple[dict[str, str], str]]:
    """The rest of a tag: its attributes, and the ">" or "/>" that ends it."""
    attributes = {}
    while not (end := (yield from cursor.accept(">", "/>"))):
        attribute = yield from cursor.expect("name", "string", "type")
        yield from cursor.expect("=")
        quote = yield from cursor.accept('"', "'")
        attributes[attribute] = (yield from cursor.run(_QUOTED if quote else _UNQUOTED)).strip()
        if quote:
            yield from cursor.expect(quote)
    if "name" not in attributes:
        raise Malformed("a tag has no name")
    return attributes, end


def _invoke(cursor: Cursor, call: Call, *, prefix: str, value_end: Markers) -> Reading[None]:
    parameter, closer = f"<{prefix}parameter ", f"</{prefix}invoke>"
    attributes, end = yield from _attributes(cursor)
    tag = closer
    if end == ">":
        yield from cursor.blank()
        if (yield from cursor.peek("{")):
            yield from json_arguments(cursor, call, attributes["name"])
            yield from close_json(cursor, call, closer)
            return
        tag = yield from cursor.expect(parameter, closer)
    call.open(attributes["name"])
    while tag == parameter:
        attributes, end = yield from _attributes(cursor)
        is_string = attributes["string"] == "true" if "string" in attributes else None
        sink = call.arguments.begin(attributes["name"], is_string)
        if end == ">":
            tag = yield from raw_value(cursor, sink, value_end, parameter, closer)
        else:
            tag = yield from cursor.expect(parameter, closer)
        call.arguments.end()
    call.close()


def _wrappers(*names: str) -> dict[str, str]:
    return {f"<{name}>": f"</{name}>" for name in names}


GLM = Dialect("glm", {"<tool_call>": _glm})
QWEN3_CODER = Dialect(
    "qwen3-coder", {"<function=": partial(_function, always_framed=True)}, _wrappers("tool_call", "zyphra_tool_call")
)
# Seed's template puts no newlines around a value, so a last one is framing only where there was a first.
SEED = Dialect(
    "seed", {"<function=": partial(_function, always_framed=False)}, _wrappers("seed:tool_call", "tool_call")
)
INVOKE = Dialect(
    "invoke",
    {"<invoke ": partial(_invoke, prefix="", value_end=_PARAMETER_END)},
    _wrappers("function_calls", "minimax:tool_call", "dots_function_call", "tool_calls"),
)
DSML = Dialect(
    "dsml",
    {
        f"<{prefix}invoke ": partial(_invoke, prefix=prefix, value_end=Markers(f"</{prefix}parameter>"))
        for prefix in ("｜DSML｜", "｜DSML｜ ")
    },
    _wrappers(*[f"｜DSML｜{name}" for name in ("function_calls", "tool_calls", "toolcalls", "tool", " calls")]),
)
