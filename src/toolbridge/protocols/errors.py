"""Reading an upstream's error, whichever of the many shapes it has, and telling what kind it is.

Statuses mislead, and every server has its own wording, so the patterns here match an idea and not one sentence.
"""

import html
import re
from typing import Any

import msgspec

from toolbridge.conversation.errors import MODEL_LIMIT, ApiError, ErrorKind, model_error, numbers_in
from toolbridge.jsontext import Json, decode, dumps

_MAX_MESSAGE = 4000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_PROMPT = r"(prompts?|inputs?|messages|total message|conversation|history|context|total (number of )?tokens)"
_SIZE = r"((token |content )?(count|length|size)|tokens?|text)"
_WINDOW = (
    r"(context[ _-]?(length|size|window|limit)|(the|model's) context\b|max_model_len|max_seq_len|n_ctx"
    r"|max(imum)?[ _](allowed |supported )?(model|sequence|prompt|input|context|message)[ _](length|tokens?|size))"
)
_EXCEEDS = r"(exceed\w*|(longer|larger|greater|more|bigger) than|over the|beyond|surpass\w*|not fit|n't fit)"
_MUST_BE_LESS = r"(only supports|must (be|have) (less|fewer|at most|<)|but .?max_length)"
_GAP = r"((?!\. ).){0,80}?"  # within one sentence
_OVERFLOW = _any_of(
    r"context_?(length|size|window)?_?exceeded|exceed_context_size|(prompt|input)_too_long",
    rf"\b{_PROMPT}( {_SIZE})?( \(?[\d,]+( tokens)?\)?)?( is| was| are)? too (long|large|big)",
    rf"({_EXCEEDS}|reached|too (long|large) for|out of){_GAP}{_WINDOW}",
    rf"{_WINDOW}{_GAP}(exceeded|exceeds|overflow|reached|too (small|short)|is full|not enough)",
    rf"{_WINDOW} (is|of)( only)? \d|maximum (context|prompt) length|context (the )?overflow|context is full",
    rf"\b{_PROMPT}[ _]{_SIZE}{_GAP}({_EXCEEDS}|{_MUST_BE_LESS})",
    rf"\b{_PROMPT}`? {_GAP}({_EXCEEDS}|{_MUST_BE_LESS}){_GAP}(token|max(imum)?( allowed)? length|length limit)",
    rf"\btokens\b{_GAP}{_EXCEEDS}{_GAP}(max|limit|allowed)|exceed\w* (the )?model('s)? token limit",
    r"too many (input |prompt )?tokens(?!, please wait)|too many total text bytes|\btoken limit (is )?exceeded",
    r"(input|prompt|message) (tokens?|length) limit|too large for .{0,80}\d tokens",
    rf"(reduce|shorten) (the |your )?(length of (the |your )?)?{_PROMPT}\b|range of (input|prompt) length",
    r"cannot truncate prompt|at least 1, got -|tokens \+ `?max_new_tokens`? must be",
    r"(prompt|输入|上下文|对话).{0,12}(超长|过长|超过|超出)|(超过|超出).{0,12}(上下文|最大长度|最大输入)",
)
# With one of these, something else than the prompt as a whole is too long.
_ONE_LONG_FIELD = _any_of(r"(string|array)[ _](too long|above)|\b(image|file|url|description|schema)s? (size )?exceed")
_OUTPUT_LIMIT = _any_of(r"max[_ ]?(completion_|output_?|new_)?tokens|(output|completion|maximum) tokens")
_ABOUT_THE_PROMPT = _any_of(r"prompt|input|message|in request|got -|context_length_exceeded")
_WINDOW_SIZE = _any_of(rf"{_WINDOW}( limit)?( is| of)?( only)?[ =:(]+(?P<size>\d[\d,]{{2,10}})")
_STATUS_IN_TEXT = _any_of(r"<\d{3}>|(http|status|code|error)\W{1,4}\d{3,4}\b|^\d{3}\b(?! tokens)|\(2013\)$")

