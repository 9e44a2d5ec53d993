"""Repairs a function's arguments while they stream. What needs no repair is copied byte for byte."""

import json
import re
from collections.abc import Callable

import msgspec
from msgspec import Raw

from toolbridge.conversation.literals import copy_literal, read_quoted, to_json
from toolbridge.conversation.names import match_name
from toolbridge.conversation.notes import NoteCode, Notes
from toolbridge.conversation.request import Tool
from toolbridge.conversation.schema import Schema, without_zero_fraction
from toolbridge.jsonstream import Cursor, Malformed, Reading, Sink, gather, read_whole
from toolbridge.jsontext import STRING, decode, dumps, is_object, opener
from toolbridge.repair.patch import WRAPPER_STARTS, takes_patches, unwrap

# Optional arguments that agents refuse when blank, though their schemas allow it.
_NEVER_BLANK = {"pages"}
# Keys under which models nest all the arguments.
_WRAPPER_KEYS = {"arguments", "args", "parameters", "params", "input", "properties", "kwargs"}
_WRAPPED_PATCHES = [f'"{dumps(start)[1:-1]}' for start in WRAPPER_STARTS]
_MAX_DEPTH = 32  # deeper values are copied
_MAX_UNKNOWN_KEYS = 100  # later ones are not compared with the declared keys
_BARE_KEY = re.compile(r"\w*")
_decode_prefix = json.JSONDecoder(parse_constant=int).raw_decode  # `int` refuses NaN and Infinity
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_SIMPLE_MEMBERS = msgspec.json.Decoder(dict[str, str | int | bool])


