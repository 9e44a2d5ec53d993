"""`previous_response_id`: what to keep of a turn, and how to put the kept turns before a new request."""

from msgspec import Raw

from toolbridge.jsontext import ARRAY, encode, opener
from toolbridge.protocols.shapes import read


def turn_of(request: bytes, response: bytes) -> bytes:
    """The items that a request and its response add to the conversation. Instructions do not carry over."""
    output = read(read(response, dict[str, Raw])["output"], list[Raw])
    return encode([*_input(read(request, dict[str, Raw])), *output])


def after_turns(request: bytes, turns: list[bytes]) -> bytes:
    body = read(request, dict[str, Raw])
    earlier = [item for turn in turns for item in read(turn, list[Raw])]
    return encode({**body, "input": [*earlier, *_input(body)]})


def _input(body: dict[str, Raw]) -> list[object]:
    given = body.get("input")
    if given is None:
        return []
    return list(read(given, list[Raw])) if opener(given) == ARRAY else [{"role": "user", "content": given}]
