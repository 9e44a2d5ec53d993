"""A request and its reply in the intermediate form: from the gateway's memory, or read again from a trace."""

from msgspec import Struct

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.parts import Part, ToolCall
from toolbridge.conversation.request import Request
from toolbridge.protocols.registry import PROTOCOLS, UPSTREAM_PROTOCOLS
from toolbridge.store.records import RequestRecord, Wire
from toolbridge.translate import read_reply


class Turn(Struct, frozen=True):
    record: RequestRecord
    request: Request | None  # as the client sent it; None if it cannot be read or was not kept
    sent: Request | None  # as the upstream got it, in the last attempt
    reply: list[Part]  # as the client got it

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.reply if isinstance(part, ToolCall)]


def read_turn(record: RequestRecord) -> Turn:
    """Read a trace's bodies. A body that is missing or unreadable gives None, or no parts."""
    wire = record.wire or Wire()
    return Turn(
        record,
        _read_request(record.protocol, wire.client_request),
        _read_request(record.upstream_protocol, wire.upstream_request),
        read_parts(record.protocol, b"".join(wire.client_reply)),
    )


def read_parts(protocol: str, reply: bytes) -> list[Part]:
    try:
        return read_reply(protocol, valid_utf8(reply)).parts if reply and protocol in UPSTREAM_PROTOCOLS else []
    except ApiError, ValueError, RecursionError:
        return []


def valid_utf8(body: bytes) -> bytes:
    """Replace each bad byte with U+FFFD. Long strings are decoded only when shown, and would fail then."""
    return body if body.isascii() else body.decode(errors="replace").encode()


def _read_request(protocol: str, body: bytes) -> Request | None:
    try:
        return PROTOCOLS[protocol].read_request(valid_utf8(body)) if body and protocol in PROTOCOLS else None
    except ApiError, ValueError, RecursionError:
        return None