_RATE_LIMIT = _any_of(
    r"rate[ _]?limit[ _](exceeded|reached|error)|(tokens|requests) per (min|sec)|\b[TR]PM\b|#token-limit|throttl",
    r"(?<!free )allocated quota exceeded",
)
_QUOTA = _any_of(
    r"insufficient[_ ](\w+[_ ])?(quota|balance|credits?|funds)|exceeded_current_quota|billing_|arrear|^1113 ",
    r"(credit|account) balance|balance (is )?(too low|insufficient|exhausted|depleted)",
    r"(reached|exceeded|hit) (your|its|the)\b.{0,40}(usage|spend\w*|billing|credit) (limit|cap)|in good standing",
    r"(usage|spend\w*|billing hard)[_ -](limit|cap)[_ ](has been )?(reached|exceeded)",
    r"free (allocated quota|tier).{0,30}(exceeded|exhausted)|out of (credits?|funds|extra usage)",
    r"credits? .{0,12}exhausted|used all available credits|余额不足|额度不足|额度已用尽|欠费",
)
_BAD_KEY = _any_of(r"API key (not valid|expired)|(incorrect|invalid) API key")  # a 400 from Google and xAI
_TOO_MANY_TOOLS = _any_of(
    r"\b(tools|functions)\W{1,6}(array too long|maximum number of items|list should have at most)",
    r"too many (tools|functions)|max(imum)? (number of )?tools|(tools?|functions?) (count|limit)\b",
    r"(at most|more than|up to|maximum of) \d+ (tools|functions|function declarations)|number of (tools|functions)",
)
# llama.cpp and older vLLM answer 500 to requests that can never succeed.
_BAD_REQUEST = _any_of(
    r"Failed to parse (tools|tool call arguments|messages|grammar)|Unsupported tool (call )?type|mmproj",
    r"image input is not supported|CustomToolCall|Jinja Exception|must be at the beginning|roles must alternate",
    r"requires --jinja|unsupported content\[\]\.type|No user query found",
)
# The server's own parser failed on what the model wrote. The request was fine.
_BROKEN_CALL = _any_of(
    r"tool_use_failed|output_parse_failed|failed_generation|error parsing tool.?call|XML syntax error",
    r"(tool|function).?call(ing)? (parsing|validation) (failed|error)|invalid (function calling out|tool generation)",
    r"failed to (generate|call) (a |the )?(valid )?(tool|function)|failed to parse (input at pos|tool.?call\b(?! arg))",
    r"model (produced|generated|returned|emitted) (an? )?(invalid|malformed|output that does not match)",
    r"(parse|parsing) (the )?model('s)? (output|response)|tokens remaining in message header|finding less tool calls",
    r"malformed_function_call",
)
_BY_STATUS: dict[int, ErrorKind] = {
    401: "authentication",
    402: "quota",
    403: "permission",
    404: "not_found",
    408: "timeout",
    413: "too_large",
    429: "rate_limit",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}
# An error that came with status 200 has no status of its own.
_BY_LABEL = (
    (_any_of("rate_limit|too_many_requests|resource_exhausted"), 429),
    (_any_of("overloaded|unavailable"), 503),
    (_any_of("authentication"), 401),
    (_any_of("invalid_|bad_?request"), 400),
)
_MINIMAX_STATUSES = {1002: 429, 1004: 401, 1008: 402, 1026: 400, 1039: 429, 2013: 400, 2049: 401, 2056: 402}
_REPLY_FIELDS = {"choices", "output", "content", "candidates"}
_WAIT = _any_of(r'(?:try again in|retry in|retry after|"retryDelay":")\s*(\d+(?:\.\d+)?)\s*(ms|s)')
# Pydantic repeats the request in each of its complaints, which would push the later ones out of the message.
_ECHOED_INPUT = re.compile(r", 'input': .*?(?=\}, \{'type': '\w+', 'loc'|\}?\]?$)", re.MULTILINE)


def read_error(status: int, body: bytes, retry_after: float | None = None) -> ApiError:
    try:
        payload = decode(body)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        payload = page_text(body)
    return error_from(payload, status, retry_after)


def page_text(body: bytes) -> str:
    """Return what a person would read in a body that is not JSON, such as a proxy's error page."""
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", body[:_MAX_MESSAGE].decode(errors="replace"))).split())[:300]


def is_error(payload: Json) -> bool:
    """Whether a body or a chunk that came with status 200 is an error, nested or bare."""
    if payload.get("error") or _minimax_error(payload):
        return True
    is_bare = _REPLY_FIELDS.isdisjoint(payload)
    return is_bare and any(isinstance(payload.get(name), str) for name in ("message", "msg", "detail"))


