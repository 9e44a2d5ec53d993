"""Gemini's OpenAPI-style schemas, read as the JSON Schema that everyone else takes."""

import re

from msgspec import Raw

from toolbridge.conversation.subschemas import everywhere
from toolbridge.jsontext import Json, decode, encode

_GEMINI_STYLE = re.compile(rb'"(?:OBJECT|STRING|ARRAY|INTEGER|NUMBER|BOOLEAN|nullable|any_of)"')
# Protobuf writes these as strings.
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def as_json_schema(schema: Raw) -> Raw:
    if not _GEMINI_STYLE.search(memoryview(schema)):
        return schema
    return Raw(encode(everywhere(decode(schema), _node)))


def _node(original: Json) -> Json:
    node = {re.sub(r"_([a-z])", lambda found: found[1].upper(), key): value for key, value in original.items()}
    node.pop("propertyOrdering", None)
    if "any_of" in original and isinstance(node["anyOf"], list):
        node["anyOf"] = [everywhere(branch, _node) if isinstance(branch, dict) else branch for branch in node["anyOf"]]
    nullable = node.pop("nullable", False)
    if isinstance(kind := node.get("type"), str):
        node["type"] = [kind.lower(), "null"] if nullable else kind.lower()
    return node | {key: int(node[key]) for key in _COUNTS if isinstance(node.get(key), str) and node[key].isdecimal()}
