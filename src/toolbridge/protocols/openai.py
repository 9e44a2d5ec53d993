"""What Chat Completions and Responses have in common."""

from typing import Any

from msgspec import Raw

from toolbridge.conversation.errors import ApiError, ErrorKind
from toolbridge.conversation.events import Usage, token_count
from toolbridge.conversation.request import OutputFormat, ToolChoice
from toolbridge.jsontext import Json, encode, present
from toolbridge.protocols.shapes import invalid

NO_ARGUMENTS = Raw(b'{"type":"object","properties":{}}')
_MAX_COST = 1e6
_TYPES: dict[ErrorKind, str] = {
    "authentication": "authentication_error",
    "permission": "permission_error",
    "rate_limit": "rate_limit_error",
    "quota": "insufficient_quota",
    "overloaded": "server_error",
    "timeout": "server_error",
    "server": "server_error",
}
# Agents act on these codes, so they replace the upstream's own.
CODES: dict[ErrorKind, str] = {
    "context_overflow": "context_length_exceeded",
    "rate_limit": "rate_limit_exceeded",
    "quota": "insufficient_quota",
}


def write_error(error: ApiError) -> Json:
    kind = _TYPES.get(error.kind, "invalid_request_error")
    code = CODES.get(error.kind, error.code)
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": code}}


def read_usage(usage: Json, prompt: str, completion: str) -> Usage:
    """Read a `usage` object. The prompt's count includes cached tokens, and the completion's includes reasoning."""
    rest = dict(usage)
    total, output = token_count(rest.pop(prompt, 0)), token_count(rest.pop(completion, 0))
    cache = rest.get(f"{prompt}_details") or {}
    read = token_count(cache.get("cached_tokens") or rest.get("prompt_cache_hit_tokens") or rest.get("cached_tokens"))
    written = token_count(cache.get("cache_write_tokens") or cache.get("cache_creation_input_tokens"))
    details = rest.get(f"{completion}_details") or {}
    reasoning = token_count(details.get("reasoning_tokens") or rest.get("reasoning_tokens"))
    if reasoning and token_count(rest.get("total_tokens")) == total + output + reasoning:
        output += reasoning  # xAI counts reasoning only in the total
    return Usage(max(total - read - written, 0), read, written, output, reasoning, extras=rest, cost=_cost(rest))


def _cost(usage: Json) -> float | None:
    """The charge in dollars, for the vendors that state it."""
    if "cost" not in usage and "cost_in_usd_ticks" not in usage:
        return None
    match usage:
        case {"is_byok": True, "cost": int(fee) | float(fee), "cost_details": {"upstream_inference_cost": float(own)}}:
            dollars = fee + own  # OpenRouter's fee, and what the user's own key was charged
        case {"cost": int(dollars) | float(dollars)} | {"cost": {"total_cost": int(dollars) | float(dollars)}}:
            pass  # OpenRouter; Perplexity
        case {"cost_in_usd_ticks": int(ticks)}:  # xAI
            dollars = min(ticks, 2**63) / 1e10
        case _:
            return None
    return float(dollars) if 0 <= dollars < _MAX_COST else None


def write_usage(usage: Usage, prompt: str, completion: str) -> Json:
    extras = usage.extras or {}
    cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return extras | {
        prompt: usage.input,
        completion: usage.output,
        "total_tokens": usage.input + usage.output,
        f"{prompt}_details": (extras.get(f"{prompt}_details") or {}) | cache,
        f"{completion}_details": (extras.get(f"{completion}_details") or {}) | {"reasoning_tokens": usage.reasoning},
    }


def read_format(kind: object, fields: Any, path: str) -> OutputFormat | None:
    if kind in (None, "text"):
        return None
    if kind == "json_object":
        return OutputFormat()
    if kind != "json_schema" or not isinstance(fields, dict) or not isinstance(fields.get("schema"), dict):
        raise invalid("Expected a format of type text, json_object, or json_schema with its schema", path)
    name, description = str(fields.get("name") or "output"), str(fields.get("description") or "")
    return OutputFormat(Raw(encode(fields["schema"])), name, description, fields.get("strict"))


def write_schema_format(output: OutputFormat) -> Json:
    fields = {"description": output.description or None, "strict": output.strict}
    return {"name": output.name, "schema": output.schema, **present(fields)}


def read_choice(choice: str | Json | None) -> ToolChoice | None:
    """Read a `tool_choice`. Chat nests its fields under the type's name, and Responses has them at the top."""
    match choice:
        case None:
            return None
        case "auto" | "none" | "required":
            return ToolChoice(choice)
        case {"type": str(kind)} if isinstance(choice, dict):
            match kind, choice.get(kind, choice):
                case "function" | "custom", {"name": str(name), **rest}:
                    return ToolChoice("tool", name, str(rest.get("namespace") or ""))
                case "allowed_tools", {"tools": list(tools), **rest}:
                    names = [chosen.name for tool in tools if (chosen := read_choice(tool))]
                    return ToolChoice("required" if rest.get("mode") == "required" else "auto", allowed=names)
                case other, _ if other not in ("function", "custom", "allowed_tools"):
                    return ToolChoice("hosted", kind)
    raise invalid("Expected auto, none, required or a named tool", "tool_choice")
