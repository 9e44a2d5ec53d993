"""Decoding a request into typed shapes without losing the fields that the shapes do not name."""

import codecs
import re
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, get_args

import msgspec
from msgspec import Raw, Struct, field

from toolbridge.conversation.errors import ApiError
from toolbridge.jsontext import ARRAY, NULL, OBJECT, STRING, Json, LazyStr, decode, opener

_CHUNK = 2**16
_DECODED_AT_ONCE = 2**12
# Memory and time grow with the number of JSON values, which the limit on bytes does not bound well enough.
_MAX_VALUES = 500_000
_MARKS = b",[{"  # each value but the outermost follows one of these
# Matches if that many values begin outside strings. It is possessive, so it runs in linear time and constant memory.
_TOO_MANY_VALUES = re.compile(rb'(?:(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]){%d}+' % _MAX_VALUES)


class Shape(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """A JSON object of a request. It decodes in one pass if all its fields are declared, and in several if not."""

    # Fields that mean nothing to us, declared only because real clients send them.
    passing: ClassVar[tuple[str, ...]] = ()
    unknown: Json | None = field(default=None, name="\x7funknown")

    def extras(self) -> Json | None:
        extras = self.unknown
        for name in self.passing:
            if (value := getattr(self, name)) is not None and value != []:
                extras = {**(extras or {}), name: value}
        return extras

    def as_json(self) -> Json:
        """Return the object as it came, for one whose type we do not know."""
        fields = {
            info.encode_name: _as_json(value)
            for info in _fields(type(self)).values()
            if (value := getattr(self, info.name)) is not info.default and info.name != "unknown"
        }
        return fields | (self.unknown or {})


def _as_json(value: object) -> object:
    match value:
        case Shape():
            return value.as_json()
        case Raw():
            return decode(value)
        case list():
            return [_as_json(entry) for entry in value]
    return value


def read[T](data: bytes | Raw, annotation: type[T], path: str = "") -> T:
    """Decode, or raise the error that a client should see."""
    try:
        if isinstance(data, bytes):
            _check_size(data)
            _check_encoding(data)
        value: T = _read(data, annotation, path)
    except msgspec.DecodeError as error:
        raise invalid(f"The request is not valid JSON: {error}") from None
    except UnicodeDecodeError:
        raise invalid("The request is not valid UTF-8.") from None
    except RecursionError:
        raise invalid("The request is nested too deeply.") from None
    return value


def _check_size(body: bytes) -> None:
    """Refuse a body with too many values. A quick count that includes strings clears most bodies."""
    if len(body) <= _MAX_VALUES:
        return
    marks = sum(_count_marks(body, start, start + _CHUNK) for start in range(0, len(body), _CHUNK))
    if marks > _MAX_VALUES and _TOO_MANY_VALUES.match(body):
        message = f"The request has more than {_MAX_VALUES:,} JSON values. Send fewer messages, parts or tools."
        raise ApiError("too_large", message)


def _count_marks(body: bytes, start: int, end: int) -> int:
    """Return how many commas and opening brackets a stretch holds. Deleting them is faster than `count`."""
    if all(body.find(mark, start, end) < 0 for mark in _MARKS):  # as in an image, which `find` skips far faster
        return 0
    chunk = body[start:end]
    return len(chunk) - len(chunk.translate(None, _MARKS))


def _check_encoding(body: bytes) -> None:
    """Raise UnicodeDecodeError unless the body is UTF-8. Nothing else checks the strings that are left encoded."""
    if body.isascii():
        return
    # In stretches, since one character can make all that is decoded with it four times as large, and slow.
    view, at = memoryview(body), 0
    while at < len(body):
        end = at + _DECODED_AT_ONCE
        at += codecs.utf_8_decode(view[at:end], "strict", end >= len(body))[1]


def _read(data: bytes | Raw, annotation: Any, path: str) -> Any:
    try:
        return decode(data, _decoder(annotation))
    except msgspec.ValidationError as error:
        if not str(error).startswith("Object contains unknown field"):
            problem, _, inner = str(error).partition(" - at `$")
            raise invalid(problem, f"{path}{inner.rstrip('`')}".lstrip(".")) from None
    shape = _shape_in(annotation)
    assert shape is not None
    if isinstance(data, Raw) and opener(data) == ARRAY:
        return [_read(entry, shape, f"{path}[{at}]") for at, entry in enumerate(decode(data, _decoder(list[Raw])))]
    return _read_fields(decode(data, _decoder(dict[str, Raw])), shape, path)


def _read_fields(members: dict[str, Raw], shape: type[Shape], path: str) -> Shape:
    known = {}
    for name, info in _fields(shape).items():
        if member := members.pop(name, None) or members.pop(info.name, None):  # a renamed field goes by both names
            known[info.name] = _read(member, info.type, f"{path}.{name}")
        elif info.required:
            raise invalid(f"Object missing required field `{name}`", path.lstrip("."))
    return shape(**known | {"unknown": {name: decode(value) for name, value in members.items()}})


@cache
def _decoder(annotation: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(annotation)


@cache
def _fields(shape: type[Shape]) -> dict[str, msgspec.structs.FieldInfo]:
    return {info.encode_name: info for info in msgspec.structs.fields(shape)}


@cache
def _shape_in(annotation: Any) -> type[Shape] | None:
    if isinstance(annotation, type) and issubclass(annotation, Shape):
        return annotation
    return next(filter(None, map(_shape_in, get_args(annotation))), None)


def entries_of(name: str) -> Callable[[bytes], list[Raw]]:
    """Return a function that gives the entries of one list in a request, as they are."""
    decoder = msgspec.json.Decoder(msgspec.defstruct("Entries", [("entries", list[Raw], field(name=name))]))
    return lambda body: msgspec.structs.astuple(decoder.decode(body))[0]


def string(raw: Raw, path: str) -> LazyStr:
    """Return a field that must be a string if it is there, left encoded."""
    first = opener(raw)
    if first == STRING:
        return raw
    if first in (0, NULL):
        return ""
    raise invalid("Expected `str`", path)


def schema(raw: Raw, path: str) -> Raw:
    """Return a field that must be a JSON Schema if it is there, left encoded."""
    first = opener(raw)
    if first == OBJECT:
        return raw
    if first in (0, NULL):
        return Raw()
    raise invalid("Expected a JSON Schema object", path)


def invalid(problem: str, path: str = "") -> ApiError:
    return ApiError("invalid_request", f"{problem} at `{path}`" if path else problem, param=path or None)