class ValueRepair:
    def __init__(self, sink: Sink, tool: Tool, notes: Notes, whole_numbers: bool) -> None:
        self._sink = sink
        self._tool = tool
        self._notes = notes
        self._whole_numbers = whole_numbers
        self._unknown_keys = 0
        self._may_skip = True

    def read(self, cursor: Cursor) -> Reading[None]:
        """Read the arguments to their end, and give the sink one valid JSON object. Raises Malformed if it cannot."""
        schema = Schema.of(self._tool)
        if cursor.ended and self._needs_no_repair(cursor.text, schema):
            self._sink(cursor.text)
            return
        yield from cursor.blank()
        if (yield from cursor.char()) == "{":
            yield from self._object(cursor, schema, 0)
        else:
            self._not_an_object((yield from gather(Cursor.rest, cursor)), schema)
            cursor.drain()
        yield from cursor.blank()
        if (yield from cursor.char()):
            raise Malformed("there is more after the object's end")
        self._sink(cursor.drain())

    def _needs_no_repair(self, text: str, schema: Schema) -> bool:
        """Whether whole arguments are plainly right, as most are: declared keys, with simple values that they take."""
        try:
            members = _SIMPLE_MEMBERS.decode(text)
        except msgspec.DecodeError:
            return False
        return not takes_patches(self._tool) and all(
            key in schema.properties and not (type(value) is str and (not value or schema.member(key).excludes_string))
            for key, value in members.items()
        )

    def _not_an_object(self, text: str, schema: Schema) -> None:
        value = decode(to_json(text) or "0")
        if isinstance(value, str) and value.lstrip().startswith("{"):
            self._repair_whole(value, schema, 0)
            self._notes.repair(NoteCode.ARGUMENTS_DECODED, f"{self._tool.name} had its arguments inside a JSON string")
        elif value in (None, "", []):
            self._sink("{}")
            self._note_reparsed()
        else:
            raise Malformed("expected {")

    def _repair_whole(self, text: str, schema: Schema, depth: int) -> None:
        """Repair a value that has all arrived, such as JSON that was found inside a string."""
        read_whole(text, lambda cursor: self._value(cursor, schema, depth))

    def _value(self, cursor: Cursor, schema: Schema, depth: int) -> Reading[None]:
        first = yield from cursor.char()
        if depth > _MAX_DEPTH:
            yield from self._copy(cursor)
        elif first == "{":
            yield from self._object(cursor, schema, depth)
        elif first == "[" and schema.item().types:
            yield from self._array(cursor, schema.item(), depth)
        elif first in ('"', "'") and schema.excludes_string:
            yield from self._mistyped(cursor, schema, depth)
        elif first == '"' and takes_patches(self._tool) and (yield from cursor.peek(*_WRAPPED_PATCHES)):
            yield from self._wrapped_patch(cursor)
        elif (first.isdigit() or first == "-") and self._wants_integers(schema):
            yield from self._number(cursor)
        else:
            yield from self._copy(cursor)

    def _object(self, cursor: Cursor, schema: Schema, depth: int) -> Reading[None]:
        """Read and repair an object.

        The brace or comma before a member is held with its key, since the member may be left out.
        """
        sink = self._sink
        held: list[str] = []  # all from the first misspelt key on: the right key may still come
        misspelt: dict[int, str] = {}  # the declared key for each, by its place in `held`
        keys: list[str] = []
        yield from cursor.expect("{")
        is_first = True
        while True:
            yield from cursor.blank()
            before = cursor.drain()
            if not keys and not is_first:
                before = "{"
            if (yield from cursor.take("}")):
                self._sink(self._without_comma(before))
                break
            key, written = yield from self._key(cursor)
            if is_first and depth == 0 and _may_wrap(schema, key):
                yield from cursor.rest(lambda _: None)
                self._unwrap(before + written + cursor.drain(), schema)
                return
            is_first = False
            yield from cursor.expect(":")
            yield from cursor.blank()
            colon, declared = cursor.drain(), self._declared_key(schema, key)
            if not (yield from self._skip_empty(cursor, schema, declared)):
                keys.append(declared)
                if declared == key:
                    self._sink(before + written + colon)
                else:
                    self._sink = held.append
                    misspelt[len(held) + 1] = declared
                    held += before, written, colon
                yield from self._value(cursor, schema.member(declared), depth + 1)
            if (yield from cursor.expect(",", "}")) == "}":
                self._sink("" if keys else "{")
                break
        self._sink(cursor.drain())
        self._sink = sink
        for place, declared in misspelt.items():
            if keys.count(declared) == 1:
                held[place] = dumps(declared)
                self._notes.repair(
                    NoteCode.ARGUMENT_KEY_CORRECTED, f"{declared[:64]} of {self._tool.name} was misspelt"
                )
        sink("".join(held))

    def _array(self, cursor: Cursor, items: Schema, depth: int) -> Reading[None]:
        yield from cursor.expect("[")
        while True:
            yield from cursor.blank()
            before = cursor.drain()
            if (yield from cursor.take("]")):
                self._sink(self._without_comma(before))
                break
            self._sink(before)
            yield from self._value(cursor, items, depth + 1)
            if (yield from cursor.expect(",", "]")) == "]":
                break
        self._sink(cursor.drain())

    def _without_comma(self, before_closer: str) -> str:
        if "," in before_closer:
            self._note_reparsed()
        return before_closer.replace(",", "")

    def _key(self, cursor: Cursor) -> Reading[tuple[str, str]]:
        """Read a key, quoted or bare. Returns it, and its JSON."""
        key = (yield from cursor.run(_BARE_KEY)) or (yield from _gather_recorded(read_quoted, cursor))
        written = cursor.drain()
        if (written == f'"{key}"' and key.isidentifier()) or is_object(f"{{{written}:0}}"):
            return key, written
        self._note_reparsed()
        return key, dumps(key)

    def _declared_key(self, schema: Schema, key: str) -> str:
        """The declared key that this one is a misspelling of, or else the key itself."""
        if key in schema.properties or schema.takes_other_keys or self._unknown_keys >= _MAX_UNKNOWN_KEYS:
            return key
        self._unknown_keys += 1
        return match_name(key, schema.properties) or key

    def _skip_empty(self, cursor: Cursor, schema: Schema, key: str) -> Reading[bool]:
        """Skip an optional argument's null or blank, if that is not a value that it takes. Returns whether it did."""
        if key in schema.required or key not in schema.properties:
            return False
        member = schema.member(key)
        if member.excludes("null") and (yield from cursor.take("null", "None")):
            code = NoteCode.NULL_ARGUMENT_REMOVED
        elif (key in _NEVER_BLANK or member.refuses_blank) and (yield from cursor.take('""')):
            code = NoteCode.BLANK_ARGUMENT_REMOVED
        else:
            return False
        cursor.drain()
        self._notes.repair(code, f"{key[:64]} of {self._tool.name}")
        return True

    def _unwrap(self, text: str, schema: Schema) -> None:
        """Pass on the arguments inside a wrapper object, or the whole object if it is not one."""
        if (repaired := to_json(text)) is None:
            raise Malformed("the JSON is not valid")
        if inner := _inside_wrapper(repaired, schema, self._tool):
            self._notes.repair(NoteCode.ARGUMENTS_UNWRAPPED, f"{self._tool.name} had its arguments inside an object")
        self._repair_whole(inner or text, schema, 1)

    def _copy(self, cursor: Cursor) -> Reading[None]:
        def write(text: str) -> None:
            self._note_change(cursor.drain(), text)
            self._sink(text)

        if self._skip_valid(cursor):
            self._sink(cursor.drain())
        else:
            yield from copy_literal(cursor, write)

    def _skip_valid(self, cursor: Cursor) -> bool:
        """Read a string or a container at once if it is all there and valid. This is not tried again once it fails."""
        if not (self._may_skip and cursor.text.startswith(('"', "[", "{"), cursor.position)):
            return False
        try:
            _, cursor.position = _decode_prefix(cursor.text, cursor.position)
        except ValueError, RecursionError:
            self._may_skip = False
        return self._may_skip

    def _scalar(self, cursor: Cursor) -> Reading[str]:
        """Read a string or a number whole, and return its JSON."""
        text = yield from _gather_recorded(copy_literal, cursor)
        self._note_change(cursor.drain(), text)
        return text

    def _wants_integers(self, schema: Schema) -> bool:
        return self._whole_numbers if "number" in schema.types else "integer" in schema.types

    def _number(self, cursor: Cursor) -> Reading[None]:
        written = yield from self._scalar(cursor)
        if (number := without_zero_fraction(written)) != written:
            self._notes.repair(NoteCode.ARGUMENT_RETYPED, f"{self._tool.name} got a whole number with a decimal point")
        self._sink(number)

    def _mistyped(self, cursor: Cursor, schema: Schema, depth: int) -> Reading[None]:
        string = yield from self._scalar(cursor)
        if value := schema.parse(decode(string)):
            self._repair_whole(value, schema, depth + 1)
            self._notes.repair(
                NoteCode.ARGUMENT_RETYPED, f"{self._tool.name} got a string where its schema allows none"
            )
        else:
            self._sink(string)

    def _wrapped_patch(self, cursor: Cursor) -> Reading[None]:
        string = yield from self._scalar(cursor)
        text: str = decode(string)
        if (patch := unwrap(text)) != text:
            string = dumps(patch)
            self._notes.repair(NoteCode.PATCH_UNWRAPPED, self._tool.name)
        self._sink(string)

    def _note_change(self, read: str, written: str) -> None:
        """Add a note if the written text differs from what was read.

        `read` is empty for unchanged text that took the shortcut.
        """
        if read and read != written:
            if written.count("\\") > read.count("\\"):
                self._notes.repair(
                    NoteCode.ARGUMENTS_ESCAPED, f"{self._tool.name} had unescaped characters in a JSON string"
                )
            else:
                self._note_reparsed()

    def _note_reparsed(self) -> None:
        self._notes.repair(NoteCode.ARGUMENTS_REPARSED, f"{self._tool.name} had arguments that were not strict JSON")


