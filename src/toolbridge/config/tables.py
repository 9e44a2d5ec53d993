"""Checks a TOML table against the Struct that it stands for, key by key, so that each mistake has its own message."""

import json
import re
from collections.abc import Collection
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from toolbridge.config.errors import suggest

Toml: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[str, ...]

_TYPE_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a [list]",
    "object": "a table",
}
_KEYS_GO_ELSEWHERE = 'Put the key in the env file as NAME=value, and write key_env = "NAME" for its provider.'
_ADVICE = {"key": _KEYS_GO_ELSEWHERE, "api_key": _KEYS_GO_ELSEWHERE, "token": _KEYS_GO_ELSEWHERE}


class Mistake(Exception):
    """What is wrong at one key. Whoever read the file adds its name."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(f"{dotted(key)}: {problem}")


def dotted(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else json.dumps(part, ensure_ascii=False) for part in key)


def check_table(table: object, shape: type[Struct], key: Key, *, without: Collection[str] = ()) -> Toml:
    """The table with its values converted. Any of the shape's fields may be missing, and those in `without` must be."""
    if not isinstance(table, dict):
        raise Mistake(key, f"expected a table, begun by a line such as [{dotted(key)}].")
    types = {name: kind for name, kind in _field_types(shape).items() if name not in without}
    checked = {}
    for name, value in table.items():
        if name not in types:
            raise Mistake((*key, name), f"there is no such setting here. {_ADVICE.get(name) or suggest(name, types)}")
        checked[name] = _convert(value, types[name], (*key, name))
    return checked


@cache
def _field_types(shape: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(shape)}


def _convert(value: object, kind: Any, key: Key) -> object:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    for member in members:
        if isinstance(member, type) and issubclass(member, Struct):
            return member(**check_table(value, member, key))
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        if choices := [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]:
            raise Mistake(key, f"{value!r} is not one of its values. {suggest(str(value), choices)}") from None
        raise Mistake(key, _in_toml_words(str(error))) from None


def _in_toml_words(message: str) -> str:
    """Rewords such as "Expected `int | null`, got `str` - at `$[0]`"."""
    message, inside, _ = message.partition(" - at ")
    message = re.sub(
        r"`([^`]*)`",
        lambda types: " or ".join(_TYPE_WORDS.get(name, name) for name in types[1].split(" | ") if name != "null"),
        message.replace("Expected", "expected").replace("got `bool`", "got a boolean"),
    )
    return f"in one of its entries, {message}." if inside else f"{message}."