def error_from(payload: Any, status: int | None = None, retry_after: float | None = None) -> ApiError:
    """Return the error that a decoded body holds. `status` is None if it came with status 200."""
    fields = _innermost(payload)
    message = _message(fields)[:_MAX_MESSAGE] or f"The upstream gave no reason (HTTP {status or 200})."
    code, param = fields.get("code"), fields.get("param")
    labels = f"{code} {fields.get('type')} {fields.get('status')}"[:200]
    if status is None:
        numbered = isinstance(code, int) and 400 <= code < 600
        status = code if numbered else next((number for label, number in _BY_LABEL if label.search(labels)), 502)
    assert status is not None
    words = f"{labels} {message}"
    kind: ErrorKind = _BY_STATUS.get(status, "server" if status >= 500 else "invalid_request")
    if kind in ("invalid_request", "server") and _BROKEN_CALL.search(words):
        return model_error("broken_call", message)
    if status in (400, 403, 413, 429, 502) and _RATE_LIMIT.search(words) and not _QUOTA.search(message):
        # DashScope's code would tell Codex that the account is spent.
        kind, status, code = "rate_limit", 429, None if code == "insufficient_quota" else code
    elif status in (400, 402, 403, 429, 502) and _QUOTA.search(words):
        kind, status = "quota", 429 if status == 502 else status
    elif kind not in ("rate_limit", "quota") and _is_overflow(words):
        return ApiError("context_overflow", message, overflow=_token_counts(message))
    elif kind == "invalid_request" and _BAD_KEY.search(message):
        kind = "authentication"
    elif kind == "invalid_request" and _TOO_MANY_TOOLS.search(message):
        code = MODEL_LIMIT
    elif kind == "server" and _BAD_REQUEST.search(message):
        kind, status = "invalid_request", 400
    if retry_after is None and (wait := _WAIT.search(message + dumps(fields.get("details")))):
        retry_after = float(wait[1]) / (1000 if wait[2] == "ms" else 1)
    return ApiError(
        kind,
        message,
        status=status,
        code=code if isinstance(code, str) else None,
        param=param if isinstance(param, str) else None,
        retry_after=retry_after,
    )


def _innermost(payload: Any) -> Json:
    if isinstance(payload, list) and payload:
        return _innermost(payload[0])
    if not isinstance(payload, dict):
        return {"message": payload}
    inner = payload.get("error") or payload.get("detail") or _minimax_error(payload)
    return inner if isinstance(inner, dict) else {"message": inner, **payload}


def _minimax_error(payload: Json) -> Json | None:
    """MiniMax puts `base_resp` in every reply, with a code that is 0 if all is well."""
    said = payload.get("base_resp")
    if not isinstance(said, dict) or not isinstance(code := said.get("status_code"), int) or code == 0:
        return None
    return {"message": said.get("status_msg"), "code": _MINIMAX_STATUSES.get(code)}


def _message(fields: Json) -> str:
    message = fields.get("message") or fields.get("msg") or ""
    if isinstance(message, list):  # FastAPI's list of pydantic's complaints
        message = [
            entry | {"input": None} if isinstance(entry, dict) and "loc" in entry else entry for entry in message
        ]
    message = _ECHOED_INPUT.sub("", message) if isinstance(message, str) else dumps(message)
    # OpenRouter says "Provider returned error", and keeps what the provider said apart.
    metadata = fields.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{message}: {raw}" if raw else message


def _is_overflow(words: str) -> bool:
    """Whether the prompt is too long, so that the agent should compact it."""
    if not _OVERFLOW.search(words) or _ONE_LONG_FIELD.search(words):
        return False
    return not _OUTPUT_LIMIT.search(words) or bool(_ABOUT_THE_PROMPT.search(words))


def _token_counts(message: str) -> tuple[int, int] | None:
    """Return the tokens that were sent and the most that fit, if the message leaves no doubt about them."""
    if "characters" in message:  # vLLM refuses a very long prompt before it counts its tokens
        return None
    numbers = set(numbers_in(_STATUS_IN_TEXT.sub("", message)))
    if len(numbers) == 2 and not _OUTPUT_LIMIT.search(message):
        return max(numbers), min(numbers)
    window = int(found["size"].replace(",", "")) if (found := _WINDOW_SIZE.search(message)) else 0
    return (max(numbers), window) if window in numbers and max(numbers) > window else None
