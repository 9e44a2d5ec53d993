"""Walking a JSON Schema by the places that hold schemas, so that a property named `pattern` is never a keyword."""

from collections.abc import Callable
from typing import Any

from toolbridge.jsontext import Json

UNIONS = ("anyOf", "oneOf", "allOf")
_HOLD_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD = (
    *UNIONS,
    "items",
    "prefixItems",
    "additionalProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
)


def with_children(node: Json, change: Callable[[Json], Json]) -> Json:
    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return [apply(entry) for entry in value]
        return change(value) if isinstance(value, dict) else value

    changed = dict(node)
    for key, value in node.items():
        if key in _HOLD:
            changed[key] = apply(value)
        elif key in _HOLD_BY_NAME and isinstance(value, dict):
            changed[key] = {name: apply(entry) for name, entry in value.items()}
    return changed


def everywhere(node: Json, change: Callable[[Json], Json]) -> Json:
    """A copy with every schema changed, the innermost first."""
    return change(with_children(node, lambda child: everywhere(child, change)))