def _gather_recorded(read: Callable[[Cursor, Sink], Reading[None]], cursor: Cursor) -> Reading[str]:
    """Like `gather`, but with no shortcut, so that the cursor's `drain` has all that was read."""
    pieces: list[str] = []
    for _ in read(cursor, pieces.append):
        cursor.shortcut = None
        yield
    return "".join(pieces)


def _may_wrap(schema: Schema, first_key: str) -> bool:
    is_wrapper_key = first_key in _WRAPPER_KEYS or first_key == "name"
    return is_wrapper_key and first_key not in schema.properties and not schema.takes_other_keys


def _inside_wrapper(text: str, schema: Schema, tool: Tool) -> str | None:
    """The arguments in `{"arguments": {...}}`, which may also name the tool. None if the object is anything else."""
    members = decode(text, _MEMBERS)
    if opener(name := members.get("name", Raw())) == STRING and match_name(decode(name), [tool.name]):
        del members["name"]
    if len(members) != 1:
        return None
    [(key, value)] = members.items()
    inner = decode(value) if opener(value) == STRING else bytes(value).decode()
    if key not in _WRAPPER_KEYS or key in schema.properties or not is_object(inner):
        return None
    keys = decode(inner, _MEMBERS)
    fits = len(keys) <= _MAX_UNKNOWN_KEYS and all(match_name(key, schema.properties) for key in keys)
    return inner if fits else None
