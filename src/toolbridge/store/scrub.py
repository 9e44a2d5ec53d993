"""Keeps credentials and recognised secrets out of what is recorded."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from toolbridge.config.settings import Config
from toolbridge.firewall.redact import Redactor
from toolbridge.jsontext import encode
from toolbridge.store.delta import Ends, shared_ends
from toolbridge.store.records import Call

_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)
_OBJECT_START = b'{"'  # never inside a JSON string, where a quote is escaped, and so never inside a secret
_LONGEST_RECORD = 16_000
_LONGEST_TEXT = 4000


class Scrubber:
    def __init__(self, config: Config) -> None:
        secrets, patterns = {config.secrets.owner_key}, set[str]()
        for settings in (*config.providers.values(), *config.models.values()):
            secrets.update(config.secrets.keys_of(settings))
            for name, value in settings.headers.items():
                if _CREDENTIAL_HEADER.search(name):
                    secrets.add(value.rpartition(" ")[2])  # without a scheme, such as Bearer
            patterns.update(settings.secret_patterns)
        self._redactor = Redactor(secrets, sorted(patterns))
        self._has_patterns = bool(patterns)

    def several(self, bodies: list[bytes]) -> list[bytes]:
        """Most small bodies hold no secret, and one look at them all costs less than a look at each."""
        return bodies if self._is_clean(b"\n".join(bodies)) else [self._redactor.bytes(body) for body in bodies]

    def body(self, body: bytes) -> bytes:
        return self._redactor.stream(body) if is_stream(body) else self._redactor.bytes(body)

    def request(self, body: bytes, stored: bytes) -> tuple[bytes, Ends]:
        """The body, and the ends that it shares with an earlier one. Those were stored, so they are clean."""
        ends = shared_ends(body, stored)
        start = max(body.rfind(_OBJECT_START, 0, ends.start), 0)
        stop = body.find(_OBJECT_START, len(body) - ends.end)
        if self._is_clean(body[start : len(body) if stop < 0 else stop]):
            return body, ends
        body = self._redactor.bytes(body)  # only as a whole is it known for JSON, and kept valid
        return body, shared_ends(body, stored)

    def records(self, calls: list[Call]) -> list[tuple[Call, bytes]]:
        """Each call without its bodies, and its JSON."""
        calls = [replace(call, wire=None) for call in calls]
        try:
            records = [encode(call) for call in calls]
            if max(map(len, records)) < _LONGEST_RECORD and self._is_clean(b"\n".join(records)):
                return list(zip(calls, records, strict=True))
        except UnicodeEncodeError:  # a header may hold bytes that are not text
            pass
        calls = [msgspec.convert(self._value(msgspec.to_builtins(_without_extras(call))), Call) for call in calls]
        return [(call, encode(call)) for call in calls]

    def _value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._value(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, str) and name not in ("id", "kind"):  # those are ours, whatever a pattern matches
            return self._redactor.text(value.encode(errors="replace").decode())[:_LONGEST_TEXT]
        return value

    def _is_clean(self, fragments: bytes) -> bool:
        """False if in doubt. A user's pattern is written for decoded text, which fragments of JSON cannot give."""
        return not self._has_patterns and self._redactor.bytes(fragments) == fragments


def is_stream(body: bytes) -> bool:
    return not body.startswith(b"{")


def _without_extras(call: Call) -> Call:
    return replace(call, usage=replace(call.usage, extras=None)) if call.usage else call
